package tests

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const (
	pyverbsSource  = "/usr/share/doc/rdma-core/tests"
	pyverbsResults = "testdata/pyverbs.tsv"
)

var (
	updatePyverbs = flag.Bool("update-pyverbs", false, "record rxed's results in "+pyverbsResults)
	pyverbsSeed   = flag.String("pyverbs-seed", "1", "the seed of the random choices in rdma-core's suite")
)

// pyverbsResult is a row of pyverbsResults.
type pyverbsResult struct {
	SoftRoCE string
	Outcome  string // ok, skip, FAIL or ERROR
	Detail   string // why it was skipped, or its traceback
}

// TestPyverbs runs rdma-core's own test suite, from the installed package. No
// test may fail, and each that is on record as passing, here or on Linux's
// Soft-RoCE, must pass.
func TestPyverbs(t *testing.T) {
	t.Parallel()
	h := harness.NewHost(t)
	h.AddEthernet()
	suite := filepath.Join(h.Dir, "tests")
	unpackPyverbs(t, suite)
	s := h.Session()
	s.ExpectComplaints() // the suite provokes errors
	s.Timeout = 8 * time.Minute

	var got map[string]pyverbsResult
	out := s.Run("env", "PYVERBS_SEED="+*pyverbsSeed, "/usr/bin/python3", filepath.Join(suite, "report.py"),
		"--dev", "mlx5_0", "--gid", "3")
	require.NoError(t, json.Unmarshal([]byte(out), &got))

	recorded := readPyverbsResults(t)
	tally := map[string]int{}
	for name, result := range got {
		tally[result.Outcome]++
		assert.Contains(t, []string{"ok", "skip"}, result.Outcome, "%s\n%s", name, result.Detail)
	}
	t.Log(tally)
	for name, want := range recorded {
		if want.SoftRoCE == "ok" || want.Outcome == "ok" && !*updatePyverbs {
			assert.Equal(t, "ok", got[name].Outcome, "%s: %s", name, got[name].Detail)
		}
	}
	if *updatePyverbs && !t.Failed() {
		writePyverbsResults(t, recorded, got)
	}
}

// unpackPyverbs copies the suite, of which Debian compresses the larger files,
// and adds our runner.
func unpackPyverbs(t *testing.T, dir string) {
	sources, _ := filepath.Glob(filepath.Join(pyverbsSource, "*.py*")) // the pattern is well formed
	if len(sources) == 0 {
		harness.Missing(t, pyverbsSource)
	}
	require.NoError(t, os.Mkdir(dir, 0o755))
	for _, source := range append(sources, "testdata/report.py") {
		text, err := os.ReadFile(source)
		require.NoError(t, err)
		name, compressed := strings.CutSuffix(filepath.Base(source), ".gz")
		if compressed {
			r, err := gzip.NewReader(bytes.NewReader(text))
			require.NoError(t, err)
			text, err = io.ReadAll(r)
			require.NoError(t, err)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
}

const pyverbsHeader = `# rdma-core 44's test suite: name, outcome on Soft-RoCE (Linux 6.1), ` +
	`outcome on rxed, and why rxed skips it.
# To record rxed's again: go test ./tests -run TestPyverbs -update-pyverbs
`

func readPyverbsResults(t *testing.T) map[string]pyverbsResult {
	text, err := os.ReadFile(pyverbsResults)
	require.NoError(t, err)
	results := map[string]pyverbsResult{}
	for line := range strings.Lines(strings.TrimPrefix(string(text), pyverbsHeader)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		require.GreaterOrEqual(t, len(fields), 3, line)
		results[fields[0]] = pyverbsResult{SoftRoCE: fields[1], Outcome: fields[2]}
	}
	return results
}

func writePyverbsResults(t *testing.T, recorded, got map[string]pyverbsResult) {
	text := []byte(pyverbsHeader)
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		row := fmt.Sprintf("%s\t%s\t%s\t%s", name, recorded[name].SoftRoCE, got[name].Outcome, got[name].Detail)
		text = append(text, strings.TrimSpace(row)+"\n"...)
	}
	require.NoError(t, os.WriteFile(pyverbsResults, text, 0o644))
}
