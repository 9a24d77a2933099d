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
	layout  Layout
	explain func() Entry
	fit     fit
}

// fit is how well a reading suits a WQE.
type fit int

const (
	senseless fit = iota // no working program could have written it so
	odd                  // sensible, but for reserved bytes that drivers leave 0
	rare                 // sensible for a kind of queue that few programs have
	sensible
)

func bestFit(readings []reading) (best fit) {
	for _, r := range readings {
		best = max(best, r.fit)
	}
	return best
}

// readSendWQE explains the WQE at the start of b, and returns its size.
func (o PasteOptions) readSendWQE(b []byte) (e Entry, size int, err error) {
	driver, why := o.Driver, ""
	if driver == "" {
		driver, why, err = guessDriver(b)
		if err != nil {
			return e, 0, err
		}
	}
	var readings []reading
	if driver == Mlx4 {
		readings, size = mlx4Readings(b)
	} else {
		readings, size = mlx5Readings(b)
	}
	e, err = o.choose(readings)
	if why != "" {
		e.note("read as mlx4 because %s; --driver mlx5 overrides that", why)
	}
	return e, size, err
}

func (o PasteOptions) choose(readings []reading) (Entry, error) {
	if o.Layout != "" {
		// Where it has no layout of its own, a QP has RC's.
		i := slices.IndexFunc(readings, func(r reading) bool { return r.layout == o.Layout })
		return readings[max(i, 0)].explain(), nil
	}
	best := bestFit(readings)
	if best == senseless {
		e := readings[0].explain()
		e.doubtful = true
		if len(readings) > 1 {
			e.note("no layout makes full sense of it, so it is shown as RC; --layout shows the others")
		}
		return e, nil
	}
	readings = slices.DeleteFunc(readings, func(r reading) bool { return r.fit < best })
	if len(readings) == 1 {
		return readings[0].explain(), nil
	}
	var ways []string
	for _, r := range readings {
		ways = append(ways, fmt.Sprintf("--layout %s (%s)", r.layout, r.explain().Summary))
	}
	return Entry{}, fmt.Errorf("a WQE does not say what type its QP is, "+
		"and this one makes sense in more than one way: pass %s", strings.Join(ways, " or "))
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
	if problem := as4[0].explain().Problem; problem != nil && bestFit(as4) == senseless && bestFit(as5) > senseless {
		return "", "", fmt.Errorf("it looks like an mlx4 WQE, because %s, but then %w; "+
			"as an mlx5 WQE it is sound: pass --driver mlx4 or --driver mlx5", why, problem)
	}
	return Mlx4, why, nil
}

var mlx5Layouts = [...]Layout{
	mlx5.Connected: RC, mlx5.Datagram: UD, mlx5.Extended: XRC, mlx5.Dynamic: DC, mlx5.Ethernet: Ethernet,
}

func mlx5Readings(b []byte) (readings []reading, size int) {
	var w mlx5.SendWQE
	err := w.Decode(b, mlx5.Connected)
	size = int(w.Size) * mlx5.SegmentSize
	if size <= len(b) && onlyUnknownToUs(&w.Ctrl, err) {
		return []reading{{RC, func() Entry { return undecodedWQE(b, w.Opcode) }, senseless}}, size
	}
	for layout, name := range mlx5Layouts {
		format := wqeFormat{layout: mlx5.Layout(layout)}
		if name == DC && sendsPackets(w.Opcode) && len(b) >= avCompactEnd && size >= avCompactEnd {
			format.compact = b[avExtendedByte]&avExtended == 0
		}
		readings = append(readings, reading{name, func() Entry { return sendWQE(b, format) }, format.fit(b)})
		// A UMR is local work, yet on an XRC QP it has that QP's segment.
		local := !sendsPackets(w.Opcode) && (w.Opcode != mlx5.OpUMR || name == XRC)
		if local || !w.Opcode.Valid() || size == 0 || size > len(b) {
			break // the other layouts make no difference
		}
	}
	return readings, size
}

func undecodedWQE(b []byte, op mlx5.Opcode) Entry {
	e := SendWQE(b, mlx5.Connected)
	e.Problem = nil
	e.note("the segments of this %v are not decoded", op)
	return e
}

// onlyUnknownToUs reports whether a real card might run a WQE that rxed refuses.
func onlyUnknownToUs(c *mlx5.Ctrl, problem error) bool {
	failed, ok := errors.AsType[*mlx5.FieldError](problem)
	if !ok {
		return false
	}
	named := !strings.HasPrefix(c.Opcode.String(), "Opcode(")
	return failed.Field == "opcode" && named && !c.Opcode.Valid() || failed.Field == "opmod" || failed.Field == "flags"
}

func (f wqeFormat) fit(b []byte) fit {
	var w mlx5.SendWQE
	if f.decode(&w, b) != nil || !sensibleData(w.Data) || w.Opcode.HasRemote() && w.RKey == 0 && len(w.Data) > 0 {
		return senseless
	}
	// What tells the layouts apart is which words of the second segment are 0.
	word := func(i int) uint32 { return be.Uint32(b[mlx5.SegmentSize+4*i:]) }
	sends := w.Opcode == mlx5.OpSend || w.Opcode == mlx5.OpSendImm
	switch f.layout {
	case mlx5.Datagram:
		return fitIf(sends && word(1) == 0, sensible)
	case mlx5.Extended:
		return fitIf(w.SRQ != 0 && word(0) == w.SRQ && word(1)|word(2)|word(3) == 0, sensible)
	case mlx5.Dynamic:
		const reserved = 0x70 << 24 // in dqp_dct
		return fitIf(w.AV.DestQP != 0 && word(2)&reserved == 0 && (!f.compact || w.AV.SrcPort != 0), rare)
	case mlx5.Ethernet:
		return fitIf((w.Opcode == mlx5.OpSend || w.Opcode == mlx5.OpLSO) && word(0)|word(2) == 0, rare)
	}
	if w.Opcode.HasRemote() && word(3) != 0 {
		return odd
	}
	return sensible
}

func fitIf(suits bool, f fit) fit {
	if suits {
		return f
	}
	return senseless
}

func mlx4Readings(b []byte) (readings []reading, size int) {
	for layout, name := range []Layout{mlx4.Connected: RC, mlx4.Datagram: UD} {
		var w mlx4.SendWQE
		suits := w.Decode(b, mlx4.Layout(layout)) == nil && sensibleData(asMlx5(w.Data))
		if name == UD {
			port := w.AV.PortPD >> 24 &^ 0x80 // the top bit forces loopback
			sends := w.Opcode == mlx4.OpSend || w.Opcode == mlx4.OpSendImm
			suits = suits && sends && (port == 1 || port == 2) && w.AV.DestQP>>24 == 0
		}
		explain := func() Entry { return mlx4SendWQE(b, mlx4.Layout(layout)) }
		readings = append(readings, reading{name, explain, fitIf(suits, sensible)})
		size = int(w.Size) * mlx4.SegmentSize
	}
	return readings, size
}

func sensibleData(segments []mlx5.Data) bool {
	return !slices.ContainsFunc(segments, func(d mlx5.Data) bool {
		return d.Inline == nil && (d.LKey == 0 || d.Len == twoGiB)
	})
}

func zero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }
