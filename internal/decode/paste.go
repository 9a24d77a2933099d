package decode

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx4"
	"github.com/rxed/rxed/mlx5"
)

// Layout is the kind of queue that a WQE is for.
type Layout string

// The layouts.
const (
	RC       Layout = "rc"
	UC       Layout = "uc"
	UD       Layout = "ud"
	XRC      Layout = "xrc"
	DC       Layout = "dc"
	Ethernet Layout = "eth"
	Recv     Layout = "recv"
	SRQ      Layout = "srq"
)

// Driver is the family of card that a WQE is for.
type Driver string

// The drivers.
const (
	Mlx4 Driver = "mlx4"
	Mlx5 Driver = "mlx5"
)

// WordOrder is the byte order in which a dump prints its groups of digits.
type WordOrder string

// The orders.
const (
	BigEndian    WordOrder = "big"    // bytes as they lie in memory
	LittleEndian WordOrder = "little" // words as an x86 or Arm host loads them
)

// PasteOptions settles what a dump does not say. What is left empty is worked
// out, or else gives an error that names the choices.
type PasteOptions struct {
	Layout Layout
	Driver Driver
	Words  WordOrder
}

// PastedCQEs explains the CQEs in a log, and the failed completions that it gives
// in words. It emits those that it can read even if others give an error.
func PastedCQEs(r io.Reader, o PasteOptions, emit func(Entry)) error {
	lines, err := readLog(r)
	if err != nil {
		return err
	}
	found, dumped := false, map[string]bool{}
	other, err := o.readDumps(lines, cqeSubject, cqesIn, func(e Entry) {
		found, dumped[e.failureKey()] = true, true
		emit(e)
	})
	loggedErrors(lines, func(e Entry) {
		if !dumped[e.failureKey()] {
			found = true
			emit(e)
		}
	})
	switch {
	case found || err != nil:
		return err
	case other != nil:
		return fmt.Errorf("dump at line %d: its title says that it is a WQE: use --wqe", other.line)
	}
	return errors.New("found no CQE: expected 64 bytes in hexadecimal, such as four rows of four words, " +
		"or a failed completion as UCX, NCCL, perftest or Linux words it")
}

// failureKey is the same for an error that a log has both as a dump and in words.
func (e *Entry) failureKey() string {
	syndrome, isCQE := e.value("syndrome").(hex32)
	if status, ok := e.value("status").(int); ok && !isCQE {
		syndrome = hex32(cq.Status(status).Syndrome())
	}
	return fmt.Sprint(syndrome, e.value("vendor_err_synd"))
}

// PastedWQEs is PastedCQEs for WQEs, and for those that UCX describes in words.
func PastedWQEs(r io.Reader, o PasteOptions, emit func(Entry)) error {
	lines, err := readLog(r)
	if err != nil {
		return err
	}
	found, hasErrors := false, false
	other, err := o.readDumps(lines, wqeSubject, o.wqesIn, func(e Entry) {
		found = true
		emit(e)
	})
	loggedErrors(lines, func(e Entry) {
		hasErrors = true
		if e.wqe != nil {
			found = true
			emit(*e.wqe)
		}
	})
	switch {
	case found || err != nil:
		return err
	case other != nil:
		return fmt.Errorf("dump at line %d: its title says that it is a CQE: use --cqe", other.line)
	}
	return errors.New("found no WQE: expected rows of 16 bytes in hexadecimal" +
		list(choice{hasErrors, "; --cqe explains the syndromes in this log"}))
}

// A dumpReader yields a dump's entries, for as long as they are wanted.
type dumpReader func(d *dump, yield func(Entry) (more bool)) error

// readDumps reads the dumps that may be of one subject, and returns one that is titled as the other.
func (o PasteOptions) readDumps(lines []logLine, want subject, read dumpReader, emit func(Entry)) (*dump, error) {
	var errs []error
	var other *dump
	for _, d := range findDumps(lines) {
		if d.subject != anySubject && d.subject != want {
			other = d
		} else if d.err != nil {
			errs = append(errs, d.err)
		} else if err := o.readDump(d, read, emit); err != nil {
			errs = append(errs, fmt.Errorf("dump at line %d: %w", d.line, err))
		}
	}
	return other, errors.Join(errs...)
}

func (o PasteOptions) readDump(d *dump, read dumpReader, emit func(Entry)) error {
	const ask = "pass --words little if they are as an x86 or Arm host loads them, " +
		"or --words big if they are in memory's order"
	switch {
	case d.width == 1 || o.Words == BigEndian: // the bytes are in order
	case o.Words == LittleEndian:
		d = d.swapped()
	case d.hostOrder:
		return errors.New("gdb, od and hexdump print words in their host's byte order, " +
			"which the dump does not give: " + ask)
	case d.width <= 8 && !believable(d, read) && believable(d.swapped(), read):
		return errors.New("the words make sense only with their bytes reversed: " + ask)
	}
	return read(d, func(e Entry) bool {
		emit(e)
		return true
	})
}

// believable judges a dump by its first entries.
func believable(d *dump, read dumpReader) bool {
	left, sound := 64, true
	err := read(d, func(e Entry) bool {
		left, sound = left-1, e.Problem == nil && !e.doubtful
		return sound && left > 0
	})
	return err == nil && sound
}

func (d *dump) swapped() *dump {
	s := *d
	s.data = slices.Clone(d.data)
	for word := range slices.Chunk(s.data, d.width) {
		slices.Reverse(word)
	}
	return &s
}

func cqesIn(d *dump, yield func(Entry) bool) error {
	const size = mlx5.CQESize
	if len(d.data)%size != 0 {
		return fmt.Errorf("it has %s, and an mlx5 CQE has %d: is a row missing or damaged?%s",
			count(len(d.data), "byte"), size,
			list(choice{len(d.data) == size/2, " (mlx4's 32-byte CQEs are not decoded)"}))
	}
	for b := d.data; len(b) > 0; b = b[size:] {
		// A 128-byte entry has data or padding, and then the CQE. No titled dump is that long.
		var next mlx5.CQE
		if len(b) > size && d.subject == anySubject {
			next.Decode(b[size:])
		}
		var e Entry
		scattered := next.Format == mlx5.CQEScatter64 && !next.Opcode.IsError()
		if scattered || next.QPN != 0 && zero(b[:size]) {
			e = CQE(b[size : 2*size])
			e.note("this is the second half of a 128-byte entry")
			if scattered {
				e.addBytes("data", b[:min(next.Len, size)])
			}
			b = b[size:]
		} else {
			e = cqeOf(b[:size], d.queue)
		}
		if !yield(e) {
			break
		}
	}
	return nil
}

func (o PasteOptions) wqesIn(d *dump, yield func(Entry) bool) error {
	switch {
	case len(d.data)%mlx5.SegmentSize != 0:
		return fmt.Errorf("it has %s, and a WQE has a multiple of %d: is a row damaged?",
			count(len(d.data), "byte"), mlx5.SegmentSize)
	case o.Layout == Recv || o.Layout == SRQ:
		yield(recvWQEIn(d.data, o.Layout))
		return nil
	case zero(d.data[:mlx5.SegmentSize]):
		return errors.New("it starts with 16 zeros, as a CQE does and a WQE cannot: try --cqe")
	case o.Layout == "" && d.ethernet:
		o.Layout = Ethernet
	}
	for at := 0; at >= 0; {
		e, size, err := o.readSendWQE(d.data[at:])
		if err != nil {
			return err
		}
		rest := d.data[min(at+roundUp(size), len(d.data)):]
		at = d.nextWQE(at, size)
		if at < 0 && size > 0 && !zero(rest) {
			e.note("%s after its last block do not start another WQE of this QP, and are ignored",
				count(len(rest), "byte"))
		}
		if !yield(e) {
			break
		}
	}
	return nil
}

func recvWQEIn(b []byte, layout Layout) (e Entry) {
	const longest = 64 << 10 // far more than a card allows, yet little enough to print
	ignored := max(len(b)-longest, 0)
	b = b[:len(b)-ignored]
	if layout == SRQ {
		e = RecvWQE(b[mlx5.SRQLinkSize:])
		e.Fields = slices.Insert(e.Fields, 0, Field{Name: "next_wqe_index", Value: mlx5.SRQLink(b)})
	} else {
		e = RecvWQE(b)
	}
	if ignored > 0 {
		e.note("the last %s are ignored", count(ignored, "byte"))
	}
	return e
}

func roundUp(size int) int { return size + -size&(mlx5.BlockSize-1) }

// nextWQE returns where the WQE after the one at start begins, or -1. In a copy
// of a ring that is the next block. libmlx5 prints each WQE without padding.
func (d *dump) nextWQE(start, size int) int {
	var this, next mlx5.Ctrl
	this.Decode(d.data[start:])
	for _, at := range []int{start + size, start + roundUp(size)} {
		if size == 0 || at >= len(d.data) {
			break
		}
		next.Decode(d.data[at:])
		_, apart := slices.BinarySearch(d.breaks, at)
		sameQP := next.QPN == this.QPN && (this.QPN != 0 || at == start+roundUp(size))
		known := next.Opcode != mlx5.OpNop && (next.Opcode.Valid() || mlx4.Opcode(next.Opcode).Valid())
		if next.Size != 0 && (sameQP || apart && known) {
			return at
		}
	}
	return -1
}
