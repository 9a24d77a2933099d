package ibcm

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

func TestHandshakeAgreesOnTerms(t *testing.T) {
	n := newNetwork(t, 1)
	r := n.request(0x11)
	r.Path.SL, r.Path.TrafficClass, r.Path.FlowLabel, r.Path.HopLimit = 3, 0x68, 0xabcde, 9
	r.Params = cm.Params{QPN: 0x11, ResponderResources: 4, InitiatorDepth: 8, RetryCount: 200, RNRRetryCount: 1}
	active := n.dial(r)
	n.settle()
	passive := n.server.requests[0]
	require.NoError(t, passive.Accept(cm.Params{QPN: 0x22, ResponderResources: 6, InitiatorDepth: 2, RNRRetryCount: 5}))
	n.settle()

	assert.Equal(t, []cm.Kind{cm.REQ, cm.REP, cm.RTU}, n.kinds())
	assert.Equal(t, []EventKind{Replied}, active.events)
	assert.Equal(t, []EventKind{Established}, passive.events)
	a, _ := active.Terms()
	p, _ := passive.Terms()
	assert.Equal(t, Terms{
		Path: r.Path, PeerQPN: 0x22, SendPSN: n.sent[1].PSN, RecvPSN: n.sent[0].PSN,
		ResponderResources: 2, InitiatorDepth: 6, RetryCount: 7, RNRRetryCount: 5,
	}, a)
	assert.Equal(t, Terms{
		Path: r.Path.Reverse(), PeerQPN: 0x11, SendPSN: a.RecvPSN, RecvPSN: a.SendPSN,
		ResponderResources: 6, InitiatorDepth: 2, RetryCount: 7, RNRRetryCount: 1,
	}, p)
}

func TestLostHandshakeMessageCostsLittleTime(t *testing.T) {
	for _, kind := range []cm.Kind{cm.REQ, cm.REP, cm.RTU} {
		t.Run(kind.String(), func(t *testing.T) {
			n := newNetwork(t, 1)
			n.lose(kind)
			n.acceptAll()
			active := n.dial(n.request(0x11))
			n.settle()
			require.True(t, len(n.server.requests) == 0 || !n.server.requests[0].Established())
			n.run(2 * firstResend)
			require.Len(t, n.server.requests, 1)
			assert.Equal(t, []EventKind{Replied}, active.events)
			assert.Equal(t, []EventKind{Established}, n.server.requests[0].events)
		})
	}
}

func TestLostRTUIsReplaced(t *testing.T) {
	start := func(t *testing.T) (n *network, active, passive *end) {
		n = newNetwork(t, 1)
		n.lose(cm.RTU)
		n.acceptAll()
		active = n.dial(n.request(0x11))
		n.settle()
		return n, active, n.server.requests[0]
	}
	t.Run("by data", func(t *testing.T) {
		n, _, passive := start(t)
		assert.True(t, passive.DataArrived())
		assert.False(t, passive.DataArrived())
		n.run(GiveUpAfter())
		assert.Equal(t, []EventKind{Established}, passive.events)
		assert.Equal(t, []cm.Kind{cm.REQ, cm.REP, cm.RTU}, n.kinds())
	})
	t.Run("by a DREQ", func(t *testing.T) {
		n, active, passive := start(t)
		active.Disconnect()
		n.settle()
		assert.Equal(t, []EventKind{Established, Disconnected}, passive.events)
	})
}

func TestSilentPeerIsUnreachableAfterTheScaledTimeout(t *testing.T) {
	for _, scale := range []float64{1, 0.001, 10} {
		n := newNetwork(t, 1)
		n.scale = scale
		n.cut()
		active := n.dial(n.request(0x11))
		n.run(n.client.Scale(GiveUpAfter()) - time.Microsecond)
		assert.Empty(t, active.events)
		assert.GreaterOrEqual(t, len(n.sent), maxRetries+1)
		assert.Less(t, len(n.sent), 2*maxRetries)
		n.run(2 * time.Microsecond)
		assert.Equal(t, []EventKind{Unreachable}, active.events)
		n.requireForgotten()
	}
}

func TestMRAOutlastsTheTimeout(t *testing.T) {
	n := newNetwork(t, 1)
	active := n.dial(n.request(0x11))
	active.react = nil
	n.run(5 * GiveUpAfter())
	require.Len(t, n.server.requests, 1)
	passive := n.server.requests[0]
	require.NoError(t, passive.Accept(cm.Params{QPN: 0x22}))
	n.run(5 * GiveUpAfter())
	require.NoError(t, active.Confirm())
	n.settle()
	assert.Equal(t, []EventKind{Replied}, active.events)
	assert.Equal(t, []EventKind{Established}, passive.events)
}

func TestLostREJIsRepeatedWithoutANewRequest(t *testing.T) {
	n := newNetwork(t, 1)
	n.lose(cm.REJ, cm.REJ)
	n.server.incoming = func(e *end) {
		require.NoError(t, e.Reject(cm.RejectConsumer, []byte("no")))
		e.Close()
	}
	active := n.dial(n.request(0x11))
	n.run(8 * firstResend)
	require.Equal(t, []EventKind{Rejected}, active.events)
	assert.Equal(t, cm.RejectConsumer, active.last.Message.Reason)
	assert.Equal(t, append([]byte("no"), make([]byte, 146)...), active.last.Message.PrivateData)
	assert.Len(t, n.server.requests, 1)
	n.requireForgotten()
}

func TestCancelledRequestIsWithdrawn(t *testing.T) {
	n := newNetwork(t, 1)
	active := n.dial(n.request(0x11))
	n.settle()
	active.Close()
	n.settle()
	passive := n.server.requests[0]
	require.Equal(t, []EventKind{Rejected}, passive.events)
	assert.Equal(t, cm.RejectTimeout, passive.last.Message.Reason)
	assert.ErrorIs(t, passive.Accept(cm.Params{}), ErrPeerGone)
	n.requireForgotten()
}

func TestDisconnect(t *testing.T) {
	full := []EventKind{Disconnected, TimeWaitExit}
	t.Run("waits for the peer's call", func(t *testing.T) {
		n := newNetwork(t, 1)
		active, passive := n.connect(0x11)
		active.Disconnect()
		n.settle()
		assert.Empty(t, active.events)
		passive.Disconnect()
		n.settle()
		assert.Equal(t, []cm.Kind{cm.DREQ, cm.DREP}, n.kinds())
		assert.Equal(t, full[:1], active.events)
		n.requireForgotten()
		assert.Equal(t, full, active.events)
		assert.Equal(t, full, passive.events)
	})
	t.Run("crossed", func(t *testing.T) {
		n := newNetwork(t, 1)
		active, passive := n.connect(0x11)
		active.Disconnect()
		passive.Disconnect()
		n.requireForgotten()
		assert.Equal(t, []cm.Kind{cm.DREQ, cm.DREQ, cm.DREP, cm.DREP}, n.kinds())
		assert.Equal(t, full, active.events)
		assert.Equal(t, full, passive.events)
	})
	t.Run("by closing, with the DREQ lost", func(t *testing.T) {
		n := newNetwork(t, 1)
		active, passive := n.connect(0x11)
		n.lose(cm.DREQ)
		passive.Close()
		n.run(2 * firstResend)
		assert.Equal(t, full[:1], active.events)
		assert.Empty(t, passive.events)
	})
	t.Run("from a peer that has restarted", func(t *testing.T) {
		n := newNetwork(t, 1)
		active, _ := n.connect(0x11)
		n.server.boot()
		active.Disconnect()
		n.settle()
		assert.Equal(t, full[:1], active.events)
	})
	t.Run("from a peer that is gone", func(t *testing.T) {
		n := newNetwork(t, 1)
		active, _ := n.connect(0x11)
		n.cut()
		active.Disconnect()
		n.run(GiveUpAfter())
		assert.Equal(t, full[:1], active.events)
		assert.Nil(t, active.last.Message)
	})
}

func TestStaleConnectionIsRejectedAndTakenDown(t *testing.T) {
	t.Run("REQ", func(t *testing.T) {
		n := newNetwork(t, 1)
		_, old := n.connect(0x11)
		n.client.boot()
		again := n.dial(n.request(0x11))
		n.settle()
		require.Equal(t, []EventKind{Rejected}, again.events)
		assert.Equal(t, cm.RejectStale, again.last.Message.Reason)
		assert.Equal(t, []EventKind{Disconnected}, old.events)
		assert.ErrorIs(t, n.reports[0].Failure, ErrStale)
		n.connect(0x11)
	})
	t.Run("REP", func(t *testing.T) {
		n := newNetwork(t, 1)
		old, _ := n.connect(0x11)
		n.server.boot()
		n.server.requests = nil // so that it offers the same QP again
		again := n.dial(n.request(0x12))
		n.settle()
		assert.Equal(t, []EventKind{Rejected}, again.events)
		assert.Equal(t, []EventKind{Rejected}, n.server.requests[0].events)
		assert.Equal(t, []EventKind{Disconnected}, old.events)
	})
}

func TestUnservableRequestIsRejectedAtTheDoor(t *testing.T) {
	gid := func(s string) roce.GID { return roce.GIDFromAddr(netip.MustParseAddr(s)) }
	for name, tc := range map[string]struct {
		spoil  func(*cm.Message)
		reason cm.RejectReason
	}{
		"foreign GID":      {func(m *cm.Message) { m.Path.Dst = gid("192.0.2.9") }, cm.RejectInvalidGID},
		"mixed families":   {func(m *cm.Message) { m.Path.Src = gid("2001:db8::1") }, cm.RejectInvalidGID},
		"multicast source": {func(m *cm.Message) { m.Path.Src = gid("224.0.0.1") }, cm.RejectInvalidGID},
		"foreign P_Key":    {func(m *cm.Message) { m.Path.PKey = 0x8001 }, cm.RejectInvalidGID},
		"MTU":              {func(m *cm.Message) { m.Path.MTU = 9 }, cm.RejectInvalidMTU},
		"transport":        {func(m *cm.Message) { m.Transport = roce.UD }, cm.RejectInvalidTransport},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1)
			path := n.request(0).Path
			req := cm.Message{Kind: cm.REQ, LocalID: 7, Path: path}
			tc.spoil(&req)
			n.server.Receive(path.Reverse(), req.Append(nil))
			require.Equal(t, []cm.Kind{cm.REJ}, n.kinds())
			assert.Equal(t, tc.reason, n.sent[0].Reason)
			assert.EqualValues(t, 7, n.sent[0].RemoteID)
			require.Len(t, n.reports, 1)
			assert.Equal(t, diag.ConnectError, n.reports[0].Kind)
			assert.Zero(t, n.server.Len())
		})
	}
}

func TestThirdPartyCannotDisconnect(t *testing.T) {
	n := newNetwork(t, 1)
	active, passive := n.connect(0x11)
	dreq := cm.Message{
		Kind: cm.DREQ, LocalID: active.localID, RemoteID: passive.localID, Params: cm.Params{QPN: passive.localQPN},
	}
	back := passive.Path()
	back.Dst[15] = 99
	n.server.Receive(back, dreq.Append(nil))
	assert.Empty(t, passive.events)
	n.server.Receive(passive.Path(), dreq.Append(nil))
	assert.Equal(t, []EventKind{Disconnected}, passive.events)
}

func TestStateIsBounded(t *testing.T) {
	n := newNetwork(t, 1)
	n.cut()
	path := n.request(0).Path
	flood := func(from, count int) {
		for i := from; i < from+count; i++ {
			req := cm.Message{Kind: cm.REQ, LocalID: uint32(i), Path: path, Params: cm.Params{QPN: roce.QPN(i)}}
			n.server.Receive(path.Reverse(), req.Append(nil))
		}
	}
	flood(1, MaxHalfOpen+1)
	assert.Equal(t, MaxHalfOpen, n.server.Len())
	require.Len(t, n.reports, 1)
	assert.ErrorIs(t, n.reports[0].Failure, ErrHalfOpen)

	for _, e := range n.server.requests {
		e.Close()
	}
	n.server.incoming = func(e *end) { e.Close() }
	flood(MaxHalfOpen+2, 10)
	assert.Equal(t, MaxOrphans, n.server.Len())
	n.requireForgotten()
}

func TestPrivateDataMustFit(t *testing.T) {
	n := newNetwork(t, 1)
	r := n.request(0x11)
	r.PrivateData = make([]byte, 93)
	_, err := n.client.Connect(r, nil)
	require.ErrorIs(t, err, ErrPrivateData)
	r.PrivateData = r.PrivateData[:92]
	n.dial(r)
	n.settle()
	passive := n.server.requests[0]
	assert.ErrorIs(t, passive.Reject(cm.RejectConsumer, make([]byte, 149)), ErrPrivateData)
	assert.ErrorIs(t, passive.Accept(cm.Params{PrivateData: make([]byte, 197)}), ErrPrivateData)
	assert.NoError(t, passive.Accept(cm.Params{PrivateData: make([]byte, 196)}))
}

func TestSIDR(t *testing.T) {
	for status, answer := range map[cm.SIDRStatus]func(*end) error{
		cm.SIDROK:          func(e *end) error { return e.Accept(cm.Params{QPN: 0x22, QKey: 0x1234}) },
		cm.SIDRRejected:    func(e *end) error { return e.Reject(cm.RejectConsumer, nil) },
		cm.SIDRUnsupported: func(e *end) error { return e.Reject(cm.RejectInvalidServiceID, nil) },
	} {
		t.Run(status.String(), func(t *testing.T) {
			n := newNetwork(t, 1)
			n.lose(cm.SIDRReq, cm.SIDRRep)
			n.server.incoming = func(e *end) { require.NoError(t, answer(e)) }
			r := n.request(0)
			r.Transport = roce.UD
			active := n.dial(r)
			n.requireForgotten()
			require.Equal(t, []EventKind{Replied}, active.events)
			assert.Len(t, n.server.requests, 1)
			assert.Equal(t, status, active.last.Message.Status)
			if status == cm.SIDROK {
				assert.EqualValues(t, 0x22, active.last.Message.QPN)
				assert.EqualValues(t, 0x1234, active.last.Message.QKey)
			}
		})
	}
}

// FuzzReceive gives any two datagrams to both ends of connections in each state.
func FuzzReceive(f *testing.F) {
	prepare := func(t testing.TB) (*network, []*end) {
		n := newNetwork(t, 1)
		up, _ := n.connect(0x11)
		down, _ := n.connect(0x12)
		down.Disconnect()
		n.lose(cm.RTU)
		replied := n.dial(n.request(0x13))
		n.settle()
		n.server.incoming = nil
		asking := n.dial(n.request(0x14))
		n.settle()
		return n, []*end{up, down, replied, asking}
	}
	n, _ := prepare(f)
	for _, m := range n.sent {
		for kind := cm.REQ; kind <= cm.SIDRRep; kind++ {
			other := *m
			other.Kind = kind
			f.Add(other.Append(nil), m.Append(nil))
		}
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		n, ends := prepare(t)
		path := n.request(0).Path
		for _, mad := range [][]byte{first, second} {
			n.server.Receive(path.Reverse(), bytes.Clone(mad))
			n.client.Receive(path, bytes.Clone(mad))
		}
		n.run(time.Second)
		for _, e := range append(append(ends, n.client.requests...), n.server.requests...) {
			e.Close()
		}
		n.client.incoming = func(e *end) { e.Close() }
		n.server.incoming = n.client.incoming
		n.requireForgotten()
	})
}
