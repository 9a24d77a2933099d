package firmware

import (
	"math/bits"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
)

// Capabilities is what a card says that it can do, in pages of bit fields. Drivers choose
// their code paths by them. A page that is missing reads as zeros.
type Capabilities map[ifc.CapPage][]byte

// Page returns a page, which it adds if need be.
func (c Capabilities) Page(p ifc.CapPage) []byte {
	if c[p] == nil {
		c[p] = make([]byte, ifc.QueryHCACapOut.Size-ifc.Out.Size)
	}
	return c[p]
}

// Enable sets fields of a page to 1.
func (c Capabilities) Enable(p ifc.CapPage, fields ...ifc.Field) {
	for _, f := range fields {
		f.Set(c.Page(p), 1)
	}
}

var generalCommands = Table{
	ifc.OpQueryHCACap: {Run: queryCapabilities},
	ifc.OpQueryLAG:    {Run: succeed}, // zeros say that the port is not bonded
	ifc.OpNop:         {Run: succeed},
}

func succeed(*Command) error { return nil }

// queryCapabilities gives as much of a page as there is room for. The low bit of op_mod
// chooses between current and greatest values, which are the same here.
func queryCapabilities(c *Command) error {
	page := ifc.CapPage(ifc.In.OpMod.Get(c.In) >> 1)
	copy(ifc.QueryHCACapOut.Capability.Bytes(c.Out), c.Capabilities[page])
	return nil
}

// log2 returns the logarithm of the least power of two that holds n.
func log2(n int) uint64 { return uint64(bits.Len(uint(max(n, 1) - 1))) }

func (c Capabilities) describeQueues(*nic.Card) {
	const ethernet, clockMHz = 1, 1000
	h := ifc.HCACap
	c.Enable(ifc.CapGeneral, h.NumPorts, h.CQEVersion, h.RoCE, h.RC, h.UC, h.UD, h.BF, h.UAR4K, h.NumOfUARsPerPage,
		h.CQOI, h.CQModeration, h.SctrDataCQE, h.BlockLBMC, h.RTS2RTSQPUDPSport)
	fill(c.Page(ifc.CapGeneral), []fieldValue{
		{h.PortType, ethernet}, {h.LogMaxMsg, log2(transport.MaxMessage)},
		{h.LogMaxQP, log2(nic.MaxQPs)}, {h.LogMaxQPSz, log2(nic.MaxWRs)}, {h.LogMaxWQSz, log2(nic.MaxWRs)},
		{h.LogMaxCQ, log2(nic.MaxCQs)}, {h.LogMaxCQSz, log2(nic.MaxCQEs)},
		{h.LogMaxRMP, log2(nic.MaxSRQs)}, {h.LogMaxSRQ, log2(nic.MaxSRQs)}, {h.LogMaxSRQSz, log2(nic.MaxSRQWRs)},
		{h.LogMaxPD, log2(nic.MaxPDs)},
		{h.LogMaxRAReqQP, log2(transport.MaxDepth)}, {h.LogMaxRAResQP, log2(transport.MaxDepth)},
		{h.MaxWQESzSQ, mlx5.MaxSendWQE}, {h.MaxWQESzRQ, nic.MaxRecvWQE},
		{h.LogBFRegSize, log2(nic.BlueFlameSize)}, {h.LogPGSz, nic.LogUARSize},
		{h.DeviceFrequencyMHz, clockMHz}, {h.DeviceFrequencyKHz, clockMHz * 1000},
	})
}

func (c Capabilities) describeAtomics() {
	const (
		operations = 0xf   // compare-and-swap and fetch-and-add, plain and masked
		sizes      = 4 | 8 // of their operands, in bytes
	)
	a := ifc.AtomicCap
	c.Enable(ifc.CapGeneral, ifc.HCACap.Atomic)
	c.Enable(ifc.CapAtomic, a.EndiannessMode, a.SupportsEndiannessMode1) // operands of 8 bytes are in the host's order
	fill(c.Page(ifc.CapAtomic), []fieldValue{{a.Operations, operations}, {a.SizeQP, sizes}, {a.SizeDC, sizes}})
}

// describePaging says which operations can use on-demand memory. Verbs tell programs that
// for the other transports, so pg, which would send UCX here for them, stays off.
func (c Capabilities) describePaging() {
	o := ifc.ODPOps
	for _, f := range []ifc.Field{o.Send, o.Receive, o.Write, o.Read, o.Atomic, o.SRQReceive} {
		f.Set(ifc.ODPCap.DC.Bytes(c.Page(ifc.CapODP)), 1)
	}
}
