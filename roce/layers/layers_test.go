package layers_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
	rocelayers "github.com/rxed/rxed/roce/layers"
)

func captured(t testing.TB, pattern string) (pkts []gopacket.Packet) {
	paths, err := filepath.Glob("../testdata/" + pattern + ".pcap")
	require.NoError(t, err)
	for _, path := range paths {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		r, err := pcapgo.NewReader(bytes.NewReader(file))
		require.NoError(t, err)
		for p := range gopacket.NewPacketSource(r, r.LinkType()).Packets() {
			pkts = append(pkts, p)
		}
	}
	require.NotEmpty(t, pkts)
	return pkts
}

func TestCapturedPacketsDecodeAndSerializeBack(t *testing.T) {
	for _, p := range captured(t, "*") {
		require.Nil(t, p.ErrorLayer())
		assert.True(t, rocelayers.Verify(p))
		l, udp := p.Layer(rocelayers.LayerTypeRoCE).(*rocelayers.RoCE), p.TransportLayer().(*layers.UDP)
		assert.Equal(t, l.AppendHeaders(nil, len(l.Payload)), l.LayerContents())
		if len(l.Payload) > 0 {
			assert.Equal(t, l.Payload, p.ApplicationLayer().Payload())
		}

		l.ICRC = 0
		l.SetLayersForICRC(p.NetworkLayer().(gopacket.SerializableLayer), udp)
		b := gopacket.NewSerializeBuffer()
		require.NoError(t, gopacket.SerializeLayers(b, gopacket.SerializeOptions{ComputeChecksums: true}, l,
			gopacket.Payload(l.Payload)))
		assert.Equal(t, udp.Payload, b.Bytes())

		udp.Payload[len(udp.Payload)-1]++
		assert.False(t, rocelayers.Verify(p))
	}
}

func TestSerializeRefusals(t *testing.T) {
	serialize := func(l *rocelayers.RoCE) error {
		return gopacket.SerializeLayers(gopacket.NewSerializeBuffer(),
			gopacket.SerializeOptions{ComputeChecksums: true}, l)
	}
	var l rocelayers.RoCE
	assert.ErrorContains(t, serialize(&l), "SetLayersForICRC")
	l.SetLayersForICRC(&gopacket.Payload{}, &layers.UDP{})
	assert.ErrorIs(t, serialize(&l), roce.ErrNotRoCE)
	l.Opcode = 0x15
	assert.ErrorIs(t, serialize(&l), roce.ErrOpcode)
}

func FuzzDecodeFromBytes(f *testing.F) {
	for _, p := range captured(f, "write-imm") {
		f.Add(p.TransportLayer().LayerPayload())
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var l rocelayers.RoCE
		if l.DecodeFromBytes(b, gopacket.NilDecodeFeedback) == nil {
			assert.Equal(t, b[:len(l.LayerContents())+len(l.Payload)],
				append(bytes.Clone(l.LayerContents()), l.Payload...))
		}
	})
}

func Example() {
	ip := &layers.IPv4{
		Version: 4, TTL: 64, Flags: layers.IPv4DontFragment, Protocol: layers.IPProtocolUDP,
		SrcIP: net.IP{192, 0, 2, 1}, DstIP: net.IP{192, 0, 2, 2},
	}
	udp := &layers.UDP{SrcPort: 0xc000, DstPort: roce.Port}
	_ = udp.SetNetworkLayerForChecksum(ip)
	write := new(rocelayers.RoCE)
	write.BTH = roce.BTH{Opcode: roce.RC.Opcode(roce.WriteOnly), PKey: roce.DefaultPKey, DestQP: 0x11, PSN: 7}
	write.RETH = roce.RETH{Addr: 0x1000, RKey: 0x2a, Len: 5}
	write.SetLayersForICRC(ip, udp)

	b := gopacket.NewSerializeBuffer()
	opts := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(b, opts, ip, udp, write, gopacket.Payload("hello")); err != nil {
		panic(err)
	}

	p := gopacket.NewPacket(b.Bytes(), layers.LayerTypeIPv4, gopacket.Default)
	got := p.Layer(rocelayers.LayerTypeRoCE).(*rocelayers.RoCE)
	fmt.Printf("%v %q, ICRC good: %v\n", got.Opcode, got.Payload, rocelayers.Verify(p))
	// Output: RC_WRITE_ONLY "hello", ICRC good: true
}
