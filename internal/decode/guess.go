package decode

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rxed/rxed/mlx4"
	"github.com/rxed/rxed/mlx5"
)

// A WQE says neither which card nor which kind of QP it is for. Most make sense
// in only one way, and for the others the user is asked.

// A reading is one way to take a send WQE.
type reading struct {
	layout   Layout
	entry    Entry
	sensible bool // a working program could have written it so
}

// readSendWQE explains the WQE at the start of b, and returns its size.
func (o *PasteOptions) readSendWQE(b []byte) (e Entry, size int, err error) {
	driver, why := o.Driver, ""
	if driver == "" {
		if driver, why, err = guessDriver(b); err != nil {
			return e, 0, err
		}
	}
	var readings []reading
	if driver == Mlx4 {
		readings, size = mlx4Readings(b)
	} else {
		readings, size = mlx5Readings(b)
	}
	if e, err = o.choose(readings); why != "" {
		e.note("read as mlx4 because %s; --driver mlx5 overrides that", why)
	}
	return e, size, err
}

func (o *PasteOptions) choose(readings []reading) (Entry, error) {
	if o.Layout != "" {
		// Where it has no layout of its own, a QP has RC's.
		return readings[max(slices.IndexFunc(readings, func(r reading) bool { return r.layout == o.Layout }), 0)].entry, nil
	}
	var sensible []reading
	var ways []string
	for _, r := range readings {
		if r.sensible {
			sensible = append(sensible, r)
			ways = append(ways, fmt.Sprintf("--layout %s (%s)", r.layout, r.entry.Summary))
		}
	}
	switch len(sensible) {
	case 0:
		e := readings[0].entry
		if e.doubtful = true; len(readings) > 1 {
			e.note("no layout makes full sense of it, so it is shown as RC; --layout shows the others, but not those of DC and Ethernet queues")
		}
		return e, nil
	case 1:
		return sensible[0].entry, nil
	}
	return Entry{}, fmt.Errorf("a WQE does not say what type its QP is, and this one makes sense in more than one way: pass %s", strings.Join(ways, " or "))
}

func guessDriver(b []byte) (driver Driver, why string, err error) {
	const mlx4Owner = 0x80
	var c mlx5.Ctrl
	c.Decode(b)
	switch {
	case c.Size == 0 || !mlx4.Opcode(c.Opcode).Valid():
		return Mlx5, "", nil
	case c.QPN == 0:
		why = "it has no QP number"
	case c.OpMod == mlx4Owner:
		why = "its first bit is set, as an owner bit is"
	case mlx4.CtrlFlags(c.Flags)&mlx4.CtrlSignaled == mlx4.CtrlSignaled:
		why = "both of its completion bits are set"
	default:
		return Mlx5, "", nil
	}
	as4, _ := mlx4Readings(b)
	as5, _ := mlx5Readings(b)
	if sensible := func(r reading) bool { return r.sensible }; !slices.ContainsFunc(as4, sensible) && slices.ContainsFunc(as5, sensible) && as4[0].entry.Problem != nil {
		return "", "", fmt.Errorf("it looks like an mlx4 WQE, because %s, but then %w; as an mlx5 WQE it is sound: pass --driver mlx4 or --driver mlx5", why, as4[0].entry.Problem)
	}
	return Mlx4, why, nil
}

func mlx5Readings(b []byte) (readings []reading, size int) {
	var c mlx5.Ctrl
	c.Decode(b)
	size = int(c.Size) * mlx5.SegmentSize
	for layout, name := range []Layout{mlx5.Connected: RC, mlx5.Datagram: UD, mlx5.Extended: XRC} {
		r := reading{name, SendWQE(b, mlx5.Layout(layout)), sensibleMlx5(b, mlx5.Layout(layout))}
		if name == RC && onlyUnknownToUs(&c, r.entry.Problem) && size <= len(b) {
			r.entry.Problem = nil
			r.entry.note("the segments of this %v are not decoded", c.Opcode)
			return []reading{r}, size
		}
		if readings = append(readings, r); !c.Opcode.Valid() || c.Opcode == mlx5.OpNop || size == 0 || size > len(b) {
			break // the layout makes no difference
		}
	}
	return readings, size
}

// onlyUnknownToUs reports whether a real card might run a WQE that rxed refuses.
func onlyUnknownToUs(c *mlx5.Ctrl, problem error) bool {
	failed, ok := errors.AsType[*mlx5.FieldError](problem)
	if !ok {
		return false
	}
	named := !strings.HasPrefix(c.Opcode.String(), "Opcode(")
	return failed.Field == "opcode" && named || c.Opcode == mlx5.OpUMR && failed.Field != "ds"
}

func sensibleMlx5(b []byte, layout mlx5.Layout) bool {
	var w mlx5.SendWQE
	if w.Decode(b, layout) != nil {
		return false
	}
	first := b[mlx5.SegmentSize:]
	switch {
	case w.Opcode == mlx5.OpNop:
		return true
	case layout == mlx5.Datagram && (w.Opcode != mlx5.OpSend && w.Opcode != mlx5.OpSendImm || !zero(first[4:8])):
		return false
	case layout == mlx5.Extended && (w.SRQ == 0 || first[0] != 0 || !zero(first[4:mlx5.SegmentSize])):
		return false
	case w.Opcode.HasRemote() && w.RKey == 0 && len(w.Data) > 0:
		return false
	}
	return sensibleData(w.Data)
}

func mlx4Readings(b []byte) (readings []reading, size int) {
	for layout, name := range []Layout{mlx4.Connected: RC, mlx4.Datagram: UD} {
		var w mlx4.SendWQE
		sensible := w.Decode(b, mlx4.Layout(layout)) == nil && sensibleData(asMlx5(w.Data))
		if name == UD {
			port := w.AV.PortPD >> 24 &^ 0x80 // the top bit forces loopback
			sends := w.Opcode == mlx4.OpSend || w.Opcode == mlx4.OpSendImm
			sensible = sensible && sends && (port == 1 || port == 2) && w.AV.DestQP>>24 == 0
		}
		readings = append(readings, reading{name, mlx4SendWQE(b, mlx4.Layout(layout)), sensible})
		size = int(w.Size) * mlx4.SegmentSize
	}
	return readings, size
}

func sensibleData(segments []mlx5.Data) bool {
	return !slices.ContainsFunc(segments, func(d mlx5.Data) bool { return d.Inline == nil && (d.LKey == 0 || d.Len == twoGiB) })
}

func zero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }
