package pci

import (
	"math/bits"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/mlx5"
)

var errNotShared = &diag.Reason{
	Name: "guest_memory_not_shared",
	Fix:  "start QEMU with " + sharedRAM + ", and the size of the guest's memory in place of 1G",
}

// Map implements vfio.Device.
func (g *guest) Map(file mem.GuestFile) error {
	g.fabric.Lock()
	defer g.fabric.Unlock()
	if file.FD >= 0 {
		return g.ram.Map(file)
	}
	// A monitor shares neither ROM nor other devices' memory, and no driver puts rings there.
	if file.Addr == 0 && file.Writable {
		g.warn("the guest's drivers will time out", errNotShared.Because("its monitor has sent no file for its RAM"))
	}
	return nil
}

// Unmap implements vfio.Device.
func (g *guest) Unmap(addr, size uint64) {
	g.fabric.Lock()
	defer g.fabric.Unlock()
	g.ram.Unmap(addr, size)
}

// Memory implements firmware.PhysicalHost.
func (g *guest) Memory() mem.Space { return &g.ram }

// Locate implements firmware.Host. A kernel lists the pages of each ring.
func (g *guest) Locate(b firmware.Buffer, r *firmware.Record) (firmware.Place, error) {
	const entry = 8
	if b.Umem != 0 || r == nil {
		return firmware.Place{}, firmware.ErrUnsupported.Because("%v names a umem, which only DEVX has", b.UmemField)
	}
	need, have := (b.Offset+b.Size+b.PageSize-1)/b.PageSize, uint64(len(b.Pages)/entry)
	if have < need {
		return firmware.Place{}, firmware.ErrField.Because(
			"a ring of %d bytes needs %d pages of %d, and pas lists %d", b.Size, need, b.PageSize, have)
	}
	pages := make([]uint64, need)
	for i := range pages {
		pages[i] = be.Uint64(b.Pages[i*entry:])
	}
	place := firmware.Place{
		Space: mem.NewPages(&g.ram, pages, bits.TrailingZeros64(b.PageSize)), Buffer: mem.PagesBase + b.Offset,
	}
	if err := place.Space.Check(place.Buffer, b.Size, false); err != nil {
		return place, nic.ErrNotPinnable.Because("some of the pages in pas are %v", err)
	}
	place.Record = r.Addr
	if r == noRecord {
		return place, nil
	}
	if err := g.ram.Check(r.Addr, uint64(len(mlx5.DoorbellRecord{})), false); err != nil {
		return place, nic.ErrNotPinnable.Because("the doorbell record at %#x is %v", r.Addr, err)
	}
	return place, nil
}

// noRecord is given to Locate for a ring that needs none.
var noRecord = new(firmware.Record)

// pagesOf describes a ring as every context does: a page size of 4096 << n, and the
// offset in the first page in 64ths of that.
func pagesOf(list []byte, size int, logPageSize, offset uint64) firmware.Buffer {
	const smallest, fractions = 4096, 64
	pageSize := uint64(smallest) << min(logPageSize, 31)
	return firmware.Buffer{Size: uint64(size), Offset: pageSize / fractions * offset, Pages: list, PageSize: pageSize}
}

func (g *guest) read(addr uint64, into []byte) error {
	_, err := g.ram.Read([]mem.Span{{Addr: addr, Data: into}})
	return err
}

// publish stores an entry that the driver polls. It trusts all of one as soon as the
// last byte says so.
func publish(to mem.Space, addr uint64, entry []byte) error {
	last := len(entry) - 1
	_, err := to.Write([]mem.Span{
		{Addr: addr, Data: entry[:last]}, {}, {Addr: addr + uint64(last), Data: entry[last:]},
	})
	return err
}
