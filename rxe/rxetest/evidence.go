package rxetest

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/internal/host"
)

// A journal keeps the explanations of a fabric's failures, with repeats folded.
type journal struct {
	stop  context.CancelFunc
	texts chan []string
}

func newJournal(h *host.Host) *journal {
	ctx, stop := context.WithCancel(context.Background())
	j := &journal{stop, make(chan []string)}
	subscription := explain.Subscribe(h.Fabric, explain.Options{})
	go func() {
		var folder explain.Folder
		var texts []string
		for r := range subscription.Records(ctx) {
			if folder.Add(r) {
				texts = append(texts, r.String())
			}
		}
		for _, summary := range folder.Flush() {
			texts = append(texts, summary.String())
		}
		j.texts <- texts
	}()
	return j
}

func (j *journal) close() []string {
	j.stop()
	return <-j.texts
}

// tailSize is the least of its end that a long capture keeps.
const tailSize = 8 << 20

// A tail is the end of a tap.Capture, which writes its header and then whole packets.
type tail struct {
	header, older, newer []byte
}

func (t *tail) Write(b []byte) (int, error) {
	if t.header == nil {
		t.header = slices.Clone(b)
		return len(b), nil
	}
	if len(t.newer) >= tailSize {
		t.older, t.newer = t.newer, t.older[:0]
	}
	t.newer = append(t.newer, b...)
	return len(b), nil
}

func (t *tail) save(test string) (path string, err error) {
	const longestName = 48
	name := []rune(strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return c
		}
		return '_'
	}, test))
	file, err := os.CreateTemp("", "rxetest-"+string(name[:min(len(name), longestName)])+"-*.pcap")
	if err != nil {
		return "", err
	}
	_, err = file.Write(slices.Concat(t.header, t.older, t.newer))
	return file.Name(), errors.Join(err, file.Close())
}
