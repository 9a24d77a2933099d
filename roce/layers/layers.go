// Package layers teaches gopacket RoCEv2. Once it is imported, UDP port 4791
// decodes as a RoCE layer, and what follows that layer is the packet's data
// without its padding and its invariant CRC (ICRC). Package roce describes the format.
package layers

import (
	"encoding/binary"
	"errors"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rxed/rxed/roce"
)

// LayerTypeRoCE is the type of a RoCE layer.
var LayerTypeRoCE = gopacket.RegisterLayerType(roce.Port, gopacket.LayerTypeMetadata{
	Name: "RoCE", Decoder: gopacket.DecodeFunc(decode),
})

func init() { layers.RegisterUDPPortLayerType(roce.Port, LayerTypeRoCE) }

// RoCE is the BTH, the extended headers that its opcode calls for, and the
// ICRC. It can be decoded by NewPacket or a DecodingLayerParser, and serialized.
type RoCE struct {
	roce.Transport
	ICRC uint32

	contents []byte
	ip       gopacket.SerializableLayer
	udp      *layers.UDP
}

func decode(data []byte, p gopacket.PacketBuilder) error {
	l := new(RoCE)
	if err := l.DecodeFromBytes(data, p); err != nil {
		return err
	}
	p.AddLayer(l)
	return p.NextDecoder(l.NextLayerType())
}

// LayerType returns LayerTypeRoCE.
func (*RoCE) LayerType() gopacket.LayerType { return LayerTypeRoCE }

// CanDecode returns LayerTypeRoCE.
func (*RoCE) CanDecode() gopacket.LayerClass { return LayerTypeRoCE }

// NextLayerType returns gopacket.LayerTypePayload.
func (*RoCE) NextLayerType() gopacket.LayerType { return gopacket.LayerTypePayload }

// LayerContents returns the bytes of the headers.
func (l *RoCE) LayerContents() []byte { return l.contents }

// LayerPayload returns Payload.
func (l *RoCE) LayerPayload() []byte { return l.Payload }

// DecodeFromBytes reads a UDP payload. It does not check the ICRC: see Verify.
func (l *RoCE) DecodeFromBytes(data []byte, df gopacket.DecodeFeedback) error {
	if err := l.Decode(data); err != nil {
		if errors.Is(err, roce.ErrLength) {
			df.SetTruncated()
		}
		return err
	}
	rest, _, _ := new(roce.Transport).DecodeHeaders(data)
	l.contents = data[:len(data)-len(rest)]
	l.ICRC = binary.LittleEndian.Uint32(data[len(data)-roce.ICRCLen:])
	return nil
}

// SetLayersForICRC names the IP and UDP layers that will be serialized in
// front of l. The ICRC covers them, so ComputeChecksums needs them.
func (l *RoCE) SetLayersForICRC(ip gopacket.SerializableLayer, udp *layers.UDP) {
	l.ip, l.udp = ip, udp
}

// SerializeTo wraps the data in b, which the layers after l put there, in the
// headers, the padding and the ICRC. It does not use Payload.
func (l *RoCE) SerializeTo(b gopacket.SerializeBuffer, opts gopacket.SerializeOptions) error {
	if !l.Opcode.Valid() {
		return roce.ErrOpcode
	}
	n := len(b.Bytes())
	headers := l.AppendHeaders(nil, n)
	front, err := b.PrependBytes(len(headers))
	if err != nil {
		return err
	}
	copy(front, headers)
	back, err := b.AppendBytes(-n&3 + roce.ICRCLen)
	if err != nil {
		return err
	}
	clear(back)
	if opts.ComputeChecksums {
		l.ICRC, err = l.computeICRC(b.Bytes(), opts)
		if err != nil {
			return err
		}
	}
	binary.LittleEndian.PutUint32(back[len(back)-roce.ICRCLen:], l.ICRC)
	return nil
}

func (l *RoCE) computeICRC(transport []byte, opts gopacket.SerializeOptions) (uint32, error) {
	if l.ip == nil || l.udp == nil {
		return 0, errors.New("roce: call SetLayersForICRC before serializing with ComputeChecksums")
	}
	packet := gopacket.NewSerializeBuffer()
	opts.ComputeChecksums = false // the ICRC leaves them out
	if err := gopacket.SerializeLayers(packet, opts, l.ip, l.udp, gopacket.Payload(transport)); err != nil {
		return 0, err
	}
	if errors.Is(new(roce.Packet).Decode(packet.Bytes()), roce.ErrNotRoCE) {
		return 0, roce.ErrNotRoCE
	}
	return roce.ICRC(packet.Bytes()), nil
}

// Verify reports whether a decoded packet is RoCEv2 and ends with its ICRC. In
// a tunnel it judges the innermost IP packet.
func Verify(p gopacket.Packet) bool {
	var ip []byte
	for _, l := range p.Layers() {
		switch l.LayerType() {
		case layers.LayerTypeIPv4, layers.LayerTypeIPv6:
			ip = append(append(ip[:0], l.LayerContents()...), l.LayerPayload()...)
		case LayerTypeRoCE:
			return roce.Verify(ip)
		}
	}
	return false
}
