package nic

import (
	"fmt"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

var (
	errNoAddress   = &diag.Reason{Name: "no_such_address", Fix: "check the peer's GID; to reach another rxed or host, give both --udp or --tap"}
	errNoQP        = &diag.Reason{Name: "no_such_qp", Fix: "dest_qp_num must be the peer's qp_num, and dgid a GID of that QP's device"}
	errPeerRemoved = &diag.Reason{Name: "peer_destroyed", Fix: transport.ErrPeerGone.Fix}
)

// Peer implements transport.Directory.
func (d *Device) Peer(gid roce.GID, n roce.QPN) (*transport.QP, *diag.Failure) {
	f := d.fabric
	switch owner := f.Owner(gid); {
	case owner == nil && f.Isolated():
		return nil, errNoAddress.Because("no device has the address %v, and this fabric has no link to others; it has %v", gid, f.describeAddresses())
	case owner == nil:
		return nil, nil
	case owner.qps[n] == nil:
		return nil, owner.whyNoQP(n)
	default:
		return owner.qps[n].QP, nil
	}
}

func (f *Fabric) describeAddresses() string {
	const most = 8
	var all []string
	for _, d := range f.devices {
		for _, a := range d.Addresses() {
			all = append(all, a.GID.String())
		}
	}
	return listSome(all, most)
}

func (d *Device) whyNoQP(n roce.QPN) *diag.Failure {
	g, ok := d.graves.byQPN[n]
	ago := (d.fabric.Timers.Now() - g.at).Round(time.Microsecond)
	switch {
	case !ok:
		return errNoQP.Because("%s has no QP %v%s", d.Name, n, d.elsewhere(n))
	case g.withContext:
		return transport.ErrPeerGone.Because("QP %v on %s went %v ago, when %s exited or closed the device", n, d.Name, ago, whose(g.pid))
	}
	return errPeerRemoved.Because("QP %v on %s was destroyed %v ago by %s", n, d.Name, ago, whose(g.pid))
}

// elsewhere points out a right QP number that was sent to the wrong device.
func (d *Device) elsewhere(n roce.QPN) string {
	for _, other := range d.fabric.devices {
		if other.qps[n] != nil {
			return fmt.Sprintf(", though %s has", other.Name)
		}
	}
	return ""
}

// grave is what is remembered of a destroyed QP, for peers that still send to it.
type grave struct {
	at          time.Duration
	pid         int
	withContext bool
}

// graveyard keeps the latest graves.
type graveyard struct {
	byQPN map[roce.QPN]grave
	order []roce.QPN
}

func (y *graveyard) add(n roce.QPN, g grave) {
	const most = 4096
	if y.byQPN == nil {
		y.byQPN = map[roce.QPN]grave{}
	}
	if y.byQPN[n], y.order = g, append(y.order, n); len(y.order) > most {
		delete(y.byQPN, y.order[0])
		y.order = y.order[1:]
	}
}
