package ucma

import (
	"context"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/task"
)

const headerSize = 8

// A request is one write(2).
type request struct {
	*channel
	ctx    context.Context
	proc   *task.Process
	fd     int
	verb   string
	header abi.CMHeader
	body   []byte
	args   func() string // for a trace
}

// Call implements task.File.
func (c *channel) Call(ctx context.Context, p *task.Process, call task.Call) task.Result {
	if call.Op != task.Write {
		return task.Result{Errno: syscall.ENOTTY}
	}
	r := &request{channel: c, ctx: ctx, proc: p, fd: call.FD, verb: "a write to rdma_cm"}
	malformed, stranger := r.read(call.Addr, call.Len), c.opener.compare(p)

	c.core.Lock()
	defer c.core.Unlock()
	var err error
	switch command, known := commands[r.header.Cmd]; {
	case c.failed:
		err = syscall.EIO
	case c.gone && r.header.Cmd != abi.CMGetEvent:
		err = syscall.EBADF
	case malformed != nil:
		err = r.refuse(malformed)
	case !known:
		err = r.refuse(errUnsupported.Because("rdma_cm has no command %d", r.header.Cmd))
	default:
		r.verb = command.verb
		if err = r.tolerateStranger(stranger); err == nil {
			err = command.run(r)
		}
	}
	if err != nil {
		return task.Result{Errno: diag.Errno(err)}
	}
	return task.Result{Value: int64(call.Len)}
}

func (r *request) read(addr, n uint64) *diag.Failure {
	const longest = 1024 // no command comes near; the rest of a longer one is ignored
	if n < headerSize {
		return errMalformed.Because("%d bytes are too few for a command", n)
	}
	b := make([]byte, min(n, longest))
	if err := r.proc.Mem.CopyIn(addr, b); err != nil {
		return badPointer("the command", addr, err)
	}
	r.header = codec.Decode[abi.CMHeader](b)
	if uint64(r.header.In) > n-headerSize {
		return errMalformed.Because(
			"the command says that it has %d bytes, and %d were written", r.header.In, n-headerSize)
	}
	r.body = b[headerSize:min(len(b), headerSize+int(r.header.In))]
	return nil
}

func badPointer(what string, addr uint64, err error) *diag.Failure {
	return errBadPointer.Because("%s, at %#x, is %v", what, addr, err)
}

// refuse reports a failure that is found here. Those of package cma report themselves.
func (r *request) refuse(why *diag.Failure) error {
	r.core.ReportRefusal(r.call(), why)
	return why
}

func (r *request) call() ibcore.Call {
	return ibcore.Call{Verb: r.verb, PID: r.proc.PID, CM: true, Caller: r.caller()}
}

func (r *request) caller() ibcore.Caller {
	return ibcore.Caller{
		Dying: r.proc.Gone, ReadProcFile: r.proc.Mem.ReadProcFile, PID: r.proc.PID, Mem: r.proc.Mem, Args: r.args,
	}
}

// tolerate is ibcore.Core.Tolerate, for a failure that is found here.
func (r *request) tolerate(why *diag.Failure) error {
	if r.core.Tolerate(r.call(), why) != nil {
		return r.refuse(why)
	}
	return nil
}

// reply stores as much of a response as the library has room for.
func (r *request) reply(addr uint64, response any) error {
	if why := r.copyOut(addr, response); why != nil {
		return r.refuse(why)
	}
	return nil
}

// copyOut is reply for a caller that reports its own failures.
func (r *request) copyOut(addr uint64, response any) *diag.Failure {
	b := codec.Encode(response)
	if err := r.proc.Mem.CopyOut(addr, b[:min(len(b), int(r.header.Out))]); err != nil {
		return badPointer("the response", addr, err)
	}
	return nil
}

// withID runs a command on the ID that it names.
func (r *request) withID(handle uint32, run func(*cmID) error) error {
	return r.withIDOf(r.channel, handle, run)
}

func (r *request) withIDOf(c *channel, handle uint32, run func(*cmID) error) error {
	id := c.ids[handle]
	if id == nil {
		return r.refuse(errNoSuchID.Because("the channel has no ID %d", handle))
	}
	id.PID, id.Caller = r.proc.PID, r.caller() // a server may have forked
	return run(id)
}
