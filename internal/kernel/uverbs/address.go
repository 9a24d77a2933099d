package uverbs

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/qp"
)

var errNoGRH = &diag.Reason{
	Name: "no_grh", Errno: syscall.EINVAL,
	Fix: "set is_global to 1 and fill in grh.dgid, grh.sgid_index and grh.hop_limit; " +
		"most programs do once they are given a GID index, as with -g 3",
}

// address returns an ibv_ah_attr.
func (r *request) address(d abi.QPDest) qp.Address {
	if d.IsGlobal == 0 {
		r.fail(errNoGRH.Because("ah_attr.is_global is 0, but a RoCE port has no LIDs and needs a GRH"))
	}
	r.checkPort("ah_attr.port_num", uint64(d.PortNum))
	return qp.Address{
		GID: d.DGID, GIDIndex: d.SGIDIndex,
		FlowLabel: d.FlowLabel, HopLimit: d.HopLimit, TrafficClass: d.TrafficClass, SL: d.SL,
	}
}

// resolve checks an ibv_ah_attr and waits for its neighbour. The file's other
// commands go on meanwhile, so it comes before any lookup of a handle.
func (r *request) resolve(d abi.QPDest) qp.Address {
	a := r.address(d)
	if r.err == nil {
		r.mu.Unlock()
		defer r.mu.Lock()
		r.fail(r.device().Resolve(r.ctx, &a))
	}
	return a
}

func createAH(r *request) error {
	cmd := input[abi.CreateAH](r, abi.CoreIn)
	address := r.resolve(abi.QPDest{
		IsGlobal: cmd.IsGlobal, PortNum: cmd.PortNum, DGID: cmd.DGID, SGIDIndex: cmd.SGIDIndex,
		FlowLabel: cmd.FlowLabel, HopLimit: cmd.HopLimit, TrafficClass: cmd.TrafficClass, SL: cmd.SL,
	})
	pd := lookup[*ibcore.PD](r, "pd", cmd.PDHandle)
	return r.do(func() error {
		ah, err := pd.CreateAH(address)
		if err != nil {
			return err
		}
		r.output(abi.CoreOut, abi.HandleResp{Handle: uint32(r.add(ah))})
		// The card goes by the GID alone; a link finds other hosts' MACs itself.
		var resp abi.Mlx5CreateAHResp
		if peer := r.device().Core().DeviceAt(address.GID); peer != nil {
			copy(resp.DMAC[:], peer.MAC)
		}
		resp.ResponseLength = r.fits(abi.DriverOut, resp)
		r.output(abi.DriverOut, resp)
		return nil
	})
}
