package pci

import (
	"bytes"
	"net"
	"net/netip"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/mlx5"
)

var macA, macB = net.HardwareAddr{2, 0, 0, 0, 0, 1}, net.HardwareAddr{2, 0, 0, 0, 0, 2}

// An iface is an SQ and an RQ.
type iface struct {
	sq, rq, sent, received *queue
	table                  uint32
}

func (q *queue) describeWQ(wq []byte, logStride uint64) {
	f := ifc.WQ
	fill(wq, []setting{
		{f.WQType, uint64(ifc.WQCyclic)}, {f.PD, uint64(q.pd)}, {f.DBRAddr, q.record},
		{f.LogWQSz, 6}, {f.LogWQStride, logStride},
	})
}

// newInterface steers all frames to the RQ, but for those of one EtherType, which it drops.
func (d *monitor) newInterface(dropped layers.EthernetType) *iface {
	n := &iface{sq: d.newQueue(1), rq: d.newQueue(1), sent: d.newCQ(), received: d.newCQ()}
	domain := uint64(d.create(ifc.OpAllocTransportDomain, nil))
	in := make([]byte, ifc.CreateTISIn.Size)
	ifc.CreateTISIn.TransportDomain.Set(in, domain)
	tis := uint64(d.create(ifc.OpCreateTIS, in))

	in = mailbox(ifc.CreateSQIn.Size, n.sq.ring)
	sqc := ifc.CreateSQIn.SQC.Bytes(in)
	fill(sqc, []setting{{ifc.SQC.CQN, uint64(n.sent.number)}, {ifc.SQC.TISLstSz, 1}, {ifc.SQC.TISNum0, tis}})
	n.sq.describeWQ(ifc.SQC.WQ.Bytes(sqc), 6)
	n.sq.number = d.create(ifc.OpCreateSQ, in)

	in = mailbox(ifc.CreateRQIn.Size, n.rq.ring)
	rqc := ifc.CreateRQIn.RQC.Bytes(in)
	ifc.RQC.CQN.Set(rqc, uint64(n.received.number))
	n.rq.describeWQ(ifc.RQC.WQ.Bytes(rqc), 4)
	n.rq.number = d.create(ifc.OpCreateRQ, in)

	for op, number := range map[ifc.Opcode]uint32{ifc.OpModifySQ: n.sq.number, ifc.OpModifyRQ: n.rq.number} {
		in = naming(number, ifc.ModifySQIn.Size)
		ifc.SQC.State.Set(ifc.ModifySQIn.SQC.Bytes(in), uint64(ifc.QueueReady))
		d.command(op, in)
	}

	in = make([]byte, ifc.CreateTIRIn.Size)
	fill(ifc.CreateTIRIn.TIRC.Bytes(in), []setting{
		{ifc.TIRC.TransportDomain, domain}, {ifc.TIRC.InlineRQN, uint64(n.rq.number)},
	})
	tir := d.create(ifc.OpCreateTIR, in)
	n.table = d.create(ifc.OpCreateFlowTable, make([]byte, ifc.CreateFlowTableIn.Size))
	d.command(ifc.OpSetFlowTableRoot, n.onTable(ifc.FlowTableIn.Size))
	n.addFlow(9, 0, ifc.FlowToTIR, tir)
	if dropped != 0 {
		n.addFlow(5, dropped, 0)
	}
	return n
}

func (n *iface) onTable(size int) []byte {
	in := make([]byte, size)
	ifc.FlowTableIn.TableID.Set(in, uint64(n.table))
	return in
}

// addFlow adds an entry for one EtherType or, with 0, for all.
func (n *iface) addFlow(index uint64, etherType layers.EthernetType, kind uint64, destinations ...uint32) {
	in, f := n.onTable(ifc.CreateFlowGroupIn.Size), ifc.FlowContext
	if etherType != 0 {
		ifc.FlowHeaders.EtherType.Set(ifc.CreateFlowGroupIn.MatchCriteria.Bytes(in), 0xffff)
	}
	group := n.sq.create(ifc.OpCreateFlowGroup, in)
	in = n.onTable(ifc.SetFTEIn.Size + len(destinations)*ifc.FlowDestination.Size)
	ifc.SetFTEIn.FlowIndex.Set(in, index)
	context := ifc.SetFTEIn.Context.Bytes(in)
	fill(context, []setting{
		{f.GroupID, uint64(group)}, {f.Action, ifc.FlowForward}, {f.DestinationListSize, uint64(len(destinations))},
	})
	ifc.FlowHeaders.EtherType.Set(f.MatchValue.Bytes(context), uint64(etherType))
	for i, id := range destinations {
		fill(f.Destinations.At(i).Bytes(context), []setting{
			{ifc.FlowDestination.Type, kind}, {ifc.FlowDestination.ID, uint64(id)},
		})
	}
	n.sq.command(ifc.OpSetFlowTableEntry, in)
}

func (n *iface) send(frame []byte, mss uint16) {
	w := send(n.sq.buffer(frame))
	w.Ethernet = mlx5.EthernetSegment{IPChecksum: true, L4Checksum: true, MSS: mss}
	if mss > 0 {
		w.Opcode = mlx5.OpLSO
	}
	n.sq.postSend(w, mlx5.Ethernet)
}

// during returns the frames that arrive, and their CQEs.
func (n *iface) during(do func()) (frames [][]byte, cqes []mlx5.CQE) {
	var buffers [][]byte
	for range 8 {
		buffers = append(buffers, n.rq.postRecv(page))
	}
	do()
	cqes = n.received.poll()
	for i, e := range cqes {
		frames = append(frames, buffers[i][:e.Len])
	}
	return frames, cqes
}

type ipLayer interface {
	gopacket.NetworkLayer
	gopacket.SerializableLayer
}

func build(t testing.TB, checksums bool, parts ...gopacket.SerializableLayer) []byte {
	b, options := gopacket.NewSerializeBuffer(), gopacket.SerializeOptions{FixLengths: true,
		ComputeChecksums: checksums}
	require.NoError(t, gopacket.SerializeLayers(b, options, parts...))
	return b.Bytes()
}

func ipOf(version int, protocol layers.IPProtocol, id uint16) (*layers.Ethernet, ipLayer) {
	link := &layers.Ethernet{SrcMAC: macA, DstMAC: macB, EthernetType: layers.EthernetTypeIPv4}
	if version == 4 {
		return link, &layers.IPv4{Version: 4, Id: id, Protocol: protocol, SrcIP: gidA[12:], DstIP: gidB[12:]}
	}
	link.EthernetType = layers.EthernetTypeIPv6
	return link, &layers.IPv6{
		Version: 6, NextHeader: protocol, HopLimit: 255, SrcIP: net.ParseIP("fd00::1"), DstIP: net.ParseIP("fd00::2"),
	}
}

// gopacket is the judge of lengths and checksums.
func TestSegmentationAndChecksums(t *testing.T) {
	const mss = 1000
	data := bytes.Repeat([]byte("\xff\xfeodd"), 501)
	for _, version := range []int{4, 6} {
		segment := func(nth int, payload []byte, last, checksums bool) []byte {
			link, ip := ipOf(version, layers.IPProtocolTCP, uint16(0xffff+nth))
			tcp := &layers.TCP{SrcPort: 1, DstPort: 2, Seq: uint32(nth*mss) - 1500, CWR: nth == 0, PSH: last, FIN: last}
			require.NoError(t, tcp.SetNetworkLayerForChecksum(ip))
			return build(t, checksums, link, ip, tcp, gopacket.Payload(payload))
		}
		m := newMachine(t)
		from, to := m.boot(0).newInterface(0), m.boot(1).newInterface(0)
		frames, cqes := to.during(func() { from.send(segment(0, data, true, false), mss) })
		assert.Equal(t, [][]byte{
			segment(0, data[:mss], false, true), segment(1, data[mss:2*mss], false, true),
			segment(2, data[2*mss:], true, true),
		}, frames)
		for _, e := range cqes {
			const good = mlx5.FrameL3OK | mlx5.FrameL4OK
			assert.Equal(t, good, e.Frame.Flags&good)
		}
		assert.Len(t, from.sent.poll(), 1)
	}
}

func TestAShortFrameIsPaddedAndLosesItsTag(t *testing.T) {
	m := newMachine(t)
	from, to := m.boot(0).newInterface(0), m.boot(1).newInterface(0)
	link, ip := ipOf(4, layers.IPProtocolUDP, 0)
	udp := &layers.UDP{SrcPort: 1, DstPort: 2}
	require.NoError(t, udp.SetNetworkLayerForChecksum(ip))
	tagged := &layers.Ethernet{SrcMAC: macA, DstMAC: macB, EthernetType: layers.EthernetTypeDot1Q}
	frame := build(t, false, tagged, &layers.Dot1Q{VLANIdentifier: 7, Type: link.EthernetType}, ip, udp)
	frames, cqes := to.during(func() { from.send(frame[:46], 0) })
	require.Equal(t, [][]byte{build(t, true, link, ip, udp)[:56]}, frames)
	assert.EqualValues(t, 7, cqes[0].Frame.VLAN)
}

func TestSteering(t *testing.T) {
	m := newMachine(t)
	var outside [][]byte
	m.frames.Uplink = func(frame []byte) { outside = append(outside, bytes.Clone(frame)) }
	from, to := m.boot(0).newInterface(0), m.boot(1).newInterface(0x9001)
	to.addFlow(1, 0x9002, ifc.FlowToTable, to.table, to.table) // a loop that forks
	frame := func(dst net.HardwareAddr, kind layers.EthernetType) []byte {
		return build(t, true, &layers.Ethernet{SrcMAC: macA, DstMAC: dst, EthernetType: kind})
	}
	broadcast, unicast := frame(layers.EthernetBroadcast, 0x9000), frame(macB, 0x9000)
	var frames [][]byte
	own, _ := from.during(func() {
		frames, _ = to.during(func() {
			for _, f := range [][]byte{frame(macB, 0x9001), frame(macB, 0x9002), broadcast, unicast} {
				from.send(f, 0)
			}
		})
	})
	assert.Equal(t, [][]byte{broadcast, unicast}, frames)
	assert.Equal(t, [][]byte{broadcast}, outside)
	assert.Empty(t, own)
}

// A few WQEs can ask for a great many frames. The fabric's other work must not wait for them all.
func TestAnSQTakesTurns(t *testing.T) {
	m := newMachine(t)
	n := m.boot(0).newInterface(0)
	link, ip := ipOf(4, layers.IPProtocolTCP, 0)
	n.sq.command(ifc.OpModifySQ, naming(n.sq.number, ifc.ModifySQIn.Size)) // reset, so that they wait
	for range 3 {
		n.send(build(t, false, link, ip, &layers.TCP{}, make(gopacket.Payload, 1000)), 1)
	}
	in := naming(n.sq.number, ifc.ModifySQIn.Size)
	ifc.SQC.State.Set(ifc.ModifySQIn.SQC.Bytes(in), uint64(ifc.QueueReady))
	n.sq.command(ifc.OpModifySQ, in)
	assert.Len(t, n.sent.poll(), 1)
	m.settle()
	assert.Len(t, n.sent.poll(), 2)
}

func TestABadWQEStopsItsSQ(t *testing.T) {
	m := newMachine(t)
	n := m.boot(0).newInterface(0)
	n.sq.postSend(send([]mlx5.Data{{Len: 60, LKey: 0x1234}}), mlx5.Ethernet)
	n.send(make([]byte, 60), 0)
	cqes := n.sent.poll()
	require.Len(t, cqes, 2)
	assert.Equal(t, mlx5.SyndromeLocalProtection, cqes[0].Syndrome)
	assert.Equal(t, mlx5.SyndromeFlushed, cqes[1].Syndrome)
	assert.Equal(t, []string{"key_unknown"}, m.reasons())
}

func TestTheSwitchAnswersForTheHostsCards(t *testing.T) {
	m := newMachine(t)
	card := net.HardwareAddr{2, 0, 0, 0, 0, 9}
	m.frames.Neighbour = func(a netip.Addr) (ethernet.MAC, bool) { return ethernet.MAC(card), a.As16()[15] == 2 }
	n := m.boot(0).newInterface(0)
	link := func(from, to net.HardwareAddr, kind layers.EthernetType) *layers.Ethernet {
		return &layers.Ethernet{SrcMAC: from, DstMAC: to, EthernetType: kind}
	}
	arp := func(operation uint16, from, to net.HardwareAddr, sender, target []byte) []byte {
		return build(t, true, link(from, to, layers.EthernetTypeARP), &layers.ARP{
			AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: operation,
			SourceHwAddress: from, SourceProtAddress: sender, DstHwAddress: to, DstProtAddress: target,
		})
	}
	nd := func(kind uint8, from, to net.HardwareAddr, src, dst net.IP, body gopacket.SerializableLayer) []byte {
		ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolICMPv6, HopLimit: 255, SrcIP: src, DstIP: dst}
		icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(kind, 0)}
		require.NoError(t, icmp.SetNetworkLayerForChecksum(ip))
		return build(t, true, link(from, to, layers.EthernetTypeIPv6), ip, icmp, body)
	}
	guest, host, all := net.ParseIP("fd00::1"), net.ParseIP("fd00::2"), layers.EthernetBroadcast
	frames, _ := n.during(func() {
		n.send(arp(layers.ARPRequest, macA, all, gidA[12:], []byte{192, 0, 2, 3}), 0)
		n.send(arp(layers.ARPRequest, macA, all, gidA[12:], gidB[12:]), 0)
		n.send(nd(135, macA, all, guest, host, &layers.ICMPv6NeighborSolicitation{TargetAddress: host}), 0)
	})
	assert.Equal(t, [][]byte{
		arp(layers.ARPReply, card, macA, gidB[12:], gidA[12:]),
		nd(136, card, macA, host, guest, &layers.ICMPv6NeighborAdvertisement{
			Flags: 0x60, TargetAddress: host,
			Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: card}},
		}),
	}, frames)
}
