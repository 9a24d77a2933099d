package uverbs

import (
	"cmp"
	"syscall"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/ring"
	"github.com/rxed/rxed/mlx5"
)

var (
	errBadCQ      = &diag.Reason{Name: "bad_cq_attr", Errno: syscall.EINVAL}
	errContiguous = &diag.Reason{
		Name: "contiguous_rings", Errno: syscall.EINVAL,
		Fix: "unset MLX_QP_ALLOC_TYPE, MLX_CQ_ALLOC_TYPE and MLX_SRQ_ALLOC_TYPE, or set them to ANON",
	}
)

type completionQueue struct {
	*ibcore.CQ
	completions, events source
	stamped             bool
}

func (cq *completionQueue) forget(f *file) any {
	if cq.stamped {
		f.clock.count(-1)
	}
	return abi.DestroyCQResp{CompEventsReported: cq.completions.retire(), AsyncEventsReported: cq.events.retire()}
}

// ring returns a queue in the caller's memory.
func (r *request) ring(buffer, record uint64, shape mlx5.Ring) ring.Memory {
	if !r.closed && r.pages.holds(r.proc.Mem, buffer) {
		r.fail(errContiguous.Because(
			"libmlx5 has been told to map its queues from the device, which rxed cannot serve"))
	}
	if r.err != nil {
		return ring.Memory{Shape: shape}
	}
	// Linux pins a queue as it does a region.
	err := cmp.Or(r.proc.Mem.Populate(buffer, uint64(shape.Size())), r.proc.Mem.Populate(record, 1))
	if err != nil {
		r.fail(nic.ErrNotPinnable.Because("some of the queue's %d bytes at %#x are %v", shape.Size(), buffer, err))
	}
	return ring.Memory{Space: r.proc.Mem, Buffer: buffer, Record: record, Shape: shape}
}

// cqShape returns the ring of a CQ for cqe completions: it has one entry more.
func (r *request) cqShape(cqe, entrySize uint32) mlx5.Ring {
	switch {
	case cqe == 0 || cqe > nic.MaxCQEs:
		r.fail(errBadCQ.Because("cqe comes to %d once libmlx5 has rounded it, and must be from 1 to max_cqe, %d",
			cqe, nic.MaxCQEs))
	case entrySize != mlx5.CQESize && entrySize != 2*mlx5.CQESize:
		r.fail(errBadCQ.Because("cqe_size is %d, and must be 64 or 128", entrySize))
	}
	return mlx5.NewRing(int(cqe)+1, int(entrySize))
}

func createCQ(r *request) error {
	cmd := inputPrefix[abi.Mlx5CreateCQ](r, abi.DriverIn)
	flags, vector := r.optional(abi.CreateCQFlags), r.number(abi.CreateCQVector)
	userHandle := r.number(abi.CreateCQUserHandle)
	cq := &completionQueue{events: r.asyncSource(abi.CreateCQEventFD, userHandle)}
	config := ibcore.CQConfig{
		Memory:        r.ring(cmd.BufAddr, cmd.DBAddr, r.cqShape(uint32(r.number(abi.CreateCQEntries)), cmd.CQESize)),
		IgnoreOverrun: flags&abi.CQIgnoreOverrun != 0, OnEvent: cq.events.async,
	}
	if r.has(abi.CreateCQChannel) {
		channel := r.channel("channel", abi.CreateCQChannel, compEventSize)
		cq.completions = source{channel: channel, userHandle: userHandle}
		config.OnCompletion, config.Channel = cq.completions.completion, cq.completions.channel
	}
	return r.do(func() (err error) {
		// Every CQE has a timestamp, and every entry is written whole.
		const knownFlags, knownDriverFlags = abi.CQTimestamps | abi.CQIgnoreOverrun, abi.Mlx5CQPad | abi.Mlx5CQUARPage
		switch {
		case vector >= completionVectors:
			return errBadCQ.Because("comp_vector is %d, and must be below num_comp_vectors, %d",
				int32(vector), completionVectors)
		case flags&^knownFlags != 0 || cmd.Flags&^knownDriverFlags != 0 || cmd.CQECompEn != 0:
			return errUnsupported.Because("rxed has no CQs with flags %#x, mlx5 flags %#x and cqe_comp_en %d",
				flags, cmd.Flags, cmd.CQECompEn)
		}
		if config.Doorbell, err = r.armDoorbell(&cmd); err != nil {
			return err
		}
		if cq.CQ, err = r.owner.CreateCQ(config); err != nil {
			return err
		}
		cq.stamped = flags&abi.CQTimestamps != 0
		if cq.stamped {
			r.clock.count(1)
		}
		r.outputHandle(abi.CreateCQHandle, r.add(cq))
		r.output(abi.CreateCQEntriesOut, uint32(cq.Shape.Entries()-1))
		r.output(abi.DriverOut, abi.Mlx5CreateCQResp{CQN: cq.Number})
		return nil
	})
}

func resizeCQ(r *request) error {
	cmd, driver := input[abi.ResizeCQ](r, abi.CoreIn), input[abi.Mlx5ResizeCQ](r, abi.DriverIn)
	cq := lookup[*completionQueue](r, "cq", cmd.CQHandle)
	memory := r.ring(driver.BufAddr, 0, r.cqShape(cmd.CQE, uint32(driver.CQESize)))
	return r.do(func() error {
		if cq.Space != memory.Space {
			return errBadCQ.Because("%s lies in the memory of another process", cq.String())
		}
		r.output(abi.CoreOut, abi.ResizeCQResp{CQE: uint32(memory.Shape.Entries() - 1)})
		return cq.Resize(memory.Buffer, memory.Shape)
	})
}

func modifyCQ(r *request) error {
	cmd := input[abi.ModifyCQ](r, abi.CoreIn)
	cq := lookup[*completionQueue](r, "cq", cmd.CQHandle)
	return r.do(func() error {
		switch {
		case cmd.AttrMask != abi.CQModerate:
			return errBadCQ.Because("attr_mask is %#x, and must be IBV_CQ_ATTR_MODERATE", cmd.AttrMask)
		case cmd.Period > maxModerationPeriod:
			return errBadCQ.Because("moderate.cq_period is %d, and can be %d at most", cmd.Period, maxModerationPeriod)
		}
		cq.Moderate(int(cmd.Count), time.Duration(cmd.Period)*time.Microsecond)
		return nil
	})
}
