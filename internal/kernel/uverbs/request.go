package uverbs

import (
	"context"
	"encoding/binary"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/roce"
)

var (
	errMalformed  = &diag.Reason{Name: "malformed_command", Errno: syscall.EINVAL}
	errBadPointer = &diag.Reason{Name: "bad_command_pointer", Errno: syscall.EFAULT}
	errNoRoom     = &diag.Reason{Name: "command_too_short", Errno: syscall.ENOSPC}
)

const (
	headerSize     = 24
	attrSize       = 16
	attrDataOffset = 8
	maxIoctlSize   = 4096 // Linux's limit
)

// A request is one ioctl: its attributes, and the reply so far.
//
// The first attribute that is missing or malformed sets err, and reads as zero.
// So a verb reads all its arguments, and do checks err once before it acts.
type request struct {
	*file
	ctx    context.Context
	proc   *task.Process
	addr   uint64
	header abi.IoctlHeader
	attrs  []abi.Attr
	err    error

	verb string
	qpn  roce.QPN // of the QP that it concerns, if any

	outputs  []mem.Span
	installs []task.Install
	undo     func() // takes back what the verb made
}

func (r *request) device() *ibcore.Device { return r.driver.device }

func (r *request) call() ibcore.Call {
	call := r.owner.Call(r.verb, r.qpn)
	call.Caller = ibcore.Caller{
		Dying: r.proc.Gone, ReadProcFile: r.proc.Mem.ReadProcFile,
		PID: r.proc.PID, Mem: r.proc.Mem, Command: r.addr, Args: r.describe,
	}
	return call
}

// read copies in the header and the attributes.
func (r *request) read() {
	r.header = codec.Decode[abi.IoctlHeader](r.copyIn(r.addr, headerSize))
	switch h := r.header; {
	case r.err != nil:
	case int(h.Length) != headerSize+attrSize*int(h.NumAttrs) || h.Length > maxIoctlSize:
		r.fail(errMalformed.Because("the command is %d bytes long and has %d attributes", h.Length, h.NumAttrs))
	default:
		r.attrs = make([]abi.Attr, h.NumAttrs)
		codec.DecodeInto(r.copyIn(r.addr+headerSize, attrSize*len(r.attrs)), r.attrs)
	}
}

func (r *request) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *request) copyIn(addr uint64, n int) []byte {
	b := make([]byte, n)
	if err := r.proc.Mem.CopyIn(addr, b); err != nil {
		r.fail(errBadPointer.Because("cannot read %d bytes of the command at %#x: %v", n, addr, err))
	}
	return b
}

func (r *request) index(id abi.AttrID) int {
	return slices.IndexFunc(r.attrs, func(a abi.Attr) bool { return a.ID == id })
}

func (r *request) has(id abi.AttrID) bool { return r.index(id) >= 0 }

// attr returns an attribute that the verb cannot do without, and the address of
// its data field.
func (r *request) attr(id abi.AttrID) (a abi.Attr, dataAddr uint64) {
	i := r.index(id)
	if i < 0 {
		r.fail(errMalformed.Because("attribute %#x is missing", id))
		return abi.Attr{}, 0
	}
	return r.attrs[i], r.addr + headerSize + uint64(i)*attrSize + attrDataOffset
}

// word returns a handle or a descriptor.
func (r *request) word(id abi.AttrID) uint64 {
	a, _ := r.attr(id)
	return a.Data
}

// bytes returns an input.
func (r *request) bytes(id abi.AttrID) []byte {
	a, _ := r.attr(id)
	if a.Len <= 8 {
		return binary.NativeEndian.AppendUint64(nil, a.Data)[:a.Len]
	}
	return r.copyIn(a.Data, int(a.Len))
}

// number returns an input of 4 or 8 bytes.
func (r *request) number(id abi.AttrID) uint64 {
	switch b := r.bytes(id); len(b) {
	case 4:
		return uint64(binary.NativeEndian.Uint32(b))
	case 8:
		return binary.NativeEndian.Uint64(b)
	default:
		r.fail(errMalformed.Because("attribute %#x has %d bytes, not 4 or 8", id, len(b)))
		return 0
	}
}

// optional returns a number that is zero if it is left out.
func (r *request) optional(id abi.AttrID) uint64 {
	if !r.has(id) {
		return 0
	}
	return r.number(id)
}

// input returns a structure. Newer libraries may append to it.
func input[T any](r *request, id abi.AttrID) (v T) {
	b := r.bytes(id)
	if size := binary.Size(v); len(b) < size {
		r.fail(errNoRoom.Because("attribute %#x has %d bytes, not %d", id, len(b), size))
	}
	return codec.Decode[T](b)
}

// inputPrefix returns a structure of which older libraries send only a part.
func inputPrefix[T any](r *request, id abi.AttrID) T { return codec.Decode[T](r.bytes(id)) }

// room returns the size of an output's buffer, which is 0 if there is none.
func (r *request) room(id abi.AttrID) int {
	if i := r.index(id); i >= 0 {
		return int(r.attrs[i].Len)
	}
	return 0
}

// fits returns how much of v the program will get.
func (r *request) fits(id abi.AttrID, v any) uint32 { return uint32(min(r.room(id), binary.Size(v))) }

// output returns v to the program, if it asked. An older library gets the part
// that it knows, and a newer one zeros for what rxed does not.
func (r *request) output(id abi.AttrID, v any) {
	if n := r.room(id); n > 0 {
		a := &r.attrs[r.index(id)]
		a.Flags |= abi.AttrValidOutput // which libibverbs passes on to Valgrind
		r.outputs = append(r.outputs, mem.Span{Addr: a.Data, Data: codec.Resize(codec.Encode(v), n)})
	}
}

// outputHandle returns a new object's handle in the attribute itself.
func (r *request) outputHandle(id abi.AttrID, h handle) {
	r.attr(id)
	if r.err == nil {
		r.attrs[r.index(id)].Data = uint64(h)
	}
}

// commit copies the outputs to the program, and then the attributes.
func (r *request) commit() {
	if len(r.outputs) == 0 && r.undo == nil {
		return
	}
	for _, out := range append(r.outputs, mem.Span{Addr: r.addr + headerSize, Data: codec.Encode(r.attrs)}) {
		if r.err != nil {
			return
		}
		if err := r.proc.Mem.CopyOut(out.Addr, out.Data); err != nil {
			r.fail(errBadPointer.Because("cannot write %d bytes of the response at %#x: %v",
				len(out.Data), out.Addr, err))
		}
	}
}
