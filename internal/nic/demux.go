package nic

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/roce"
)

var (
	errMalformed = &diag.Reason{Name: "malformed_packet", Routine: true}
	errICRC      = &diag.Reason{Name: "bad_icrc", Routine: true}
	errNoTaker   = &diag.Reason{Name: "packet_for_no_qp", Routine: true}
)

// receive takes one batch from the link. Its bytes last only until the next, so
// it ends with a commit.
func (f *Fabric) receive() bool {
	f.arrived = f.link.Recv(f.arrived[:0])
	var dst roce.GID
	var owner *Device // of dst: packets come in runs
	p := &f.packet
	for _, raw := range f.arrived {
		p.Dst = roce.GID{}
		err := p.Decode(raw)
		if p.Dst != dst {
			dst, owner = p.Dst, f.Owner(p.Dst)
		}
		f.demultiplex(owner, p, raw, err)
	}
	f.Commit()
	return len(f.arrived) > 0
}

// demultiplex takes a packet for d, which is nil if no device has its address.
func (f *Fabric) demultiplex(d *Device, p *roce.Packet, raw []byte, err error) {
	switch {
	case d != nil:
		if d.admit(p, raw, err) {
			d.Counters[diag.UnicastRcvPackets]++
			d.deliver(p, raw)
		}
	case p.Dst.IsMulticast():
		f.deliverMulticast(p, raw, err)
	case err != nil && len(f.devices) > 0:
		f.devices[0].admit(p, raw, err) // nothing says whose it was
	}
}

// admit is the port's part in receiving: it counts the packet and checks its ICRC.
func (d *Device) admit(p *roce.Packet, raw []byte, malformed error) bool {
	switch {
	case d.Down:
	case malformed != nil:
		d.Counters[diag.RcvErrors]++
		d.drop("packet", errMalformed.Because("%d bytes: %v", len(raw), malformed))
	case !roce.Verify(raw):
		d.Counters[diag.RcvErrors]++
		d.Counters[diag.ICRCErrors]++
		d.drop(p.Opcode.String(), errICRC.Because("its ICRC is wrong; it claims to be PSN %d from %v for QP %v", p.PSN, p.Src, p.DestQP))
	case p.Version != 0:
		d.Counters[diag.RcvErrors]++
		d.drop(p.Opcode.String(), errMalformed.Because("%v sent transport header version %d", p.Src, p.Version))
	default:
		d.Counters[diag.RcvPackets]++
		d.Counters[diag.RcvBytes] += uint64(len(raw))
		return p.Opcode != roce.CNP // rxed has no congestion control
	}
	return false
}

func (d *Device) deliver(p *roce.Packet, raw []byte) {
	if p.DestQP == roce.GSIQPN {
		d.receiveMAD(p, raw)
	} else if q := d.qps[p.DestQP]; q != nil {
		q.Receive(p, raw)
	} else {
		d.drop(p.Opcode.String(), errNoTaker.Because("it came from %v, but %v", p.Src, d.whyNoQP(p.DestQP)))
	}
}

func (d *Device) drop(what string, why *diag.Failure) {
	d.fabric.Publish(diag.Event{Kind: diag.PacketDrop, Device: d.Name, What: what, Outcome: "dropped", Failure: why})
}
