package cma_test

import (
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/ibcm"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

func TestRequestWaitsBrieflyForItsListener(t *testing.T) {
	w := newWorld(t, rxe.Config{})
	tooEarly := w.dial(cm.SpaceTCP, qp.RC)
	w.sleep(100 * time.Millisecond)
	withdrawn, inTime := w.dial(cm.SpaceTCP, qp.RC), w.dial(cm.SpaceTCP, qp.RC)
	withdrawn.Close()
	w.sleep(90 * time.Millisecond)
	require.Empty(t, tooEarly.events)
	w.sleep(20 * time.Millisecond)
	assert.EqualValues(t, cm.RejectInvalidServiceID, w.expect(tooEarly, cma.Rejected).Status)

	l := w.listen(cm.SpaceTCP, qp.RC, 0)
	assert.Equal(t, inTime.Local(), w.claim(l).Peer())
	assert.Empty(t, l.events)
	assert.Equal(t, []string{"cm_no_listener"}, w.explained())
	w.requireForgotten()
}

func TestGraceEndsBeforeAScaledTimeout(t *testing.T) {
	w := newWorld(t, rxe.Config{TimeScale: 0.001})
	e := w.dial(cm.SpaceTCP, qp.RC)
	w.sleep(time.Second)
	w.expect(e, cma.Rejected)
}

func TestLostMessageCostsMilliseconds(t *testing.T) {
	for _, kind := range []cm.Kind{cm.REQ, cm.REP, cm.RTU, cm.DREQ, cm.DREP} {
		t.Run(kind.String(), func(t *testing.T) {
			w := newWorld(t, rxe.Config{Faults: []rxe.Fault{{Kind: rxe.FaultDrop, CM: kind, Nth: 1}}})
			l, client := w.listen(cm.SpaceTCP, qp.RC, 0), w.dial(cm.SpaceTCP, qp.RC)
			await := func(e *end) {
				for len(e.events) == 0 {
					w.settle()
					require.Less(t, w.Timers.Now(), 30*time.Millisecond)
				}
			}
			step := func(err error, e *end, want cma.EventType) {
				require.NoError(t, err)
				await(e)
				w.expect(e, want)
			}
			await(l)
			server := w.claim(l)
			step(server.Accept(w.params()), client, cma.ConnectResponse)
			step(client.Establish(), server, cma.Established)
			step(client.Disconnect(), server, cma.Disconnected)
			step(server.Disconnect(), client, cma.Disconnected)
			assert.Equal(t, 1, w.Faults.List()[0].Fired)
			assert.Empty(t, w.explained())
		})
	}
}

func TestBacklogHoldsNoMoreThanItsSize(t *testing.T) {
	w := newWorld(t, rxe.Config{})
	l := w.listen(cm.SpaceTCP, qp.RC, 2)
	var clients []*end
	for range 4 {
		clients = append(clients, w.dial(cm.SpaceTCP, qp.RC))
	}
	w.sleep(10 * time.Second)
	require.Len(t, l.events, 2)
	w.claim(l)
	w.sleep(2 * ibcm.GiveUpAfter())
	require.Len(t, l.events, 2)

	gaveUp := slices.Concat(clients[2].events, clients[3].events)
	require.Len(t, gaveUp, 1)
	assert.Equal(t, -int32(syscall.ETIMEDOUT), gaveUp[0].Status)
	assert.ErrorContains(t, gaveUp[0].Failure, "has not read the 2 requests that wait at 127.0.1.1:7471")
	w.requireForgotten()
}

func TestEachRejectionIsExplainedOnce(t *testing.T) {
	for reason, c := range map[string]struct {
		status cm.RejectReason
		serve  func(w *world, l *end)
		want   string
	}{
		"cm_rejected": {cm.RejectConsumer, func(w *world, l *end) {
			require.NoError(t, w.claim(l).Reject(cm.RejectConsumer, []byte("no\n")))
		}, `called rdma_reject, with the private data "no\n"`},
		"cm_request_abandoned": {
			cm.RejectConsumer, func(_ *world, l *end) { l.Close() }, "before it had read the request",
		},
		"cm_wrong_qp_type": {
			cm.RejectInvalidTransport, nil, "asks for UC, and the listener at 127.0.1.1:7471 is for RC QPs",
		},
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t, rxe.Config{})
			l := w.listen(cm.SpaceIB, qp.RC, 0)
			var client *end
			if c.serve == nil {
				client = w.dial(cm.SpaceIB, qp.UC)
			} else {
				client = w.dial(cm.SpaceIB, qp.RC)
				c.serve(w, l)
			}
			w.settle()
			event := w.expect(client, cma.Rejected)
			assert.EqualValues(t, c.status, event.Status)
			assert.ErrorContains(t, event.Failure, c.want)
			assert.Equal(t, []string{reason}, w.explained())
			w.requireForgotten()
		})
	}
}

func TestEachSideUsesItsOwnKeyToThePartition(t *testing.T) {
	w := newWorld(t, rxe.Config{PKeys: [][]roce.PKey{{0x0005}, {0xffff, 0x0005, 0x8005}}})
	client, server := w.connect(w.listen(cm.SpaceTCP, qp.RC, 0))
	for e, index := range map[*end]uint16{client: 0, server: 2} {
		attr, _, err := e.QPAttr(qp.Init)
		require.NoError(t, err)
		assert.Equal(t, index, attr.PKeyIndex)
	}

	require.NoError(t, w.Devices()[0].SetPKeys([]roce.PKey{0x8006}))
	stranger := w.dial(cm.SpaceTCP, qp.RC)
	w.sleep(2 * ibcm.GiveUpAfter())
	assert.ErrorContains(t, w.expect(stranger, cma.Unreachable).Failure, "P_Key 0x8006 matches none of those of mlx5_1")
}

func TestFailedDeviceIsRemoved(t *testing.T) {
	w := newWorld(t, rxe.Config{})
	l, wildcard := w.listen(cm.SpaceTCP, qp.RC, 0), w.newID(cm.SpaceTCP, qp.RC)
	require.NoError(t, wildcard.Listen(0))
	client, server := w.connect(l)
	unread := w.newID(cm.SpaceTCP, qp.RC)
	require.NoError(t, unread.ResolveAddr(netip.AddrPort{}, netip.AddrPortFrom(far.Addr(), wildcard.Local().Port()), 0))
	require.NoError(t, unread.ResolveRoute())
	require.NoError(t, unread.Connect(w.params()))
	w.settle()
	w.expect(wildcard, cma.ConnectRequest)

	w.Devices()[1].Fail("a test")
	w.settle()
	w.expect(l, cma.DeviceRemoval)
	w.expect(server, cma.DeviceRemoval)
	require.ErrorIs(t, server.Disconnect(), syscall.ENXIO)
	assert.Empty(t, wildcard.events)
	assert.Empty(t, client.events, "a dead card says nothing")

	require.NoError(t, client.Disconnect())
	w.sleep(2 * ibcm.GiveUpAfter())
	assert.Equal(t, -int32(syscall.ETIMEDOUT), w.expect(client, cma.Disconnected).Status)
	w.requireForgotten()
}

func TestEphemeralPortsRunOutAndComeBack(t *testing.T) {
	w := newWorld(t, rxe.Config{})
	anywhere := netip.AddrPortFrom(near, 0)
	for range 28232 {
		require.NoError(t, w.newID(cm.SpaceTCP, qp.RC).Bind(anywhere))
	}
	last := w.newID(cm.SpaceTCP, qp.RC)
	require.ErrorIs(t, last.Bind(anywhere), syscall.EADDRNOTAVAIL)
	w.ids[7].Close()
	require.NoError(t, last.Bind(anywhere))
	assert.Equal(t, w.ids[7].Local(), last.Local())
}

func request(header cm.IPHeader) *cm.Message {
	return &cm.Message{
		Kind: cm.REQ, TID: 1, LocalID: 1, Service: cm.SpaceTCP.Service(far.Port()), Transport: roce.RC,
		Path: cm.Path{
			Src: roce.GIDFromAddr(near), Dst: roce.GIDFromAddr(far.Addr()), PKey: roce.DefaultPKey, MTU: roce.MTU1024,
		},
		Params: cm.Params{QPN: 0x77, PrivateData: header.Append(nil)},
	}
}

var soundHeader = cm.IPHeader{Src: netip.AddrPortFrom(near, 9), Dst: far.Addr()}

func TestBadRequestNeverReachesTheListener(t *testing.T) {
	foreign := netip.MustParseAddr("198.51.100.1")
	for name, c := range map[string]struct {
		spoil func(*cm.Message)
		want  cm.RejectReason
	}{
		"GID of another port": {func(m *cm.Message) { m.Path.Dst = m.Path.Src }, cm.RejectInvalidGID},
		"address of no port": {
			func(m *cm.Message) { *m = *request(cm.IPHeader{Src: soundHeader.Src, Dst: foreign}) }, cm.RejectInvalidGID,
		},
		"no IP header":  {func(m *cm.Message) { m.PrivateData = nil }, cm.RejectConsumer},
		"no IP service": {func(m *cm.Message) { m.Service |= 1 << 60 }, cm.RejectInvalidServiceID},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rxe.Config{})
			l := w.listen(cm.SpaceTCP, qp.RC, 0)
			var answers []cm.RejectReason
			w.Devices()[0].OnMAD = func(p *roce.Packet) {
				var m cm.Message
				require.NoError(t, m.Decode(p.Payload))
				answers = append(answers, m.Reason)
			}
			m := request(soundHeader)
			c.spoil(m)
			w.inject(m.Append(nil))
			w.sleep(time.Minute)
			assert.Equal(t, []cm.RejectReason{c.want}, answers)
			assert.Empty(t, l.events)
			assert.Len(t, w.explained(), 1)
		})
	}
}

func TestMalformedDatagramIsCounted(t *testing.T) {
	w := newWorld(t, rxe.Config{})
	l := w.listen(cm.SpaceTCP, qp.RC, 0)
	w.inject(request(soundHeader).Append(nil)[:100])
	assert.EqualValues(t, 1, w.Devices()[1].Counters[diag.RcvErrors])
	w.connect(l)
}

// FuzzMAD sends any two datagrams to a port with listeners, which accept
// whatever reaches them, and a connection.
func FuzzMAD(f *testing.F) {
	for kind := cm.REQ; kind <= cm.SIDRRep; kind++ {
		m := request(soundHeader)
		first := m.Append(nil)
		m.Kind = kind
		if kind == cm.SIDRReq {
			m.LocalID, m.Service = 2, cm.SpaceUDP.Service(far.Port())
		}
		f.Add(first, m.Append(nil))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w := newWorld(t, rxe.Config{})
		listeners := []*end{w.listen(cm.SpaceTCP, qp.RC, 0), w.listen(cm.SpaceUDP, qp.UD, 0)}
		w.connect(listeners[0])
		for _, mad := range [][]byte{first, second} {
			w.inject(mad[:min(len(mad), roce.MTU4096.Bytes())])
			for _, l := range listeners {
				for len(l.events) > 0 {
					e := w.claim(l)
					_, _, err := e.QPAttr(qp.RTR)
					require.NoError(t, err)
					require.NoError(t, e.Accept(w.params()))
				}
			}
		}
		w.sleep(time.Second)
		listeners[0].events = nil
		w.connect(listeners[0])
		w.requireForgotten()
	})
}
