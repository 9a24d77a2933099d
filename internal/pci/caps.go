package pci

import (
	"math/bits"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ethernet"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/roce"
)

// A function's limits, as the logarithms that capabilities give.
const (
	logMaxQueues  = 16 // of each kind: QPs, CQs, SRQs, SQs and RQs
	logMaxEQs     = 6
	logMaxEQSize  = 22
	logMaxDomains = 12
	logMaxRQTSize = 8
)

type setting struct {
	field ifc.Field
	value uint64
}

func fill(b []byte, settings []setting) {
	for _, s := range settings {
		s.field.Set(b, s.value)
	}
}

func log2(n uint) uint64 { return uint64(bits.Len(n - 1)) }

// capabilities returns what a guest's drivers are told. They choose their code paths by it.
func capabilities() firmware.Capabilities {
	const megabyte, ackDelay, logMaxList = 20, 16, 10
	caps, h := firmware.KernelCapabilities(), ifc.HCACap
	caps.Enable(ifc.CapGeneral, h.XRC, h.CQResize, h.VportCounters, h.OutOfSeqCnt, h.RetransmissionQCounters,
		h.EnhancedErrorQCounters, h.EthNetOffloads, h.NICFlowTable)
	fill(caps.Page(ifc.CapGeneral), []setting{
		// With BlueFlame a driver copies WQEs to the doorbell, and every 8 bytes would be a message.
		{h.BF, 0},
		{h.UARSz, logBARSize - megabyte}, {h.LocalCaAckDelay, ackDelay},
		{h.LogMaxEQ, logMaxEQs}, {h.LogMaxEQSz, logMaxEQSize}, {h.MaxQPCnt, 1<<8 - 1},
		{h.LogMaxQP, logMaxQueues}, {h.LogMaxCQ, logMaxQueues}, {h.LogMaxPD, logMaxQueues},
		{h.LogMaxMKey, logMaxQueues + 1},
		{h.LogMaxSRQ, logMaxQueues}, {h.LogMaxRMP, logMaxQueues}, {h.LogMaxXRCD, logMaxQueues},
		{h.LogMaxMCG, log2(nic.MaxGroups)}, {h.MaxQPMCG, nic.MaxGroupMembers},

		{h.LogMaxSQ, logMaxQueues}, {h.LogMaxRQ, logMaxQueues},
		{h.LogMaxTIS, logMaxQueues}, {h.LogMaxTIR, logMaxQueues},
		{h.LogMaxRQT, logMaxQueues}, {h.LogMaxRQTSize, logMaxRQTSize}, {h.LogMaxTransportDomain, logMaxDomains},
		{h.LogMaxCurrentUCList, logMaxList}, {h.LogMaxCurrentMCList, logMaxList}, {h.LogMaxVLANList, logMaxList},
	})
	describeRoCE(caps)
	describeEthernet(caps)
	return caps
}

// describeRoCE offers RoCE v1 too, without which SMC-R falls back to TCP. Both are sent as v2.
func describeRoCE(caps firmware.Capabilities) {
	const v1, v2, ipv4, ipv6, firstSourcePort = 1, 4, 2, 4, 0xc000
	r := ifc.RoCECap
	fill(caps.Page(ifc.CapRoCE), []setting{
		{r.RoCEVersion, v1 | v2}, {r.L3Type, ipv4 | ipv6}, {r.RoCEAddressTableSize, nic.MaxGIDs},
		{r.RRoCEDestUDPPort, roce.Port}, {r.RRoCEMinSrcUDPPort, firstSourcePort}, {r.RRoCEMaxSrcUDPPort, 1<<16 - 1},
	})
}

// describeEthernet offers the least with which Linux makes a network interface.
func describeEthernet(caps firmware.Capabilities) {
	const noInlineHeaders, logMaxTableSize = 2, 16
	e, t := ifc.EthernetCap, ifc.FlowTableProps
	caps.Enable(ifc.CapEthernet, e.CsumCap, e.VLANCap, e.SelfLBEnModifiable)
	fill(caps.Page(ifc.CapEthernet), []setting{
		{e.MaxLSOCap, log2(ethernet.MaxSend)}, {e.RSSIndTblCap, logMaxRQTSize}, {e.WQEInlineMode, noInlineHeaders},
	})
	fill(ifc.FlowTableCap.NICReceive.Bytes(caps.Page(ifc.CapFlowTable)), []setting{
		{t.FTSupport, 1}, {t.FlowModifyEn, 1}, {t.ModifyRoot, 1},
		{t.IdentifiedMissTableMode, 1}, {t.FlowTableModify, 1},
		{t.MaxFTLevel, t.MaxFTLevel.Max()}, {t.LogMaxFTSize, logMaxTableSize},
		{t.LogMaxFlow, log2(ethernet.MaxEntries)},
	})
}
