package tests

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tests/internal/harness"
)

// A packetSender sends hand-made datagrams to a device, inside a Host's namespace.
type packetSender struct {
	t        *testing.T
	conn     *net.UDPConn
	from, to netip.AddrPort
}

func newPacketSender(t *testing.T, h *harness.Host, from, to string) *packetSender {
	s := &packetSender{t: t, to: netip.AddrPortFrom(netip.MustParseAddr(to), roce.Port)}
	require.NoError(t, h.Do(func() (err error) {
		s.conn, err = net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(from)})
		return err
	}))
	t.Cleanup(func() { s.conn.Close() })
	s.from = s.conn.LocalAddr().(*net.UDPAddr).AddrPort()

	raw, err := s.conn.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) { // so that the IPv4 ID is 0
		require.NoError(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO))
	}))
	return s
}

// packet returns a sound SEND for a QP that does not exist.
func (s *packetSender) packet() roce.Packet {
	var p roce.Packet
	p.Route = roce.Route{
		Src: roce.GIDFromAddr(s.from.Addr()), Dst: roce.GIDFromAddr(s.to.Addr()), SrcPort: s.from.Port(),
	}
	p.BTH = roce.BTH{Opcode: roce.RC.Opcode(roce.SendOnly), PKey: roce.DefaultPKey, DestQP: 0xabcdef}
	p.Payload = []byte("eight ch")
	return p
}

func udpPayload(p roce.Packet) []byte { return p.Append(nil)[p.Len():] }

func (s *packetSender) send(payload []byte) {
	_, err := s.conn.WriteToUDPAddrPort(payload, s.to)
	require.NoError(s.t, err)
}

// sealed gives any bytes the ICRC that they need, in place of their last four.
func (s *packetSender) sealed(payload []byte) []byte {
	route := s.packet().Route
	ip := append(route.Append(nil, len(payload)), payload...)
	roce.Seal(ip)
	return ip[route.Len():]
}

func TestMalformedPacketsAreCountedAndHarmless(t *testing.T) {
	h := harness.NewHost(t)
	s := h.Session("--udp=127.0.0.2")
	sender := newPacketSender(t, h, "127.0.0.9", "127.0.0.2")
	good := func() []byte { return udpPayload(sender.packet()) }
	changed := func(at int, to byte) []byte {
		b := good()
		b[at] = to
		return b
	}
	const opcode, version, payload = 0, 1, 12 // offsets
	bad := [][]byte{
		{},
		good()[:payload-1],
		changed(payload, 'E'),
		sender.sealed(changed(opcode, 0x1f)),
		sender.sealed(changed(opcode, byte(roce.RC.Opcode(roce.CompareSwap)))),
		sender.sealed(changed(version, 1)),
		sender.sealed(append(good(), 0)),
		make([]byte, 60_000),
	}
	for _, b := range bad {
		sender.send(b)
	}
	sender.send(good())
	require.EqualValues(t, 1, s.UntilCounter("mlx5_0", "counters/port_rcv_packets", 1))
	assert.EqualValues(t, len(bad), s.UntilCounter("mlx5_0", "counters/port_rcv_errors", uint64(len(bad))))
	harness.Pingpong(s.Side(3), s.Side(3), 10, "ibv_rc_pingpong", "-c")
}

// Every opcode, with random headers under a good ICRC, goes to QP1 and to a live connection.
func TestAStrangersPacketsLeaveAConnectionAlone(t *testing.T) {
	h := harness.NewHost(t)
	s := h.Session("--udp=127.0.0.2")
	s.ExpectComplaints()
	pair := s.Start(harness.Compile(t, "testdata/bystander.c"), "survives")
	pair.UntilOutput("connected")
	var status struct {
		Devices []struct{ QPs []struct{ QPN roce.QPN } }
	}
	s.Status(&status)
	require.Len(t, status.Devices[0].QPs, 2)

	sender, random := newPacketSender(t, h, "127.0.0.9", "127.0.0.2"), rand.NewChaCha8([32]byte{})
	sent := uint64(0)
	for _, qpn := range []roce.QPN{roce.GSIQPN, status.Devices[0].QPs[0].QPN, status.Devices[0].QPs[1].QPN} {
		for opcode := range 256 {
			p := sender.packet()
			p.Opcode, p.DestQP, p.PSN = roce.Opcode(opcode), qpn, 0xfffffd
			if !p.Opcode.Valid() {
				continue
			}
			p.Payload = make([]byte, 256)
			b := udpPayload(p)
			const bthLen = 12
			_, _ = random.Read(b[bthLen:])
			sender.send(sender.sealed(b))
			sent++
		}
		s.UntilCounter("mlx5_0", "counters/port_rcv_packets", sent)
	}
	pair.Signal(unix.SIGUSR1)
	pair.Succeed()
}
