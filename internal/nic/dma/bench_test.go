package dma

import (
	"testing"

	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/qp"
)

// BenchmarkRegion is what a read and a write of a plain region cost, less the copies.
func BenchmarkRegion(b *testing.B) {
	var e Engine
	origin := Origin{Keys: mkey.NewTable(new(timer.Queue))}
	key, err := origin.Keys.Add(mkey.Region, mkey.Mapping{Space: mem.Null{}, Len: 4096, Access: qp.LocalWrite}, 0)
	if err != nil {
		b.Fatal(err)
	}
	access, data := Access{By: &origin, Role: Scatter, Key: key.Value}, make([]byte, 8)
	for b.Loop() {
		for range 32 {
			if e.Read(&access, data) != nil || e.Write(&access, data, false) != nil {
				b.Fatal("refused")
			}
		}
		e.DropReads(0)
		e.Commit()
	}
}
