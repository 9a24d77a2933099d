package service

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/cma"
)

// String returns the status as "rxed status" prints it.
func (s Status) String() string {
	var parts []string
	for _, d := range s.Devices {
		parts = append(parts, d.tables()...)
	}
	if s.Capture != nil {
		parts = append(parts, describeCapture(s.Capture))
	}
	if s.RefusedRequests > 0 {
		parts = append(parts, fmt.Sprintf("control messages refused: %d\n", s.RefusedRequests))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

func describeCapture(c *host.CaptureStatus) string {
	text := fmt.Sprintf("capture %q: %s", c.Path, c.State)
	if c.Error != "" {
		text += fmt.Sprintf(" (%q)", c.Error)
	}
	if c.WaitingBytes > 0 {
		text += fmt.Sprintf(", %d bytes waiting", c.WaitingBytes)
	}
	if c.LostPackets > 0 {
		text += fmt.Sprintf(", %d packets lost", c.LostPackets)
	}
	return text + "\n"
}

func (d *DeviceStatus) tables() []string {
	const none = "-"
	name := d.Name
	if d.ForGuest {
		name += ", for a guest"
	}
	return []string{
		fmt.Sprintf("%s: %s, MTU %d, GUID %s, P_Keys %v\n", name, d.State, d.MTU, d.GUID, d.PKeys),
		table("GID\tADDRESS\tTYPE\tNETDEV", d.GIDs, func(g GIDStatus) []any {
			return []any{g.Index, g.GID, g.Type, g.Netdev}
		}),
		table("CLIENT\tPROGRAM\tOBJECTS\tUNREAD EVENTS", d.Clients, func(c ClientStatus) []any {
			return []any{c.PID, strconv.Quote(c.Program), c.Objects, c.UnreadEvents}
		}),
		table("QP\tPID\tTYPE\tSTATE\tPD\tPEER\tSEND PSN\tRECV PSN\tSQ\tRQ\tERROR", d.QPs, func(q QPStatus) []any {
			peer, receives := none, fill(q.Recv)
			if q.PeerQPN != 0 {
				peer = fmt.Sprintf("%v at %v", q.PeerQPN, q.PeerGID)
			}
			if t := q.Target; t != nil {
				peer = fmt.Sprintf("%d connected, %d wrong keys", t.Connections, t.KeyViolations)
			}
			if q.SRQ != 0 {
				receives = "SRQ " + hex(q.SRQ)
			}
			return []any{
				q.QPN, q.PID, q.Type, q.State, q.PD, peer, hex(q.SendPSN), hex(q.RecvPSN),
				fill(q.Send), receives, cmp.Or(q.Error, none),
			}
		}),
		table("QP\tWAITS FOR", slices.DeleteFunc(slices.Clone(d.QPs), isIdle), func(q QPStatus) []any {
			return []any{q.QPN, q.WaitsFor}
		}),
		table("CQ\tPID\tUNPOLLED\tARMED\tUNREAD EVENTS\tERROR", d.CQs, func(c CQStatus) []any {
			unpolled, armed, unread := fill(c.Depth), "no", none
			if c.Collapsed {
				unpolled = "collapsed"
			}
			if c.Armed {
				armed = "yes"
			}
			if c.UnreadEvents != nil {
				unread = strconv.Itoa(*c.UnreadEvents)
			}
			return []any{hex(c.CQN), c.PID, unpolled, armed, unread, cmp.Or(c.Error, none)}
		}),
		table("SRQ\tPID\tPOSTED", d.SRQs, func(q SRQStatus) []any {
			return []any{hex(q.SRQN), q.PID, fill(q.Depth)}
		}),
		table("MR\tPID\tPD\tADDRESS\tLENGTH\tACCESS", d.MRs, func(m MRStatus) []any {
			return []any{hex(m.Key), m.PID, m.PD, hex(m.Addr), m.Length, m.Access}
		}),
		table("KEY\tPID\tPD\tKIND\tSTATE\tADDRESS\tLENGTH\tACCESS", d.Keys, func(k KeyStatus) []any {
			return []any{hex(k.Key), k.PID, k.PD, k.Kind, k.state(), hex(k.Addr), k.Length, k.Access}
		}),
		table("UMEM\tPID\tADDRESS\tLENGTH", d.Umems, func(u UmemStatus) []any {
			return []any{hex(u.ID), u.PID, hex(u.Addr), u.Length}
		}),
		table("LISTENER\tSPACE\tPID\tBACKLOG", d.Listeners, func(l cma.ListenerStatus) []any {
			return []any{netip.AddrPortFrom(l.Address, l.Port), l.Space, l.PID, fill(Depth(l.Backlog))}
		}),
		counterTable(d),
	}
}

func (k *KeyStatus) state() string {
	switch {
	case k.Free:
		return "free"
	case k.Signatures:
		return "valid, with signatures"
	}
	return "valid"
}

func isIdle(q QPStatus) bool { return q.WaitsFor == "" }

// counterTable leaves out what is still 0.
func counterTable(d *DeviceStatus) string {
	counters := map[string]uint64{
		"pkey_violations": uint64(d.PKeyViolations),
		"qkey_violations": uint64(d.QKeyViolations),
	}
	maps.Copy(counters, d.Counters)
	maps.DeleteFunc(counters, func(_ string, value uint64) bool { return value == 0 })
	return table("COUNTER\tVALUE", slices.Sorted(maps.Keys(counters)), func(name string) []any {
		return []any{name, counters[name]}
	})
}

// table returns a row for each item, or "" if there are none.
func table[T any](heading string, items []T, row func(T) []any) string {
	if len(items) == 0 {
		return ""
	}
	const indent, gap = "  ", 2
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, gap, ' ', 0)
	format := indent + strings.Repeat("%v\t", strings.Count(heading, "\t")) + "%v\n"
	fmt.Fprintln(w, indent+heading)
	for _, item := range items {
		fmt.Fprintf(w, format, row(item)...)
	}
	_ = w.Flush() // a strings.Builder takes all
	return text.String()
}

func fill(d Depth) string { return fmt.Sprintf("%d/%d", d.Used, d.Size) }

func hex[N ~uint32 | ~uint64](n N) string { return fmt.Sprintf("%#x", uint64(n)) }
