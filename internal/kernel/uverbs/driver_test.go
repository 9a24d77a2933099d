package uverbs

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/qp"
)

func startWithBasics(t testing.TB) (*card, *program) {
	c := newCard(t)
	p := c.start(t)
	p.must(basics()...)
	return c, p
}

func TestEveryVerb(t *testing.T) {
	c, p := startWithBasics(t)
	p.must(everything()...)
	assert.Empty(t, c.events)
	assert.Equal(t, []int{0}, c.status().clients)
}

func TestRefusals(t *testing.T) {
	sized := func(change func(*qpSize)) []byte {
		size := smallQP
		change(&size)
		return createQPOf(qp.RC, size)
	}
	unwritable := word(abi.CoreOut, memorySize)
	unwritable.Len = 4

	for name, test := range map[string]struct {
		command []byte
		errno   syscall.Errno
		says    string
		routine bool
	}{
		"probe": {
			ioctlOf(abi.ObjectDevice, abi.MethodInvokeWrite, in(abi.WriteCmd, uint64(1))), syscall.ENOSPC,
			"ioctls", true,
		},
		"unknown method":    {ioctlOf(abi.ObjectMR, 99), syscall.EPROTONOSUPPORT, "method 0x63", true},
		"unknown attribute": {allocPDOf(word(0x777, 0)), syscall.EPROTONOSUPPORT, "attribute 0x777", true},
		"pacing":            {ioctlOf(abi.ObjectPacing, 0x1000, word(0x1005, 0)), syscall.EOPNOTSUPP, "pacing", true},
		"no DEVX":           {ioctlOf(abi.ObjectDevxObj, abi.MethodDevxCreate), syscall.EINVAL, "FLAGS_DEVX", false},
		"raw packet":        {createQPOf(abi.QPTypeRawPacket, smallQP), syscall.EOPNOTSUPP, "raw packet", true},
		"DC of no type":     {createQPOf(abi.QPTypeDriver, smallQP), syscall.EINVAL, "dc_type", false},

		"wrong length":        {allocPDOf()[1:], syscall.EINVAL, "attributes", false},
		"short request":       {writeOf(abi.CmdRegMR, [2]uint64{}), syscall.ENOSPC, "16 bytes, not 40", false},
		"unwritable response": {allocPDOf(unwritable), syscall.EFAULT, "response", false},
		"second context":      {basics()[0], syscall.EINVAL, "already", false},
		"handle of a CQ": {
			destroyOf(abi.ObjectQP, abi.MethodDestroyQP, cqHandle), syscall.EINVAL, "qp has the handle 2", false,
		},
		"handle of 33 bits": {
			destroyOf(abi.ObjectQP, abi.MethodDestroyQP, 1<<32|qpHandle), syscall.ENOENT, "qp has the handle", false,
		},
		"in use": {
			destroyOf(abi.ObjectCQ, abi.MethodDestroyCQ, cqHandle), syscall.EBUSY, "QP 0x101", false,
		},
		"wrong channel": {createCQOf(asyncFD), syscall.EBADF, "channel has descriptor 0", false},
		"no GRH":        {moveOf(qp.Init, qp.RTR, 0), syscall.EINVAL, "is_global", false},
		"iova": {
			writeOf(abi.CmdRegMR, abi.RegMR{PDHandle: pdHandle, Start: bufferAddr + 1, Length: 1}), syscall.EINVAL,
			"iova", false,
		},

		"max_send_wr": {
			sized(func(s *qpSize) { s.MaxSendWR, s.blocks = 8193, 1<<16 }),
			syscall.EINVAL, "cap.max_send_wr is 8193; the largest that fits is 8192", false,
		},
		"max_send_sge": {
			sized(func(s *qpSize) { s.MaxSendSGE, s.MaxInlineData, s.blocks = 53, 892, 128 }),
			syscall.EINVAL, "cap.max_send_sge is 53; the largest that fits this QP's WQEs is 52", false,
		},
		"max_inline_data": {
			sized(func(s *qpSize) { s.MaxInlineData, s.blocks = 892, 128 }),
			syscall.EINVAL, "the largest that fits this QP's WQEs is 828", false,
		},
		"search for max_inline_data": {
			sized(func(s *qpSize) { s.MaxSendWR, s.MaxInlineData, s.blocks = 1, 892, 32 }),
			syscall.EINVAL, "cap.max_inline_data", true,
		},
		"max_recv_wr": {
			sized(func(s *qpSize) { s.MaxRecvWR, s.recvs = 32769, 1<<16 }),
			syscall.EINVAL, "cap.max_recv_wr is 32769; the largest that fits is 32768", false,
		},
		"max_recv_sge": {
			sized(func(s *qpSize) { s.MaxRecvSGE, s.recvShift = 33, 10 }),
			syscall.EINVAL, "cap.max_recv_sge is 33; the largest that fits is 32", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, p := startWithBasics(t)
			before := c.status()
			assert.Equal(t, test.errno, p.ioctl(test.command))
			require.Len(t, c.events, 1)
			assert.ErrorContains(t, c.events[0].Failure, test.says)
			assert.Equal(t, test.routine, c.events[0].Failure.Reason.Routine)
			assert.Equal(t, before, c.status())
		})
	}
}

func TestVerbsNeedAContext(t *testing.T) {
	assert.Equal(t, syscall.EINVAL, newCard(t).start(t).ioctl(allocPDOf()))
}

func TestProgramCannotShrinkThePages(t *testing.T) {
	assert.ErrorIs(t, newCard(t).start(t).node.Truncate(0), syscall.EPERM)
}

func TestCloseLooksLikeAFailedDevice(t *testing.T) {
	c, p := startWithBasics(t)
	p.file.Close()
	events, err := io.ReadAll(p.fds[asyncFD])
	require.NoError(t, err)
	assert.Equal(t, asyncEvent(0, diag.DeviceFatal), events)
	assert.Empty(t, c.status().clients)
	for _, command := range slices.Concat(basics(), everything()) {
		assert.Equal(t, syscall.EIO, p.ioctl(command))
	}
}

func TestPortEventsNameThePort(t *testing.T) {
	c, p := startWithBasics(t)
	c.Core().Lock()
	c.SetDown(true)
	c.Core().Unlock()
	var event abi.AsyncEvent
	require.NoError(t, binary.Read(p.fds[asyncFD], binary.NativeEndian, &event))
	assert.Equal(t, abi.AsyncEvent{Element: 1, EventType: uint32(diag.PortError)}, event)

	p.must(ioctlOf(abi.ObjectDevice, abi.MethodQueryPort, in(abi.QueryPortNum, uint64(1)),
		out(abi.QueryPortOut, abi.PortAttr{})))
	assert.EqualValues(t, abi.PortDown, result[abi.PortAttr](p, abi.QueryPortOut).State)
}

func TestClosedContextsMemoryIsFreeAtOnce(t *testing.T) {
	c := newCard(t)
	for range 50 {
		p := c.start(t)
		p.must(basics()[0], allocDMOf(nic.DeviceMemory))
		require.NoError(t, p.node.Close())
	}
}

func TestQPsSpreadOverRegisters(t *testing.T) {
	_, p := startWithBasics(t)
	load := map[uint32]int{}
	for range 70 { // basics made one more
		p.must(createQPOf(qp.RC, smallQP))
		load[result[abi.Mlx5CreateQPResp](p, abi.DriverOut).BfregIndex]++
	}
	assert.Equal(t, map[uint32]int{1: 15, 4: 17, 5: 17, 8: 18, 9: 3}, load)
}

func TestDeviceMemoryNeverOverlaps(t *testing.T) {
	p, theirs, err := newPages()
	require.NoError(t, err)
	defer p.free()
	defer theirs.Close()
	random, page := rand.New(rand.NewPCG(1, 1)), uint64(pageSize)
	for range 2000 {
		if n := len(p.allocations); n > 20 {
			p.allocations[random.IntN(n)].forget(&file{pages: p})
		}
		dm := &deviceMemory{DM: &ibcore.DM{Size: 64 * (1 + random.Uint64N(100))}}
		alignment := uint64(1) << random.IntN(nic.LogUARSize+1)
		require.True(t, p.place(dm, alignment))
		require.Zero(t, dm.offset%alignment)
		require.LessOrEqual(t, dm.offset%page+dm.Size, roundUp(dm.Size, page), "it passes the pages that libmlx5 maps")
		for i, next := range p.allocations[1:] {
			require.LessOrEqual(t, p.allocations[i].offset+p.allocations[i].Size, next.offset)
		}
	}
}

// TestEveryByteSpoilt sends each command with each of its bytes wrong in turn,
// while the objects that it names exist.
func TestEveryByteSpoilt(t *testing.T) {
	c, p := startWithBasics(t)
	commands := everything()
	p.must(commands[:uarHandle-qpHandle]...)
	for _, command := range slices.Concat(basics(), commands) {
		for i := range command {
			for _, change := range []byte{0x01, 0xff} {
				command[i] ^= change
				c.try(p, command)
				command[i] ^= change
			}
		}
	}
	p.exit()
	assert.Empty(t, c.status().clients)
}

// try sends a command which, if it is refused, must be explained.
func (c *card) try(p *program, command []byte) {
	c.events = nil
	if p.ioctl(command) != 0 {
		require.NotEmpty(p.t, c.events, "a refusal has no explanation")
		require.NotContains(p.t, c.events[0].Failure.Error(), "%!")
	}
}

// FuzzCommands sends any commands from a program that has the basic objects.
// Another program's must survive, and the first must leave nothing behind.
func FuzzCommands(f *testing.F) {
	separator := []byte("\nnext\n")
	commands := everything()
	f.Add(bytes.Join(commands, separator))
	for _, command := range slices.Concat(basics(), commands) {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		c := newCard(t)
		p, bystander := c.start(t), c.start(t)
		p.must(basics()...)
		bystander.must(basics()[0], allocPDOf(), writeOf(abi.CmdOpenXRCD, abi.OpenXRCD{FD: -1}))
		for command := range bytes.SplitSeq(script, separator) {
			c.try(p, command)
		}
		p.exit()
		status := c.status()
		require.Equal(t, []int{2}, status.clients)
		require.Zero(t, status.queues)
		bystander.must(allocDMOf(nic.DeviceMemory))
	})
}
