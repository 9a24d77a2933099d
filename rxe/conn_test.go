package rxe_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

// exchange is a listener on one device, and a client on another.
type exchange struct {
	*rxe.Listener
	t              *testing.T
	fabric         *rxe.Fabric
	client, server *end
}

type dialed struct {
	conn *rxe.Conn
	err  error
}

func newExchange(t *testing.T, kind qp.Type) *exchange {
	t.Helper()
	f := open(t, rxe.Config{Devices: 2})
	return &exchange{
		Listener: must(rxe.Listen(f.Device(1), netip.AddrPortFrom(f.Device(1).GID().Addr(), 0),
			rxe.ListenConfig{Type: kind})),
		t: t, fabric: f,
		client: newEnd(t, f.Device(0), rxe.QPConfig{Type: kind}),
		server: newEnd(t, f.Device(1), rxe.QPConfig{Type: kind}),
	}
}

func (x *exchange) dial(ctx context.Context, config rxe.ConnConfig) <-chan dialed {
	result := make(chan dialed, 1)
	go func() {
		conn, err := rxe.Dial(ctx, x.client.QP, x.Addr(), config)
		result <- dialed{conn, err}
	}()
	return result
}

func (x *exchange) connect(ofClient, ofServer rxe.ConnConfig) (client, server *rxe.Conn) {
	x.t.Helper()
	ctx := bounded(x.t)
	result := x.dial(ctx, ofClient)
	server = must(must(x.Next(ctx)).Accept(ctx, x.server.QP, ofServer))
	got := <-result
	require.NoError(x.t, got.err)
	return got.conn, server
}

func padded(text string, n int) []byte { return append([]byte(text), make([]byte, n-len(text))...) }

func TestDialAndAcceptAgree(t *testing.T) {
	x := newExchange(t, qp.RC)
	from := netip.AddrPortFrom(x.client.Device().GID().Addr(), 4000)
	client, server := x.connect(
		rxe.ConnConfig{PrivateData: []byte("ask"), Local: from, TrafficClass: 0x68, Timeout: 15},
		rxe.ConnConfig{PrivateData: []byte("answer"), Receives: []qp.RecvWR{{SGEs: x.server.sges(0, 8)}}})

	assert.Equal(t, padded("ask", 56), server.PrivateData())
	assert.Equal(t, padded("answer", 196), client.PrivateData())
	assert.Equal(t, []netip.AddrPort{from, x.Addr()}, []netip.AddrPort{client.LocalAddr(), client.RemoteAddr()})
	assert.Equal(t, []netip.AddrPort{from, x.Addr()}, []netip.AddrPort{server.RemoteAddr(), server.LocalAddr()})
	for _, e := range []*end{x.client, x.server} {
		attr := e.Query()
		assert.Equal(t, qp.RTS, attr.State)
		assert.EqualValues(t, 0x68, attr.Address.TrafficClass)
		assert.EqualValues(t, 15, attr.Timeout)
	}

	x.client.send(qp.SendWR{Opcode: qp.Send, Inline: []byte("there")})
	x.client.expect(cq.Success)
	x.server.expect(cq.Success)
	for _, ends := range [][2]*end{{x.client, x.server}, {x.server, x.client}} {
		ends[0].send(qp.SendWR{Opcode: qp.Read, SGEs: ends[0].sges(0, 5), Remote: ends[1].mr.Remote(0)})
		ends[0].expect(cq.Success)
		assert.Equal(t, "there", string(ends[0].mr.Bytes()[:5]))
	}
}

func TestClosingEitherEndFlushesBoth(t *testing.T) {
	for _, kind := range []qp.Type{qp.RC, qp.UC} {
		for closer := range 2 {
			x := newExchange(t, kind)
			client, server := x.connect(rxe.ConnConfig{}, rxe.ConnConfig{})
			require.NoError(t, x.Close(), "connections outlive their listener")
			x.client.recv(8)
			x.server.recv(8)
			require.NoError(t, []*rxe.Conn{client, server}[closer].Close())
			require.NoError(t, client.Wait(bounded(t)))
			require.NoError(t, server.Wait(bounded(t)))
			x.client.expect(cq.Flushed)
			x.server.expect(cq.Flushed)
		}
	}
}

func TestRejectedQPDialsAgain(t *testing.T) {
	x := newExchange(t, qp.RC)
	result := x.dial(bounded(t), rxe.ConnConfig{})
	request := must(x.Next(bounded(t)))
	require.NoError(t, request.Reject([]byte("busy")))
	require.ErrorIs(t, request.Reject(nil), rxe.Reason("cm_request_answered"))

	err := (<-result).err
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	rejected, ok := errors.AsType[*rxe.RejectError](err)
	require.True(t, ok)
	assert.Equal(t, cm.RejectConsumer, rejected.Reason)
	assert.Equal(t, padded("busy", 148), rejected.PrivateData)
	x.connect(rxe.ConnConfig{}, rxe.ConnConfig{})
}

func TestCancelledDialWithdrawsItsRequest(t *testing.T) {
	x := newExchange(t, qp.RC)
	ctx, cancel := context.WithCancel(t.Context())
	result := x.dial(ctx, rxe.ConnConfig{})
	request := must(x.Next(bounded(t)))
	cancel()
	require.ErrorIs(t, (<-result).err, context.Canceled)

	_, err := request.Accept(bounded(t), x.server.QP, rxe.ConnConfig{})
	require.Error(t, err)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, qp.Reset, x.server.Query().State)
	x.connect(rxe.ConnConfig{}, rxe.ConnConfig{})
}

func TestUnfitQPsAreRefused(t *testing.T) {
	x := newExchange(t, qp.RC)
	result := x.dial(bounded(t), rxe.ConnConfig{})
	_, err := must(x.Next(bounded(t))).Accept(bounded(t), x.client.QP, rxe.ConnConfig{})
	require.ErrorIs(t, err, rxe.Reason("cm_qp_unfit"), "of another device")
	require.ErrorIs(t, (<-result).err, syscall.ECONNREFUSED)

	x.connect(rxe.ConnConfig{}, rxe.ConnConfig{})
	require.ErrorIs(t, (<-x.dial(bounded(t), rxe.ConnConfig{})).err, rxe.Reason("cm_qp_unfit"), "connected already")
	assert.Equal(t, qp.RTS, x.client.Query().State)
}

func TestDialSaysWhyNot(t *testing.T) {
	f := virtual(t, 2)
	must(rxe.Listen(f.Device(1), netip.AddrPortFrom(netip.Addr{}, 7), rxe.ListenConfig{}))
	e := newEnd(t, f.Device(0), rxe.QPConfig{})
	for _, c := range []struct {
		to     string
		config rxe.ConnConfig
		want   rxe.Reason
	}{
		{"127.0.0.1:7", rxe.ConnConfig{}, "cm_no_listener"}, // that listener is of the other device
		{"198.51.100.1:7", rxe.ConnConfig{}, "cm_no_link"},
		{"233.252.0.1:7", rxe.ConnConfig{}, "cm_bad_argument"},
		{"127.0.1.1:7", rxe.ConnConfig{PrivateData: bytes.Repeat([]byte{1}, 57)}, "cm_private_data_too_long"},
		{"127.0.1.1:7", rxe.ConnConfig{Local: netip.MustParseAddrPort("127.0.1.1:9")}, "cm_address_not_local"},
		{"", rxe.ConnConfig{}, "cm_bad_address"},
	} {
		addr, _ := netip.ParseAddrPort(c.to)
		_, err := rxe.Dial(bounded(t), e.QP, addr, c.config)
		assert.ErrorIs(t, err, c.want, c.to)
	}
}

func TestListenerHoldsItsPortOnItsDevice(t *testing.T) {
	f := virtual(t, 2)
	everywhere := netip.AddrPortFrom(netip.Addr{}, 7)
	first := must(rxe.Listen(f.Device(0), everywhere, rxe.ListenConfig{}))
	must(rxe.Listen(f.Device(1), everywhere, rxe.ListenConfig{}))
	_, err := rxe.Listen(f.Device(0), netip.MustParseAddrPort("127.0.0.1:7"), rxe.ListenConfig{})
	require.ErrorIs(t, err, syscall.EADDRINUSE)

	require.NoError(t, first.Close())
	_, err = first.Next(bounded(t))
	require.ErrorIs(t, err, net.ErrClosed)
	must(rxe.Listen(f.Device(0), everywhere, rxe.ListenConfig{}))
}

func TestDatagramServiceIsFound(t *testing.T) {
	x := newExchange(t, qp.UD)
	for range 2 { // the same two QPs each time
		client, _ := x.connect(rxe.ConnConfig{}, rxe.ConnConfig{PrivateData: []byte("here")})
		require.NoError(t, client.Close())
		assert.Equal(t, padded("here", 136), client.PrivateData())

		x.server.recv(64)
		x.client.send(qp.SendWR{Opcode: qp.Send, Inline: []byte("hi"), To: client.Destination()})
		x.client.expect(cq.Success)
		assert.EqualValues(t, cq.GRHSize+2, x.server.expect(cq.Success).Len)
	}
}

func TestClosingTheFabricEndsEveryWait(t *testing.T) {
	x := newExchange(t, qp.RC)
	client, _ := x.connect(rxe.ConnConfig{}, rxe.ConnConfig{})
	x.client = newEnd(t, x.fabric.Device(0), rxe.QPConfig{})
	result := x.dial(bounded(t), rxe.ConnConfig{})
	must(x.Next(bounded(t)))

	require.NoError(t, x.fabric.Close())
	_, err := x.Next(bounded(t))
	for _, err := range []error{err, client.Wait(bounded(t)), (<-result).err} {
		assert.ErrorIs(t, err, rxe.Reason("cm_device_removed"))
	}
}

func TestManyDialersShareASmallBacklog(t *testing.T) {
	const count = 24
	f := open(t, rxe.Config{})
	d, ctx := f.Device(0), bounded(t)
	l := must(rxe.Listen(d, netip.MustParseAddrPort("127.0.0.1:0"), rxe.ListenConfig{Backlog: 16}))
	var all sync.WaitGroup
	for i := range byte(count) {
		client, server := newEnd(t, d, rxe.QPConfig{}), newEnd(t, d, rxe.QPConfig{})
		all.Go(func() {
			conn := must(rxe.Dial(ctx, client.QP, l.Addr(), rxe.ConnConfig{PrivateData: []byte{i}}))
			assert.Equal(t, i, conn.PrivateData()[0])
			assert.NoError(t, conn.Close())
		})
		all.Go(func() {
			request := must(l.Next(ctx))
			assert.NoError(t,
				must(request.Accept(ctx, server.QP, rxe.ConnConfig{PrivateData: request.PrivateData()})).Wait(ctx))
		})
	}
	all.Wait()
}
