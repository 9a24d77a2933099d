package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/rxe"
)

const (
	pageSize = 4096
	// tornReadings is counted beside the devices' counters.
	tornReadings = "torn_readings"
)

// use is what a page holds.
type use uint8

const (
	rings use = iota
	payload
	unmapped
)

// memory is a device's address space as Linux might show it. Pages can be unmapped
// under the card, and the first reading of a doorbell record that has changed can
// be half old and half new.
type memory struct {
	mem.Space
	random  *rand.Rand
	pages   map[uint64]use
	records map[uint64]mlx5.DoorbellRecord // as last read
	torn    uint64
}

func newMemory(heap mem.Space, seed uint64) *memory {
	return &memory{
		Space: heap, random: rand.New(rand.NewPCG(seed, 1)),
		pages: map[uint64]use{}, records: map[uint64]mlx5.DoorbellRecord{},
	}
}

func (m *memory) mark(mr *rxe.MR, u use) {
	for at := 0; at < len(mr.Bytes()); at += pageSize {
		m.pages[mr.Remote(at).Addr/pageSize] = u
	}
}

// mapped returns the spans before the first that is unmapped, and the error for that one.
func (m *memory) mapped(spans []mem.Span) ([]mem.Span, error) {
	i := slices.IndexFunc(spans, func(s mem.Span) bool {
		return len(s.Data) > 0 && m.pages[s.Addr/pageSize] == unmapped
	})
	if i < 0 {
		return spans, nil
	}
	return spans[:i], mem.ErrUnmapped
}

func (m *memory) Write(spans []mem.Span) (int, error) {
	spans, stop := m.mapped(spans)
	if n, err := m.Space.Write(spans); err != nil {
		return n, err
	}
	return len(spans), stop
}

func (m *memory) Read(spans []mem.Span) (int, error) {
	spans, stop := m.mapped(spans)
	if n, err := m.Space.Read(spans); err != nil {
		return n, err
	}
	for _, s := range spans {
		if len(s.Data) == len(mlx5.DoorbellRecord{}) && m.pages[s.Addr/pageSize] == rings {
			m.tear(s)
		}
	}
	return len(spans), stop
}

// tear puts back the old bytes at one end of each word.
func (m *memory) tear(s mem.Span) {
	const word = 4
	old := m.records[s.Addr]
	m.records[s.Addr] = mlx5.DoorbellRecord(s.Data)
	for at := 0; at < len(old); at += word {
		was, is := [word]byte(old[at:]), [word]byte(s.Data[at:])
		mixed, cut := is, 1+m.random.IntN(word-1)
		if m.random.IntN(2) == 0 {
			copy(mixed[:cut], was[:cut])
		} else {
			copy(mixed[cut:], was[cut:])
		}
		if mixed != was && mixed != is {
			copy(s.Data[at:], mixed[:])
			m.torn++
		}
	}
}
