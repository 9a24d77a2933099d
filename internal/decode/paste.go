package decode

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rxed/rxed/mlx4"
	"github.com/rxed/rxed/mlx5"
)

// A log is read whole, up to these limits.
const (
	maxPaste = 16 << 20
	maxLines = 250_000
)

// Layout is the kind of queue that a WQE is for.
type Layout string

// The layouts.
const (
	RC   Layout = "rc"
	UC   Layout = "uc"
	UD   Layout = "ud"
	XRC  Layout = "xrc"
	Recv Layout = "recv"
	SRQ  Layout = "srq"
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

// PastedCQEs explains the CQEs in a log. It returns those that it could read
// even if others give an error.
func PastedCQEs(r io.Reader, o PasteOptions) ([]Entry, error) {
	lines, err := readLog(r)
	if err != nil {
		return nil, err
	}
	entries, err := o.readDumps(lines, cqeSubject, cqesIn)
	entries = append(entries, loggedSyndromes(lines, entries)...)
	if len(entries) == 0 && err == nil {
		err = errors.New("found no CQE: expected 64 bytes in hexadecimal, such as four rows of four words, or a line with a syndrome and a vendor syndrome")
	}
	return entries, err
}

// PastedWQEs is PastedCQEs for WQEs.
func PastedWQEs(r io.Reader, o PasteOptions) ([]Entry, error) {
	lines, err := readLog(r)
	if err != nil {
		return nil, err
	}
	entries, err := o.readDumps(lines, wqeSubject, o.wqesIn)
	if len(entries) == 0 && err == nil {
		err = errors.New("found no WQE: expected rows of 16 bytes in hexadecimal")
		if len(loggedSyndromes(lines, nil)) > 0 {
			err = fmt.Errorf("%w; --cqe explains the syndromes in this log", err)
		}
	}
	return entries, err
}

func readLog(r io.Reader) ([]logLine, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxPaste+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxPaste {
		return nil, fmt.Errorf("the text is past the limit of %d MiB: cut out the part with the dump", maxPaste>>20)
	}
	lines := splitLines(string(text), maxLines+1)
	if len(lines) > maxLines && lines[maxLines].text != "" {
		return nil, fmt.Errorf("the text is past the limit of %d lines: cut out the part with the dump", maxLines)
	}
	return untangle(lines), nil
}

func (o *PasteOptions) readDumps(lines []logLine, want subject, read func(*dump) ([]Entry, error)) (entries []Entry, err error) {
	var errs []error
	var other *dump
	for _, d := range findDumps(lines) {
		if d.subject != anySubject && d.subject != want {
			other = d
			continue
		}
		if d.err != nil {
			errs = append(errs, d.err)
			continue
		}
		more, err := o.readDump(d, read)
		if entries = append(entries, more...); err != nil {
			errs = append(errs, fmt.Errorf("dump at line %d: %w", d.line, err))
		}
	}
	if other != nil && len(entries)+len(errs) == 0 {
		return nil, fmt.Errorf("dump at line %d: its title says that it is %s", other.line,
			map[subject]string{cqeSubject: "a CQE: use --cqe", wqeSubject: "a WQE: use --wqe"}[other.subject])
	}
	return entries, errors.Join(errs...)
}

func (o *PasteOptions) readDump(d *dump, read func(*dump) ([]Entry, error)) ([]Entry, error) {
	const ask = "pass --words little if they are as an x86 or Arm host loads them, or --words big if they are in memory's order"
	switch {
	case d.width == 1 || o.Words == BigEndian:
		return read(d)
	case o.Words == LittleEndian:
		return read(d.swapped())
	case d.hostOrder:
		return nil, errors.New("gdb, od and hexdump print words in their host's byte order, which the dump does not give: " + ask)
	}
	entries, err := read(d)
	if d.width <= 8 && !believable(entries, err) && believable(read(d.swapped())) {
		return nil, errors.New("the words make sense only with their bytes reversed: " + ask)
	}
	return entries, err
}

func believable(entries []Entry, err error) bool {
	return err == nil && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Problem != nil || e.doubtful })
}

func (d *dump) swapped() *dump {
	s := *d
	s.data = slices.Clone(d.data)
	for word := range slices.Chunk(s.data, d.width) {
		slices.Reverse(word)
	}
	return &s
}

func cqesIn(d *dump) (entries []Entry, err error) {
	const size = mlx5.CQESize
	if len(d.data)%size != 0 {
		return nil, fmt.Errorf("it has %s, and an mlx5 CQE has %d: is a row missing or damaged?%s",
			count(len(d.data), "byte"), size, list(choice{len(d.data) == size/2, " (mlx4's 32-byte CQEs are not decoded)"}))
	}
	for b := d.data; len(b) > 0; b = b[size:] {
		// A 128-byte entry has data or padding, and then the CQE. No titled dump is that long.
		var next mlx5.CQE
		if len(b) > size && d.subject == anySubject {
			next.Decode(b[size:])
		}
		scattered := next.Format == mlx5.CQEScatter64 && !next.Opcode.IsError()
		if !scattered && (next.QPN == 0 || !zero(b[:size])) {
			entries = append(entries, CQE(b[:size]))
			continue
		}
		e := CQE(b[size : 2*size])
		if e.note("this is the second half of a 128-byte entry"); scattered {
			e.addBytes("data", b[:min(next.Len, size)])
		}
		entries, b = append(entries, e), b[size:]
	}
	return entries, nil
}

func (o *PasteOptions) wqesIn(d *dump) (entries []Entry, err error) {
	if len(d.data)%mlx5.SegmentSize != 0 {
		return nil, fmt.Errorf("it has %s, and a WQE has a multiple of %d: is a row damaged?", count(len(d.data), "byte"), mlx5.SegmentSize)
	}
	switch o.Layout {
	case Recv:
		return []Entry{RecvWQE(d.data)}, nil
	case SRQ:
		e := RecvWQE(d.data[mlx5.SRQLinkSize:])
		e.Fields = slices.Insert(e.Fields, 0, Field{Name: "next_wqe_index", Value: mlx5.SRQLink(d.data)})
		return []Entry{e}, nil
	}
	if zero(d.data[:mlx5.SegmentSize]) {
		return nil, errors.New("it starts with 16 zeros, as a CQE does and a WQE cannot: try --cqe")
	}
	for at := 0; ; {
		e, size, err := o.readSendWQE(d.data[at:])
		if err != nil {
			return entries, err
		}
		next := d.nextWQE(at, size)
		if next < 0 && size > 0 {
			if rest := d.data[min(at+roundUp(size), len(d.data)):]; !zero(rest) {
				e.note("%s after its last block do not start another WQE of this QP, and are ignored", count(len(rest), "byte"))
			}
		}
		if entries, at = append(entries, e), next; at < 0 {
			return entries, nil
		}
	}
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
