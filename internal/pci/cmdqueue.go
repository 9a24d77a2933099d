package pci

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/internal/nic/mem"
)

// The command queue is one page of slots in the guest's memory. The driver fills a slot,
// marks it as the card's, and sets the slot's bit in the command doorbell. The card writes
// the answer, gives the slot back, and raises an event if there is an EQ for that yet.
const (
	logSlots, logSlotSize = 5, 6
	slotOfPCI             = 7

	// maxMailbox holds the pages of the largest CQ.
	maxMailbox = 2 << 20
)

// The ways in which a command can fail to reach firmware, or its answer to come back.
const (
	delivered        = 0x00
	badOutputPointer = 0x04
	badInputPointer  = 0x05
	badInputLength   = 0x07
	badOutputLength  = 0x08
	badSlotType      = 0x10
)

var errBadSlot = &diag.Reason{Name: "bad_command_slot"}

// runCommands answers the command doorbell.
func (g *guest) runCommands(slots uint32) {
	for ; slots != 0; slots &= slots - 1 {
		slot := bits.TrailingZeros32(slots)
		// The driver polls for the command that creates that EQ, and must get no event for it.
		wantsEvent := g.hasEQFor(ifc.EventCommand)
		if g.runSlot(g.commandQueue+uint64(slot)<<logSlotSize) && wantsEvent {
			eqe := make([]byte, ifc.EQE.Size)
			ifc.EQE.Type.Set(eqe, uint64(ifc.EventCommand))
			ifc.EQE.Slots.Set(eqe, 1<<slot)
			g.post(eqe)
		}
	}
}

// runSlot reports whether it has given the slot back.
func (g *guest) runSlot(addr uint64) bool {
	const unanswered = "a command gets no answer"
	f, slot := ifc.CmdSlot, make([]byte, ifc.CmdSlot.Size)
	if err := g.read(addr, slot); err != nil {
		g.warn(unanswered, errNotShared.Because("its slot at %#x is %v", addr, err))
		return false
	}
	if f.Type.Get(slot) == 0 {
		g.warn(unanswered, errNotShared.Because("its slot at %#x is empty, as if the guest had its own copy", addr))
		return false
	}
	if !f.Owner.IsSet(slot) {
		g.warn(unanswered, errBadSlot.Because("its slot at %#x still belongs to the driver", addr))
		return false
	}
	delivery, why := g.deliver(slot)
	if why != nil {
		g.warn("a command was not delivered", why)
	}
	f.Delivery.Set(slot, delivery)
	f.Owner.Set(slot, 0)
	return publish(&g.ram, addr, slot) == nil
}

// deliver gathers a slot's input, has it executed, and scatters the output.
func (g *guest) deliver(slot []byte) (delivery uint64, why *diag.Failure) {
	const badLength = "%v is %d, and must be from %d to %d"
	f, least := ifc.CmdSlot, uint64(ifc.Out.Syndrome.End())
	inLen, outLen := f.InLen.Get(slot), f.OutLen.Get(slot)
	switch {
	case f.Type.Get(slot) != slotOfPCI:
		return badSlotType, errBadSlot.Because("%v is %d, and must be %d", f.Type, f.Type.Get(slot), slotOfPCI)
	case inLen < least || inLen > maxMailbox:
		return badInputLength, errBadSlot.Because(badLength, f.InLen, inLen, least, maxMailbox)
	case outLen < least || outLen > maxMailbox:
		return badOutputLength, errBadSlot.Because(badLength, f.OutLen, outLen, least, maxMailbox)
	}
	in, out := make([]byte, max(int(inLen), ifc.In.Size)), make([]byte, max(int(outLen), ifc.Out.Size))
	inBlocks, err := g.follow(f.InPtr.Get(slot), in[copy(in, f.In.Bytes(slot)):])
	if err == nil {
		_, err = g.ram.Read(inBlocks)
	}
	if err != nil {
		return badInputPointer, errBadSlot.Because("a block of its input is %v", err)
	}
	outBlocks, err := g.follow(f.OutPtr.Get(slot), out[ifc.Out.Size:])
	if err == nil {
		g.execute(in, out)
		copy(f.Out.Bytes(slot), out)
		_, err = g.ram.Write(outBlocks)
	}
	if err != nil {
		return badOutputPointer, errBadSlot.Because("a block of its output is %v", err)
	}
	return delivered, nil
}

// follow pairs the rest of a mailbox with the chain of blocks that holds it.
func (g *guest) follow(addr uint64, rest []byte) (blocks []mem.Span, err error) {
	var next [8]byte
	for len(rest) > 0 && err == nil {
		n := min(len(rest), ifc.CmdBlock.Data.End())
		blocks, rest = append(blocks, mem.Span{Addr: addr, Data: rest[:n]}), rest[n:]
		err = g.read(addr+uint64(ifc.CmdBlock.Next.Offset()), next[:])
		addr = be.Uint64(next[:])
	}
	return blocks, err
}

// execute runs a command where traces see it, and explains a refusal.
func (g *guest) execute(in, out []byte) {
	op, f := firmware.OpcodeOf(in), g.fabric
	if f.Traces.Active() {
		f.Traces.Publish(diag.Trace{
			Time: f.Timers.Now(), Kind: diag.TraceVerb, Device: g.Name, PID: g.pid, Verb: op.String(),
		})
	}
	kind := commands[op].Kind
	if kind == firmware.Modify || kind == firmware.Destroy {
		f.RunPending() // a command must not overtake the work that was posted before it
	}
	err := g.executeAndRecord(kind, in, out)
	f.Commit()
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		f.Publish(diag.Event{
			Kind: diag.VerbRefused, Device: g.Name, PID: g.pid, What: op.String(),
			Outcome: fmt.Sprint(ifc.Status(ifc.Out.Status.Get(out))), Failure: failure,
		})
	}
}
