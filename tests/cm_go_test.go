package tests

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/tests/internal/harness"
)

// goPinger speaks rping's protocol from Go. The client advertises a buffer for
// the server to read, and then one for it to write the same bytes to; the server
// answers each with a message.
type goPinger struct {
	*rxe.QP
	t            *testing.T
	ctx          context.Context
	sends, recvs *rxe.CQ
	inbox, data  *rxe.MR
}

// advert is rping's message.
type advert struct {
	Addr       uint64
	RKey, Size uint32
}

const pingSize, pings = 9001, 5

// newGoPinger returns a QP on a fabric of its own, at 127.0.0.2 of h.
func newGoPinger(t *testing.T, h *harness.Host) *goPinger {
	var fabric *rxe.Fabric
	require.NoError(t, h.Do(func() (err error) {
		fabric, err = rxe.Open(rxe.Config{UDP: []netip.Addr{netip.MustParseAddr("127.0.0.2")}})
		return err
	}))
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, fabric.Close())
	})
	p, d := &goPinger{t: t, ctx: ctx}, fabric.Device(0)
	pd, err := d.AllocPD()
	require.NoError(t, err)
	for _, cq := range []**rxe.CQ{&p.sends, &p.recvs} {
		*cq, err = d.CreateCQ(8)
		require.NoError(t, err)
	}
	for _, mr := range []**rxe.MR{&p.inbox, &p.data} {
		*mr, err = pd.Register(make([]byte, 2*pingSize), qp.LocalWrite|qp.RemoteAccess)
		require.NoError(t, err)
	}
	p.QP, err = pd.CreateQP(rxe.QPConfig{
		SendCQ: p.sends, RecvCQ: p.recvs, Caps: qp.Caps{SendWRs: 4, RecvWRs: 4, SendSGEs: 1, RecvSGEs: 1, Inline: 16},
	})
	require.NoError(t, err)
	return p
}

func (p *goPinger) receives() []qp.RecvWR { return []qp.RecvWR{{SGEs: []qp.SGE{p.inbox.SGE(0, 16)}}} }

func (p *goPinger) do(wr qp.SendWR) {
	wr.Signaled = true
	require.NoError(p.t, p.PostSend(wr))
	_, err := p.sends.Wait(p.ctx)
	require.NoError(p.t, err)
}

func (p *goPinger) tell(a advert) {
	message, err := binary.Append(nil, binary.BigEndian, a)
	require.NoError(p.t, err)
	p.do(qp.SendWR{Opcode: qp.Send, Inline: message})
}

func (p *goPinger) hear() (a advert) {
	_, err := p.recvs.Wait(p.ctx)
	require.NoError(p.t, err)
	_, err = binary.Decode(p.inbox.Bytes(), binary.BigEndian, &a)
	require.NoError(p.t, err)
	require.NoError(p.t, p.PostRecv(p.receives()...))
	return a
}

func TestCMGoServesRping(t *testing.T) {
	s := harness.NewSession(t, "--udp=127.0.0.3")
	p := newGoPinger(t, s.Host)
	listener, err := rxe.Listen(p.Device(), netip.AddrPortFrom(netip.Addr{}, rpingPort), rxe.ListenConfig{})
	require.NoError(t, err)
	client := s.Start("rping", "-c", "-a", "127.0.0.2", "-v", "-V", "-S", fmt.Sprint(pingSize), "-C", fmt.Sprint(pings))

	request, err := listener.Next(p.ctx)
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.3", request.RemoteAddr().Addr().String())
	conn, err := request.Accept(p.ctx, p.QP, rxe.ConnConfig{Receives: p.receives()})
	require.NoError(t, err)
	for range pings {
		for _, opcode := range []qp.Opcode{qp.Read, qp.Write} {
			a := p.hear()
			p.do(qp.SendWR{
				Opcode: opcode, SGEs: []qp.SGE{p.data.SGE(0, int(a.Size))},
				Remote: qp.Remote{Addr: a.Addr, RKey: a.RKey},
			})
			p.tell(advert{})
		}
	}
	require.NoError(t, conn.Wait(p.ctx))
	assert.Contains(t, client.Succeed(), "rdma-ping-4: ")
}

func TestCMGoCallsRping(t *testing.T) {
	s := harness.NewSession(t, "--udp=127.0.0.3")
	p := newGoPinger(t, s.Host)
	server := s.StartCMServer(rpingPort, "rping", "-s", "-v", "-S", fmt.Sprint(pingSize))

	conn, err := rxe.Dial(p.ctx, p.QP, netip.MustParseAddrPort("127.0.0.3:7174"),
		rxe.ConnConfig{Receives: p.receives()})
	require.NoError(t, err)
	for i := range pings {
		text := fmt.Sprintf("%*d", pingSize-1, i)
		copy(p.data.Bytes(), text)
		for _, offset := range []int{0, pingSize} {
			buffer := p.data.Remote(offset)
			p.tell(advert{buffer.Addr, buffer.RKey, pingSize})
			p.hear()
		}
		assert.Equal(t, text+"\x00", string(p.data.Bytes()[pingSize:]))
	}
	require.NoError(t, conn.Close())
	assert.Contains(t, server.Wait().Stderr, "DISCONNECT EVENT")
}
