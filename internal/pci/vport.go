package pci

import (
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/roce"
)

// A virtual function does not own the cable. It has a virtual port (vport) on a switch in the card.

var errAddressTaken = &diag.Reason{
	Name: "guest_address_taken", Errno: syscall.EINVAL, Fix: "give the guest's interface another address",
}

var vportCommands = firmware.Table{
	ifc.OpQueryNICVportContext:  {Out: ifc.QueryNICVportContextOut.Size, Run: on((*guest).queryVport)},
	ifc.OpModifyNICVportContext: {In: ifc.ModifyNICVportContextIn.Size, Run: on((*guest).modifyVport)},
	ifc.OpQueryVportState:       {Run: queryVportState},
	ifc.OpQueryHCAVportPKey:     {Run: queryPKey},
	ifc.OpSetRoCEAddress:        {In: ifc.SetRoCEAddressIn.Size, Run: on((*guest).setGID)},
	ifc.OpAccessReg:             {Run: on((*guest).accessRegister)},
	ifc.OpQueryVportCounter:     {Out: ifc.QueryVportCounterOut.Size, Run: on((*guest).queryVportCounters)},
	ifc.OpQueryQCounter:         {Out: ifc.QueryQCounterOut.Size, Run: queryQueueCounters},
}

// resetPort leaves the port as a driver finds it.
func (fn *Function) resetPort() {
	const usualMTU = 1500
	fn.port.Root = nil
	fn.setMTU(min(usualMTU+ethernet.Overhead, fn.maxMTU))
	for index := range nic.MaxGIDs {
		if _, ok := fn.GIDEntry(index); ok {
			fn.SetGID(index, nic.GIDEntry{})
		}
	}
}

// setMTU also gives the card the RDMA MTU that Linux will work out from the interface's.
func (fn *Function) setMTU(mtu int) {
	const linuxAllows = 96 // bytes for headers
	fn.port.MTU, fn.MTU = mtu, max(roce.MTUAtMost(mtu-ethernet.Overhead-linuxAllows), roce.MTU256)
}

func (g *guest) queryVport(c *firmware.Command) error {
	f, context := ifc.NICVportContext, ifc.QueryNICVportContextOut.Context.Bytes(c.Out)
	fill(context, []setting{
		{f.MTU, uint64(g.port.MTU)}, {f.RoCEEn, 1}, {f.QKeyViolationCounter, uint64(g.QKeyViolations)},
		{f.NodeGUID, g.GUID}, {f.PortGUID, g.GUID}, {f.SystemImageGUID, g.GUID},
	})
	copy(context[f.PermanentAddress.End()-len(g.MAC):], g.MAC)
	return nil
}

// modifyVport takes the MTU. The rest tells the switch which frames to pass, and this one passes all.
func (g *guest) modifyVport(c *firmware.Command) error {
	in := ifc.ModifyNICVportContextIn
	if !ifc.NICVportFields.MTU.IsSet(in.FieldSelect.Bytes(c.In)) {
		return nil
	}
	field, context := ifc.NICVportContext.MTU, in.Context.Bytes(c.In)
	err := firmware.CheckRanges(context, firmware.Range{Field: field, Least: ethernet.Overhead, Most: uint64(g.maxMTU)})
	if err == nil {
		g.setMTU(int(field.Get(context)))
	}
	return err
}

func queryVportState(c *firmware.Command) error {
	ifc.QueryVportStateOut.AdminState.Set(c.Out, 1)
	ifc.QueryVportStateOut.State.SetBool(c.Out, !c.Card.Down)
	return nil
}

func queryPKey(c *firmware.Command) error {
	ifc.QueryHCAVportPKeyOut.PKey.At(0).Set(c.Out, uint64(c.Card.PKey(0)))
	return nil
}

// setGID fills or empties an entry of the GID table. The fabric finds cards by GID, so a
// guest that took another card's would get that card's packets.
func (g *guest) setGID(c *firmware.Command) error {
	const v2 = 2
	in, address := ifc.SetRoCEAddressIn, ifc.SetRoCEAddressIn.Address.Bytes(c.In)
	if err := firmware.CheckRanges(c.In, firmware.Range{Field: in.Index, Most: nic.MaxGIDs - 1}); err != nil {
		return err
	}
	gid := roce.GID(ifc.RoCEAddress.GID.Bytes(address))
	if gid.IsMulticast() || gid.Addr().IsLoopback() {
		return nic.ErrBadConfig.Because("%v cannot be a guest's address", gid)
	}
	if g.Borrow != nil {
		g.Borrow(gid)
	}
	if holder := g.fabric.CardAt(gid); holder != nil && holder != g.Card {
		return errAddressTaken.Because("%s has the address %v already", holder.Name, gid)
	}
	g.SetGID(int(in.Index.Get(c.In)), nic.GIDEntry{GID: gid, V2: ifc.RoCEAddress.RoCEVersion.Get(address) == v2})
	return nil
}

// accessRegister serves the registers of the physical port. A virtual function may write
// them, to no effect.
func (g *guest) accessRegister(c *firmware.Command) error {
	const write, up, down, speed100G = 0, 1, 2, 1 << 20
	given, answer := ifc.AccessRegisterIn.RegisterData.Bytes(c.In), ifc.AccessRegisterOut.RegisterData.Bytes(c.Out)
	copy(answer, given)
	switch id := ifc.Register(ifc.AccessRegisterIn.RegisterID.Get(c.In)); id {
	case ifc.RegPMTU:
		f, mtu := ifc.PMTU, uint64(g.maxMTU)
		fill(answer, []setting{{f.MaxMTU, mtu}, {f.AdminMTU, mtu}, {f.OperMTU, mtu}})
	case ifc.RegPTYS:
		f := ifc.PTYS
		fill(answer, []setting{
			{f.EthProtoCapability, speed100G}, {f.EthProtoAdmin, speed100G}, {f.EthProtoOper, speed100G},
		})
	case ifc.RegPAOS:
		fill(answer, []setting{{ifc.PAOS.AdminStatus, up}, {ifc.PAOS.OperStatus, up}})
		if g.Down {
			ifc.PAOS.OperStatus.Set(answer, down)
		}
	case ifc.RegPFCC, ifc.RegPPCNT: // zeros say that no pause frames are sent, and that the cable has had no errors
	case ifc.RegNodeDesc:
		if ifc.In.OpMod.Get(c.In) == write {
			copy(g.nodeName[:], given)
		}
		copy(answer, g.nodeName[:])
	default:
		return firmware.ErrUnsupported.Because("the function has no register %#x", uint16(id))
	}
	return nil
}

func (g *guest) queryVportCounters(c *firmware.Command) error {
	f, n, sent, received := ifc.QueryVportCounterOut, &g.Counters, &g.port.Sent, &g.port.Received
	for field, t := range map[ifc.Field]ethernet.Traffic{
		f.ReceivedErrors: {Frames: n[diag.RcvErrors]}, f.TransmitErrors: {Frames: n[diag.XmitDiscards]},
		// The card counts the bytes of both kinds of RoCE packet together, and drivers add them up.
		f.ReceivedIBUnicast:      {Frames: n[diag.UnicastRcvPackets], Bytes: n[diag.RcvBytes]},
		f.TransmittedIBUnicast:   {Frames: n[diag.UnicastXmitPackets], Bytes: n[diag.XmitBytes]},
		f.ReceivedIBMulticast:    {Frames: n[diag.MulticastRcvPackets]},
		f.TransmittedIBMulticast: {Frames: n[diag.MulticastXmitPackets]},

		f.ReceivedEthUnicast: received.Unicast, f.TransmittedEthUnicast: sent.Unicast,
		f.ReceivedEthMulticast: received.Multicast, f.TransmittedEthMulticast: sent.Multicast,
	} {
		copy(field.Bytes(c.Out), slices.Concat(be.AppendUint64(nil, t.Frames), be.AppendUint64(nil, t.Bytes)))
	}
	return nil
}

// queryQueueCounters gives every set of counters the values of the whole card.
func queryQueueCounters(c *firmware.Command) error {
	f := ifc.QueryQCounterOut
	for field, counter := range map[ifc.Field]diag.Counter{
		f.RXWriteRequests: diag.RxWriteRequests, f.RXReadRequests: diag.RxReadRequests,
		f.RXAtomicRequests: diag.RxAtomicRequests, f.OutOfBuffer: diag.OutOfBuffer, f.OutOfSequence: diag.OutOfSequence,
		f.DuplicateRequest: diag.DuplicateRequest, f.RNRNAKRetryErr: diag.RNRNaks, f.PacketSeqErr: diag.PacketSeqErr,
		f.ImpliedNAKSeqErr: diag.ImpliedNakSeqErr, f.LocalAckTimeoutErr: diag.LocalAckTimeoutErr,
		f.RespLocalLengthError: diag.RespLocalLengthError, f.RespCQEError: diag.RespCQEError,
		f.ReqCQEError: diag.ReqCQEError, f.ReqRemoteInvalidRequest: diag.ReqRemoteInvalidRequest,
		f.ReqRemoteAccessErrors: diag.ReqRemoteAccessErrors, f.RespRemoteAccessErrors: diag.RespRemoteAccessErrors,
		f.RespCQEFlushError: diag.RespCQEFlushError, f.ReqCQEFlushError: diag.ReqCQEFlushError,
	} {
		field.Set(c.Out, c.Card.Counters[counter])
	}
	return nil
}
