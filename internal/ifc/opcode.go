package ifc

import "fmt"

// Opcode says what a command does.
type Opcode uint16

// The commands.
const (
	OpQueryHCACap                Opcode = 0x100
	OpQueryAdapter               Opcode = 0x101
	OpInitHCA                    Opcode = 0x102
	OpTeardownHCA                Opcode = 0x103
	OpEnableHCA                  Opcode = 0x104
	OpDisableHCA                 Opcode = 0x105
	OpQueryPages                 Opcode = 0x107
	OpManagePages                Opcode = 0x108
	OpSetHCACap                  Opcode = 0x109
	OpQueryISSI                  Opcode = 0x10a
	OpSetISSI                    Opcode = 0x10b
	OpSetDriverVersion           Opcode = 0x10d
	OpCreateMKey                 Opcode = 0x200
	OpQueryMKey                  Opcode = 0x201
	OpDestroyMKey                Opcode = 0x202
	OpQuerySpecialContexts       Opcode = 0x203
	OpPageFaultResume            Opcode = 0x204
	OpAllocMemic                 Opcode = 0x205
	OpDeallocMemic               Opcode = 0x206
	OpCreateEQ                   Opcode = 0x301
	OpDestroyEQ                  Opcode = 0x302
	OpQueryEQ                    Opcode = 0x303
	OpGenEQE                     Opcode = 0x304
	OpCreateCQ                   Opcode = 0x400
	OpDestroyCQ                  Opcode = 0x401
	OpQueryCQ                    Opcode = 0x402
	OpModifyCQ                   Opcode = 0x403
	OpCreateQP                   Opcode = 0x500
	OpDestroyQP                  Opcode = 0x501
	OpRST2INITQP                 Opcode = 0x502
	OpINIT2RTRQP                 Opcode = 0x503
	OpRTR2RTSQP                  Opcode = 0x504
	OpRTS2RTSQP                  Opcode = 0x505
	OpSQERR2RTSQP                Opcode = 0x506
	Op2ERRQP                     Opcode = 0x507
	Op2RSTQP                     Opcode = 0x50a
	OpQueryQP                    Opcode = 0x50b
	OpSQDRTSQP                   Opcode = 0x50c
	OpMADIFC                     Opcode = 0x50d
	OpINIT2INITQP                Opcode = 0x50e
	OpCreatePSV                  Opcode = 0x600
	OpDestroyPSV                 Opcode = 0x601
	OpCreateSRQ                  Opcode = 0x700
	OpDestroySRQ                 Opcode = 0x701
	OpQuerySRQ                   Opcode = 0x702
	OpArmRQ                      Opcode = 0x703
	OpCreateXRCSRQ               Opcode = 0x705
	OpDestroyXRCSRQ              Opcode = 0x706
	OpQueryXRCSRQ                Opcode = 0x707
	OpArmXRCSRQ                  Opcode = 0x708
	OpCreateDCT                  Opcode = 0x710
	OpDestroyDCT                 Opcode = 0x711
	OpDrainDCT                   Opcode = 0x712
	OpQueryDCT                   Opcode = 0x713
	OpArmDCTForKeyViolation      Opcode = 0x714
	OpCreateXRQ                  Opcode = 0x717
	OpDestroyXRQ                 Opcode = 0x718
	OpQueryXRQ                   Opcode = 0x719
	OpArmXRQ                     Opcode = 0x71a
	OpQueryVportState            Opcode = 0x750
	OpModifyVportState           Opcode = 0x751
	OpQueryESWVportContext       Opcode = 0x752
	OpQueryNICVportContext       Opcode = 0x754
	OpModifyNICVportContext      Opcode = 0x755
	OpQueryRoCEAddress           Opcode = 0x760
	OpSetRoCEAddress             Opcode = 0x761
	OpQueryHCAVportContext       Opcode = 0x762
	OpQueryHCAVportGID           Opcode = 0x764
	OpQueryHCAVportPKey          Opcode = 0x765
	OpQueryVNICEnv               Opcode = 0x76f
	OpQueryVportCounter          Opcode = 0x770
	OpAllocQCounter              Opcode = 0x771
	OpDeallocQCounter            Opcode = 0x772
	OpQueryQCounter              Opcode = 0x773
	OpSetPPRateLimit             Opcode = 0x780
	OpAllocPD                    Opcode = 0x800
	OpDeallocPD                  Opcode = 0x801
	OpAllocUAR                   Opcode = 0x802
	OpDeallocUAR                 Opcode = 0x803
	OpAccessReg                  Opcode = 0x805
	OpAttachToMCG                Opcode = 0x806
	OpDetachFromMCG              Opcode = 0x807
	OpNop                        Opcode = 0x80d
	OpAllocXRCD                  Opcode = 0x80e
	OpDeallocXRCD                Opcode = 0x80f
	OpAllocTransportDomain       Opcode = 0x816
	OpDeallocTransportDomain     Opcode = 0x817
	OpQueryCongStatus            Opcode = 0x822
	OpQueryCongParams            Opcode = 0x824
	OpQueryCongStatistics        Opcode = 0x826
	OpQueryLAG                   Opcode = 0x842
	OpCreateTIR                  Opcode = 0x900
	OpModifyTIR                  Opcode = 0x901
	OpDestroyTIR                 Opcode = 0x902
	OpQueryTIR                   Opcode = 0x903
	OpCreateSQ                   Opcode = 0x904
	OpModifySQ                   Opcode = 0x905
	OpDestroySQ                  Opcode = 0x906
	OpQuerySQ                    Opcode = 0x907
	OpCreateRQ                   Opcode = 0x908
	OpModifyRQ                   Opcode = 0x909
	OpDestroyRQ                  Opcode = 0x90a
	OpQueryRQ                    Opcode = 0x90b
	OpCreateRMP                  Opcode = 0x90c
	OpModifyRMP                  Opcode = 0x90d
	OpDestroyRMP                 Opcode = 0x90e
	OpQueryRMP                   Opcode = 0x90f
	OpCreateTIS                  Opcode = 0x912
	OpModifyTIS                  Opcode = 0x913
	OpDestroyTIS                 Opcode = 0x914
	OpQueryTIS                   Opcode = 0x915
	OpCreateRQT                  Opcode = 0x916
	OpModifyRQT                  Opcode = 0x917
	OpDestroyRQT                 Opcode = 0x918
	OpQueryRQT                   Opcode = 0x919
	OpSetFlowTableRoot           Opcode = 0x92f
	OpCreateFlowTable            Opcode = 0x930
	OpDestroyFlowTable           Opcode = 0x931
	OpQueryFlowTable             Opcode = 0x932
	OpCreateFlowGroup            Opcode = 0x933
	OpDestroyFlowGroup           Opcode = 0x934
	OpSetFlowTableEntry          Opcode = 0x936
	OpDeleteFlowTableEntry       Opcode = 0x938
	OpAllocFlowCounter           Opcode = 0x939
	OpDeallocFlowCounter         Opcode = 0x93a
	OpQueryFlowCounter           Opcode = 0x93b
	OpModifyFlowTable            Opcode = 0x93c
	OpAllocPacketReformatContext Opcode = 0x93d
	OpAllocModifyHeaderContext   Opcode = 0x940
	OpCreateGeneralObject        Opcode = 0xa00
	OpModifyGeneralObject        Opcode = 0xa01
	OpQueryGeneralObject         Opcode = 0xa02
	OpDestroyGeneralObject       Opcode = 0xa03
	OpCreateUCTX                 Opcode = 0xa04
	OpDestroyUCTX                Opcode = 0xa06
	OpCreateUmem                 Opcode = 0xa08
	OpDestroyUmem                Opcode = 0xa0a
)

var opcodeNames = map[Opcode]string{
	OpQueryHCACap:                "QUERY_HCA_CAP",
	OpQueryAdapter:               "QUERY_ADAPTER",
	OpInitHCA:                    "INIT_HCA",
	OpTeardownHCA:                "TEARDOWN_HCA",
	OpEnableHCA:                  "ENABLE_HCA",
	OpDisableHCA:                 "DISABLE_HCA",
	OpQueryPages:                 "QUERY_PAGES",
	OpManagePages:                "MANAGE_PAGES",
	OpSetHCACap:                  "SET_HCA_CAP",
	OpQueryISSI:                  "QUERY_ISSI",
	OpSetISSI:                    "SET_ISSI",
	OpSetDriverVersion:           "SET_DRIVER_VERSION",
	OpCreateMKey:                 "CREATE_MKEY",
	OpQueryMKey:                  "QUERY_MKEY",
	OpDestroyMKey:                "DESTROY_MKEY",
	OpQuerySpecialContexts:       "QUERY_SPECIAL_CONTEXTS",
	OpPageFaultResume:            "PAGE_FAULT_RESUME",
	OpAllocMemic:                 "ALLOC_MEMIC",
	OpDeallocMemic:               "DEALLOC_MEMIC",
	OpCreateEQ:                   "CREATE_EQ",
	OpDestroyEQ:                  "DESTROY_EQ",
	OpQueryEQ:                    "QUERY_EQ",
	OpGenEQE:                     "GEN_EQE",
	OpCreateCQ:                   "CREATE_CQ",
	OpDestroyCQ:                  "DESTROY_CQ",
	OpQueryCQ:                    "QUERY_CQ",
	OpModifyCQ:                   "MODIFY_CQ",
	OpCreateQP:                   "CREATE_QP",
	OpDestroyQP:                  "DESTROY_QP",
	OpRST2INITQP:                 "RST2INIT_QP",
	OpINIT2RTRQP:                 "INIT2RTR_QP",
	OpRTR2RTSQP:                  "RTR2RTS_QP",
	OpRTS2RTSQP:                  "RTS2RTS_QP",
	OpSQERR2RTSQP:                "SQERR2RTS_QP",
	Op2ERRQP:                     "2ERR_QP",
	Op2RSTQP:                     "2RST_QP",
	OpQueryQP:                    "QUERY_QP",
	OpSQDRTSQP:                   "SQD_RTS_QP",
	OpMADIFC:                     "MAD_IFC",
	OpINIT2INITQP:                "INIT2INIT_QP",
	OpCreatePSV:                  "CREATE_PSV",
	OpDestroyPSV:                 "DESTROY_PSV",
	OpCreateSRQ:                  "CREATE_SRQ",
	OpDestroySRQ:                 "DESTROY_SRQ",
	OpQuerySRQ:                   "QUERY_SRQ",
	OpArmRQ:                      "ARM_RQ",
	OpCreateXRCSRQ:               "CREATE_XRC_SRQ",
	OpDestroyXRCSRQ:              "DESTROY_XRC_SRQ",
	OpQueryXRCSRQ:                "QUERY_XRC_SRQ",
	OpArmXRCSRQ:                  "ARM_XRC_SRQ",
	OpCreateDCT:                  "CREATE_DCT",
	OpDestroyDCT:                 "DESTROY_DCT",
	OpDrainDCT:                   "DRAIN_DCT",
	OpQueryDCT:                   "QUERY_DCT",
	OpArmDCTForKeyViolation:      "ARM_DCT_FOR_KEY_VIOLATION",
	OpCreateXRQ:                  "CREATE_XRQ",
	OpDestroyXRQ:                 "DESTROY_XRQ",
	OpQueryXRQ:                   "QUERY_XRQ",
	OpArmXRQ:                     "ARM_XRQ",
	OpQueryVportState:            "QUERY_VPORT_STATE",
	OpModifyVportState:           "MODIFY_VPORT_STATE",
	OpQueryESWVportContext:       "QUERY_ESW_VPORT_CONTEXT",
	OpQueryNICVportContext:       "QUERY_NIC_VPORT_CONTEXT",
	OpModifyNICVportContext:      "MODIFY_NIC_VPORT_CONTEXT",
	OpQueryRoCEAddress:           "QUERY_ROCE_ADDRESS",
	OpSetRoCEAddress:             "SET_ROCE_ADDRESS",
	OpQueryHCAVportContext:       "QUERY_HCA_VPORT_CONTEXT",
	OpQueryHCAVportGID:           "QUERY_HCA_VPORT_GID",
	OpQueryHCAVportPKey:          "QUERY_HCA_VPORT_PKEY",
	OpQueryVNICEnv:               "QUERY_VNIC_ENV",
	OpQueryVportCounter:          "QUERY_VPORT_COUNTER",
	OpAllocQCounter:              "ALLOC_Q_COUNTER",
	OpDeallocQCounter:            "DEALLOC_Q_COUNTER",
	OpQueryQCounter:              "QUERY_Q_COUNTER",
	OpSetPPRateLimit:             "SET_PP_RATE_LIMIT",
	OpAllocPD:                    "ALLOC_PD",
	OpDeallocPD:                  "DEALLOC_PD",
	OpAllocUAR:                   "ALLOC_UAR",
	OpDeallocUAR:                 "DEALLOC_UAR",
	OpAccessReg:                  "ACCESS_REG",
	OpAttachToMCG:                "ATTACH_TO_MCG",
	OpDetachFromMCG:              "DETACH_FROM_MCG",
	OpNop:                        "NOP",
	OpAllocXRCD:                  "ALLOC_XRCD",
	OpDeallocXRCD:                "DEALLOC_XRCD",
	OpAllocTransportDomain:       "ALLOC_TRANSPORT_DOMAIN",
	OpDeallocTransportDomain:     "DEALLOC_TRANSPORT_DOMAIN",
	OpQueryCongStatus:            "QUERY_CONG_STATUS",
	OpQueryCongParams:            "QUERY_CONG_PARAMS",
	OpQueryCongStatistics:        "QUERY_CONG_STATISTICS",
	OpQueryLAG:                   "QUERY_LAG",
	OpCreateTIR:                  "CREATE_TIR",
	OpModifyTIR:                  "MODIFY_TIR",
	OpDestroyTIR:                 "DESTROY_TIR",
	OpQueryTIR:                   "QUERY_TIR",
	OpCreateSQ:                   "CREATE_SQ",
	OpModifySQ:                   "MODIFY_SQ",
	OpDestroySQ:                  "DESTROY_SQ",
	OpQuerySQ:                    "QUERY_SQ",
	OpCreateRQ:                   "CREATE_RQ",
	OpModifyRQ:                   "MODIFY_RQ",
	OpDestroyRQ:                  "DESTROY_RQ",
	OpQueryRQ:                    "QUERY_RQ",
	OpCreateRMP:                  "CREATE_RMP",
	OpModifyRMP:                  "MODIFY_RMP",
	OpDestroyRMP:                 "DESTROY_RMP",
	OpQueryRMP:                   "QUERY_RMP",
	OpCreateTIS:                  "CREATE_TIS",
	OpModifyTIS:                  "MODIFY_TIS",
	OpDestroyTIS:                 "DESTROY_TIS",
	OpQueryTIS:                   "QUERY_TIS",
	OpCreateRQT:                  "CREATE_RQT",
	OpModifyRQT:                  "MODIFY_RQT",
	OpDestroyRQT:                 "DESTROY_RQT",
	OpQueryRQT:                   "QUERY_RQT",
	OpSetFlowTableRoot:           "SET_FLOW_TABLE_ROOT",
	OpCreateFlowTable:            "CREATE_FLOW_TABLE",
	OpDestroyFlowTable:           "DESTROY_FLOW_TABLE",
	OpQueryFlowTable:             "QUERY_FLOW_TABLE",
	OpCreateFlowGroup:            "CREATE_FLOW_GROUP",
	OpDestroyFlowGroup:           "DESTROY_FLOW_GROUP",
	OpSetFlowTableEntry:          "SET_FLOW_TABLE_ENTRY",
	OpDeleteFlowTableEntry:       "DELETE_FLOW_TABLE_ENTRY",
	OpAllocFlowCounter:           "ALLOC_FLOW_COUNTER",
	OpDeallocFlowCounter:         "DEALLOC_FLOW_COUNTER",
	OpQueryFlowCounter:           "QUERY_FLOW_COUNTER",
	OpModifyFlowTable:            "MODIFY_FLOW_TABLE",
	OpAllocPacketReformatContext: "ALLOC_PACKET_REFORMAT_CONTEXT",
	OpAllocModifyHeaderContext:   "ALLOC_MODIFY_HEADER_CONTEXT",
	OpCreateGeneralObject:        "CREATE_GENERAL_OBJECT",
	OpModifyGeneralObject:        "MODIFY_GENERAL_OBJECT",
	OpQueryGeneralObject:         "QUERY_GENERAL_OBJECT",
	OpDestroyGeneralObject:       "DESTROY_GENERAL_OBJECT",
	OpCreateUCTX:                 "CREATE_UCTX",
	OpDestroyUCTX:                "DESTROY_UCTX",
	OpCreateUmem:                 "CREATE_UMEM",
	OpDestroyUmem:                "DESTROY_UMEM",
}

// String returns the name that the header gives op, without its prefix.
func (op Opcode) String() string { return nameOf(opcodeNames, op, "command") }

func nameOf[T ~uint8 | ~uint16](names map[T]string, v T, kind string) string {
	if name, ok := names[v]; ok {
		return name
	}
	return fmt.Sprintf("%s %#x", kind, uint16(v))
}
