package ifc

// InitSegment is the registers at the start of the function's first base address
// register (BAR), through which a driver finds the command queue.
var InitSegment = define[struct {
	Struct `ifc:"mlx5_init_seg,0x10080" from:"device.h"`

	FirmwareMinor    Field `ifc:"fw_rev,0x0,16"`
	FirmwareMajor    Field `ifc:"fw_rev,0x10,16"`
	CmdInterfaceRev  Field `ifc:"cmdif_rev_fw_sub,0x20,16"` // drivers insist on 5
	FirmwareSubminor Field `ifc:"cmdif_rev_fw_sub,0x30,16"`
	CmdQueueAddrHigh Field `ifc:"cmdq_addr_h,0x80,32"`
	CmdQueuePage     Field `ifc:"cmdq_addr_l_sz,0xa0,20"` // bits 12 to 31 of the address
	NICInterface     Field `ifc:"cmdq_addr_l_sz,0xb5,3"`  // 0 is a full driver
	LogCmdSlots      Field `ifc:"cmdq_addr_l_sz,0xb8,4"`
	LogCmdStride     Field `ifc:"cmdq_addr_l_sz,0xbc,4"`
	CmdDoorbell      Field `ifc:"cmd_dbell,0xc0,32"` // a bit for each slot
	Initializing     Field `ifc:"initializing,0xfe0,1"`
	HealthSyndrome   Field `ifc:"health.synd,0x11e8,8"`
	CmdQueueTimeout  Field `ifc:"cmd_q_init_to,0x7fe0,32"` // 0 leaves timeouts to the driver
	TimerHigh        Field `ifc:"internal_timer_h,0x8000,32"`
	TimerLow         Field `ifc:"internal_timer_l,0x8020,32"`
	HealthCounter    Field `ifc:"health_counter,0x8080,32"` // keeps changing while firmware lives
}]()

// CmdSlot is an entry of the command queue. It holds the first 16 bytes of each
// mailbox, and points to a chain of CmdBlocks for the rest.
var CmdSlot = define[struct {
	Struct `ifc:"mlx5_cmd_layout,0x200" from:"device.h"`

	Type     Field `ifc:"type,0x0,8"` // 7 is PCI
	InLen    Field `ifc:"inlen,0x20,32"`
	InPtr    Field `ifc:"in_ptr,0x40,64"`
	In       Field `ifc:"in,0x80,128"`
	Out      Field `ifc:"out,0x100,128"`
	OutPtr   Field `ifc:"out_ptr,0x180,64"`
	OutLen   Field `ifc:"outlen,0x1c0,32"`
	Token    Field `ifc:"token,0x1e0,8"`
	Delivery Field `ifc:"status_own,0x1f8,7"` // 0 unless the slot or its blocks were bad
	Owner    Field `ifc:"status_own,0x1ff,1"` // 1 until firmware has answered
}]()

// CmdBlock is one link of a mailbox in the host's memory.
var CmdBlock = define[struct {
	Struct `ifc:"mlx5_cmd_prot_block,0x1200" from:"device.h"`

	Data   Field `ifc:"data,0x0,0x1000"`
	Next   Field `ifc:"next,0x1180,64"`
	Number Field `ifc:"block_num,0x11c0,32"`
	Token  Field `ifc:"token,0x11e8,8"`
}]()
