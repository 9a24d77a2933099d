package ibcm

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/timer"
	"github.com/rxed/rxed/roce"
)

const latency = time.Millisecond

// network joins two agents on a virtual clock.
type network struct {
	t              testing.TB
	clock          timer.Queue
	rand           *rand.Rand
	client, server *host
	scale          float64
	lossy          bool

	// fate returns the delay of each copy of a message that arrives.
	fate    func(*cm.Message) []time.Duration
	sent    []*cm.Message
	reports []diag.Event
}

type host struct {
	*Agent
	net      *network
	gid      roce.GID
	requests []*end
	incoming func(*end)
}

// end is a connection and the events that it has had.
type end struct {
	*Conn
	events []EventKind
	last   Event
	react  func(Event)
}

func (e *end) handle(event Event) {
	e.events, e.last = append(e.events, event.Kind), event
	if e.react != nil {
		e.react(event)
	}
}

func newNetwork(t testing.TB, seed uint64) *network {
	n := &network{t: t, rand: rand.New(rand.NewPCG(seed, 0)), scale: 1}
	n.lose()
	n.client, n.server = n.newHost("192.0.2.1"), n.newHost("192.0.2.2")
	return n
}

func (n *network) newHost(addr string) *host {
	h := &host{net: n, gid: roce.GIDFromAddr(netip.MustParseAddr(addr))}
	h.boot()
	return h
}

// boot gives the host an agent that remembers nothing.
func (h *host) boot() {
	h.Agent = NewAgent(h, &h.net.clock, h.net.rand, func(c *Conn) {
		e := &end{Conn: c}
		c.Handle = e.handle
		h.requests = append(h.requests, e)
		if h.incoming != nil {
			h.incoming(e)
		}
	})
}

func (h *host) NodeGUID() uint64                   { return uint64(h.gid[15]) }
func (h *host) Has(g roce.GID) bool                { return g == h.gid }
func (h *host) HasPartition(k roce.PKey) bool      { return k.Matches(roce.DefaultPKey) }
func (h *host) Lossy() bool                        { return h.net.lossy }
func (h *host) Report(e diag.Event, _ *cm.Message) { h.net.reports = append(h.net.reports, e) }

func (h *host) Scale(d time.Duration) time.Duration { return time.Duration(float64(d) * h.net.scale) }

func (h *host) Send(path cm.Path, mad []byte) {
	n, m := h.net, new(cm.Message)
	mad = bytes.Clone(mad)
	require.NoError(n.t, m.Decode(mad))
	n.sent = append(n.sent, m)
	for _, to := range []*host{n.client, n.server} {
		if to.gid != path.Dst {
			continue
		}
		for _, delay := range n.fate(m) {
			n.clock.After(delay, func() { to.Receive(path.Reverse(), mad) })
		}
	}
}

// lose loses the next message of each kind, once for each time it is named.
func (n *network) lose(kinds ...cm.Kind) {
	left := map[cm.Kind]int{}
	for _, k := range kinds {
		left[k]++
	}
	n.fate = func(m *cm.Message) []time.Duration {
		left[m.Kind]--
		if left[m.Kind] >= 0 {
			return nil
		}
		return []time.Duration{latency}
	}
}

func (n *network) cut() { n.fate = func(*cm.Message) []time.Duration { return nil } }

func (n *network) run(d time.Duration) {
	end := n.clock.Now() + d
	for due, ok := n.clock.Next(); ok && due <= end; due, ok = n.clock.Next() {
		n.clock.Advance(due)
		n.clock.Fire()
	}
	n.clock.Advance(end)
}

// settle lets a few round trips pass, and no timeout.
func (n *network) settle() { n.run(10 * latency) }

func (n *network) kinds() (kinds []cm.Kind) {
	for _, m := range n.sent {
		kinds = append(kinds, m.Kind)
	}
	return kinds
}

func (n *network) request(qpn roce.QPN) Request {
	return Request{
		Service: cm.SpaceTCP.Service(7471),
		Path: cm.Path{
			Src: n.client.gid, Dst: n.server.gid, PKey: roce.DefaultPKey, MTU: roce.MTU1024,
			HopLimit: 64, AckTimeout: 18,
		},
		Params: cm.Params{QPN: qpn},
	}
}

// dial sends a request, and confirms its REP.
func (n *network) dial(r Request) *end {
	e := new(end)
	e.react = func(event Event) {
		if event.Kind == Replied && event.Message.Kind == cm.REP {
			require.NoError(n.t, e.Confirm())
		}
	}
	var err error
	e.Conn, err = n.client.Connect(r, e.handle)
	require.NoError(n.t, err)
	return e
}

func (n *network) acceptAll() {
	n.server.incoming = func(e *end) {
		require.NoError(n.t, e.Accept(cm.Params{QPN: 0x1000 + roce.QPN(len(n.server.requests))}))
	}
}

// connect returns an established pair that has had no events yet.
func (n *network) connect(qpn roce.QPN) (active, passive *end) {
	n.acceptAll()
	active = n.dial(n.request(qpn))
	n.settle()
	passive = n.server.requests[len(n.server.requests)-1]
	require.True(n.t, active.Established() && passive.Established())
	active.events, passive.events, n.sent = nil, nil, nil
	return active, passive
}

// requireForgotten checks that closed connections leave nothing behind.
func (n *network) requireForgotten() {
	n.run((maxRetries + 3) * serviceTimeout.Duration()) // the most that a peer can ask for, an MRA and time-wait
	_, pending := n.clock.Next()
	require.False(n.t, pending, "a timer still runs")
	for _, h := range []*host{n.client, n.server} {
		require.Zero(n.t, h.Len())
		require.Empty(n.t, h.byRequest)
		require.Empty(n.t, h.byPeerQP)
		require.Zero(n.t, h.halfOpen)
		require.Zero(n.t, h.orphans)
	}
}
