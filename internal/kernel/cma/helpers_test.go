package cma_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/ibcm"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

// The addresses of two devices on a virtual clock.
var (
	near = netip.MustParseAddr("127.0.0.1")
	far  = netip.MustParseAddrPort("127.0.1.1:7471")
)

// world is two devices on a virtual clock. Nothing else runs on such a fabric, so
// a test can do without its lock.
type world struct {
	*host.Host
	t       testing.TB
	fabric  *rxe.Fabric
	ids     []*end
	reports []diag.Event
	lastQPN roce.QPN
}

// end is an ID and the events that it has had.
type end struct {
	*cma.ID
	events []cma.Event
}

func newWorld(t testing.TB, config rxe.Config) *world {
	config.Devices, config.VirtualClock = 2, true
	f, err := rxe.Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	w := &world{Host: host.Of(f), t: t, fabric: f, lastQPN: 0x8000}
	w.Events.Subscribe(func(e diag.Event) { w.reports = append(w.reports, e) })
	return w
}

func (w *world) sleep(d time.Duration) { require.NoError(w.t, w.Sleep(w.t.Context(), d)) }

// settle lets messages go to and fro, and no timeout pass.
func (w *world) settle() { w.sleep(time.Millisecond) }

func (w *world) follow(id *cma.ID) *end {
	e := &end{ID: id}
	id.Handle = func(event cma.Event) { e.events = append(e.events, event) }
	w.ids = append(w.ids, e)
	return e
}

func (w *world) newID(space cm.PortSpace, t qp.Type) *end {
	id, err := w.CM.CreateID(0, space, t)
	require.NoError(w.t, err)
	return w.follow(id)
}

func (w *world) listen(space cm.PortSpace, t qp.Type, backlog int) *end {
	l := w.newID(space, t)
	require.NoError(w.t, l.Bind(far))
	require.NoError(w.t, l.Listen(backlog))
	return l
}

// route returns an ID on the first device that is ready to connect to the second.
func (w *world) route(space cm.PortSpace, t qp.Type) *end {
	e := w.newID(space, t)
	require.NoError(w.t, e.ResolveAddr(netip.AddrPortFrom(near, 0), far, 0))
	require.NoError(w.t, e.ResolveRoute())
	e.events = nil
	return e
}

func (w *world) params() cm.Params {
	w.lastQPN++
	return cm.Params{QPN: w.lastQPN}
}

func (w *world) dial(space cm.PortSpace, t qp.Type) *end {
	e := w.route(space, t)
	require.NoError(w.t, e.Connect(w.params()))
	w.settle()
	return e
}

// expect takes the oldest event of e.
func (w *world) expect(e *end, want cma.EventType) cma.Event {
	w.t.Helper()
	require.NotEmpty(w.t, e.events)
	event := e.events[0]
	e.events = e.events[1:]
	require.Equal(w.t, want, event.Type, "%v", event.Failure)
	return event
}

func (w *world) claim(l *end) *end {
	w.t.Helper()
	e := w.follow(w.expect(l, cma.ConnectRequest).Request)
	e.Claim()
	return e
}

func (w *world) connect(l *end) (client, server *end) {
	w.t.Helper()
	client = w.dial(cm.SpaceTCP, qp.RC)
	server = w.claim(l)
	require.NoError(w.t, server.Accept(w.params()))
	w.settle()
	w.expect(client, cma.ConnectResponse)
	require.NoError(w.t, client.Establish())
	w.settle()
	w.expect(server, cma.Established)
	return client, server
}

// explained returns the reasons that `rxed run` would have printed.
func (w *world) explained() (reasons []string) {
	for _, e := range w.reports {
		if !e.Echo && !e.Failure.Reason.Routine {
			reasons = append(reasons, e.Failure.Reason.Name)
		}
	}
	return reasons
}

// inject sends a datagram from the first device's QP1 to the second's.
func (w *world) inject(mad []byte) {
	route := roce.Route{
		Src: roce.GIDFromAddr(near), Dst: roce.GIDFromAddr(far.Addr()), HopLimit: 64, SrcPort: roce.SourcePort(0),
	}
	w.Devices()[0].SendMAD(route, roce.DefaultPKey, mad)
	w.settle()
}

// requireForgotten closes every ID, and checks that nothing stays behind.
func (w *world) requireForgotten() {
	w.t.Helper()
	for _, e := range w.ids {
		e.Close()
	}
	w.sleep(40 * ibcm.GiveUpAfter()) // a peer can ask for 16 times as long, twice
	require.Zero(w.t, w.CM.Remembered())
}
