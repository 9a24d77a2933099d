//go:build bench

// Package bench measures rxed beside its peers. It fails if a program does, and
// never because of a figure.
package bench

import (
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/tests/internal/harness"
)

var (
	rounds = flag.Int("rounds", 5, "how often to take each measurement")
	beside = flag.String("beside", "", "the absolute path of another rxed binary, to measure too")
)

func TestMain(m *testing.M) {
	fmt.Println("| Work | Median (least to most) | Beside | Median (least to most) | Ratio |\n|---|---|---|---|---|")
	harness.Main(m)
}

// A gauge is one thing to measure. A reading of NaN does not count.
type gauge struct {
	name string
	read func() float64
}

// compare reads the gauges in turn, round after round, so that the machine's moods
// fall on all alike. It prints the first beside each of the others.
func compare(unit string, gauges ...gauge) {
	readings := make([][]float64, len(gauges))
	for range *rounds {
		for i, g := range gauges {
			readings[i] = append(readings[i], g.read())
		}
	}
	ours, text := summarise(readings[0], unit)
	if len(gauges) == 1 {
		fmt.Printf("| %s | %s | | | |\n", gauges[0].name, text)
	}
	for i, g := range gauges[1:] {
		theirs, theirText := summarise(readings[i+1], unit)
		fmt.Printf("| %s | %s | %s | %s | %.2f |\n", gauges[0].name, text, g.name, theirText, ours/theirs)
	}
}

// compareVersions is compare, with one more gauge if there is another binary to put beside ours.
func compareVersions(t *testing.T, unit string, gauges ...gauge) {
	t.Helper()
	if *beside != "" {
		// The programs run as a user who may not be able to reach the original.
		ours := harness.Rxed(t)
		other := ours + ".other"
		binary, err := os.ReadFile(*beside)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(other, binary, 0o755))
		exchange := func() {
			require.NoError(t, unix.Renameat2(unix.AT_FDCWD, ours, unix.AT_FDCWD, other, unix.RENAME_EXCHANGE))
		}
		read := gauges[0].read
		gauges = append(gauges, gauge{"`" + *beside + "`", func() float64 {
			exchange()
			defer exchange()
			return read()
		}})
	}
	compare(unit, gauges...)
}

func summarise(readings []float64, unit string) (median float64, text string) {
	if readings = slices.DeleteFunc(readings, math.IsNaN); len(readings) == 0 {
		return math.NaN(), "no reading"
	}
	slices.Sort(readings)
	median = readings[len(readings)/2]
	return median, fmt.Sprintf("%s %s (%s to %s)", figure(median), unit,
		figure(readings[0]), figure(slices.Max(readings)))
}

func figure(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

// column returns a field of the last line of out that has only numbers.
func column(t *testing.T, out string, n int) float64 {
	t.Helper()
	var last []float64
	for line := range strings.Lines(out) {
		var numbers []float64
		for _, word := range strings.Fields(line) {
			x, err := strconv.ParseFloat(word, 64)
			numbers = append(numbers, x)
			if err != nil {
				numbers = nil
				break
			}
		}
		if len(numbers) > n {
			last = numbers
		}
	}
	require.NotEmpty(t, last, out)
	return last[n]
}
