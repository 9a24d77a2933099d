package uverbs

import (
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mkey"
)

const (
	completionVectors = ibcore.CompletionVectors
	cacheLine         = 64
	// cqeVersion 1 names a CQE's queue by the library's own index for it.
	cqeVersion = 1
)

// libmlx5 refuses a QP that passes the limits it is told of, with a bare EINVAL.
// It uses these for nothing else, so they are set above the card's: the request
// then reaches rxed, which gives the same errno and can say why.
const (
	toldSendWQE    = 8 << 10
	toldRecvWQE    = 2 << 10
	toldSendBlocks = 32 * nic.MaxWRs
	toldRecvWRs    = 8 * nic.MaxWRs
)

func getContext(r *request) error {
	cmd := inputPrefix[abi.Mlx5Context](r, abi.DriverIn)
	return r.do(func() error {
		switch {
		case r.hasContext:
			return errMalformed.Because("the descriptor has a context already")
		case cmd.MaxCQEVersion < cqeVersion:
			return errUnsupported.Because("the library reads CQEs of version %d, and rxed writes version %d",
				cmd.MaxCQEVersion, cqeVersion)
		}
		r.hasContext, r.undo = true, func() { r.hasContext = false }
		r.devx = newDevx(r.file, cmd.Flags&abi.Mlx5ContextDevx != 0) // ibv_open_device asks for it too
		if cmd.LibCaps&abi.Mlx5AllocatesUARs != 0 {
			r.describeContext(abi.DriverOut, 0)
		} else {
			r.describeContext(abi.DriverOut, staticRegisters)
		}
		return nil
	})
}

// queryContext serves ibv_import_device. The importer cannot share the
// registers that the first library maps, so it allocates its own.
func queryContext(r *request) error {
	return r.do(func() error {
		r.describeContext(abi.QueryContextOut, 0)
		return nil
	})
}

// describeContext tells the library of so many static registers. With none, it asks for each UAR.
func (r *request) describeContext(id abi.AttrID, registers uint32) {
	resp := abi.Mlx5ContextResp{
		QPTabSize: nic.MaxQPs, CacheLineSize: cacheLine, NumPorts: 1, CQEVersion: cqeVersion,
		MaxSQDescSz: toldSendWQE, MaxRQDescSz: toldRecvWQE, MaxSendWQEBB: toldSendBlocks, MaxRecvWR: toldRecvWRs,
		MaxSRQRecvWR: nic.MaxSRQWRs + 1,
		BFRegSize:    nic.BlueFlameSize, TotBfregs: registers, NumDynBfregs: threadRegisters,
		LogUARSize: nic.LogUARSize, NumUarsPerPage: 1,
		CmdsSuppUhw: abi.Mlx5AnswersQuery | abi.Mlx5AnswersCreateAH, EthMinInline: abi.Mlx5InlineModeNone,
		ClockInfoVersions: abi.Mlx5ClockInfoVersion,
		CompMask: abi.Mlx5HasCoreClock | abi.Mlx5HasDumpFillMkey |
			abi.Mlx5ResumesFromSQD | abi.Mlx5UpdatesKeyTags,
		DumpFillMkey: mkey.NullKey,
	}
	resp.ResponseLength = r.fits(id, resp)
	r.output(id, resp)
	r.output(abi.ContextCompVectors, uint32(completionVectors))
	r.output(abi.ContextCoreSupport, uint64(abi.OptionalMRAccess))
}
