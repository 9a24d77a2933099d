package cma_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

func TestCrossingRequests(t *testing.T) {
	const first, second, third = 1, 2, 3 // processes
	home := netip.AddrPortFrom(near, far.Port())
	// In each story, the first process listens, dials the second, and is rejected.
	for name, c := range map[string]struct {
		before, after int // who dials the first process, if anybody
		closes        bool
		explained     []string
	}{
		"dialed before":     {before: second},
		"dialed after":      {after: second},
		"dialed by another": {before: third, after: third, explained: []string{"cm_rejected"}},
		"never dialed":      {explained: []string{"cm_rejected"}},
		"ends at once":      {closes: true, explained: []string{"cm_rejected"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rxe.Config{})
			dial := func(pid int, to netip.AddrPort) *end {
				e := w.newID(cm.SpaceTCP, qp.RC)
				e.PID = pid
				require.NoError(t, e.ResolveAddr(netip.AddrPort{}, to, 0))
				require.NoError(t, e.ResolveRoute())
				require.NoError(t, e.Connect(w.params()))
				e.events = nil
				w.settle()
				return e
			}
			ours, theirs := w.newID(cm.SpaceTCP, qp.RC), w.listen(cm.SpaceTCP, qp.RC, 0)
			ours.PID, theirs.PID = first, second
			require.NoError(t, ours.Bind(home))
			require.NoError(t, ours.Listen(0))

			if c.before != 0 {
				dial(c.before, home)
			}
			client := dial(first, far)
			require.NoError(t, w.claim(theirs).Reject(cm.RejectConsumer, nil))
			w.settle()
			w.expect(client, cma.Rejected)
			client.Close()
			if c.after != 0 {
				dial(c.after, home)
			}
			if c.closes {
				ours.Close()
			} else {
				w.sleep(10 * time.Second)
			}
			assert.Equal(t, c.explained, w.explained())
			w.requireForgotten()
		})
	}
}

func TestRejectingAWithdrawnRequestIsRoutine(t *testing.T) {
	w := newWorld(t, rxe.Config{})
	l := w.listen(cm.SpaceTCP, qp.RC, 0)
	client := w.dial(cm.SpaceTCP, qp.RC)
	server := w.claim(l)
	client.Close()
	w.settle()
	require.Error(t, server.Reject(cm.RejectConsumer, nil))
	assert.Empty(t, w.explained())
}

func TestStrictGoAPI(t *testing.T) {
	w := newWorld(t, rxe.Config{Strict: true})
	e := w.newID(cm.SpaceTCP, qp.RC)
	require.NoError(t, e.Bind(netip.AddrPortFrom(near, 0)))
	assert.Nil(t, e.Device())
	assert.Equal(t, "127.0.1.0", w.fabric.Device(0).GID().String())
}
