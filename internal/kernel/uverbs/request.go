package uverbs

import (
	"encoding/binary"
	"os"
	"slices"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/nic/mem"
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
// So a verb reads all its arguments, and checks err once before it acts.
type request struct {
	proc   *task.Process
	addr   uint64
	header abi.IoctlHeader
	attrs  []abi.Attr
	err    error

	outputs  []mem.Span
	installs []task.Install
}

// readRequest copies in the header and attributes at addr.
func readRequest(p *task.Process, addr uint64) (*request, error) {
	r := &request{proc: p, addr: addr}
	decode(r.copyIn(addr, headerSize), &r.header)
	if r.err != nil {
		return nil, r.err
	}
	h := r.header
	if int(h.Length) != headerSize+attrSize*int(h.NumAttrs) || h.Length > maxIoctlSize {
		return nil, errMalformed.Because("the command is %d bytes long and has %d attributes", h.Length, h.NumAttrs)
	}
	r.attrs = make([]abi.Attr, h.NumAttrs)
	decode(r.copyIn(addr+headerSize, attrSize*len(r.attrs)), r.attrs)
	return r, r.err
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
	decode(b, &v)
	return v
}

// decode fills v from b, as if b went on with zeros.
func decode(b []byte, v any) {
	b = append(b, make([]byte, max(binary.Size(v)-len(b), 0))...)
	_, _ = binary.Decode(b, binary.NativeEndian, v) // b is long enough
}

func encode(v any) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, v) // every abi type has a fixed size
	return b
}

// room returns the size of an output's buffer, which is 0 if there is none.
func (r *request) room(id abi.AttrID) int {
	if i := r.index(id); i >= 0 {
		return int(r.attrs[i].Len)
	}
	return 0
}

// output returns v to the program, if it asked. An older library gets the part
// that it knows, and a newer one zeros for what rxed does not.
func (r *request) output(id abi.AttrID, v any) {
	if n := r.room(id); n > 0 {
		b := make([]byte, n)
		copy(b, encode(v))
		r.outputs = append(r.outputs, mem.Span{Addr: r.word(id), Data: b})
	}
}

// outputHandle returns a new object's handle in the attribute itself.
func (r *request) outputHandle(id abi.AttrID, h handle) {
	_, addr := r.attr(id)
	r.outputs = append(r.outputs, mem.Span{Addr: addr, Data: encode(uint64(h))})
}

// commit copies the outputs to the program.
func (r *request) commit() error {
	for _, out := range r.outputs {
		if r.err != nil {
			break
		}
		if err := r.proc.Mem.CopyOut(out.Addr, out.Data); err != nil {
			r.fail(errBadPointer.Because("cannot write %d bytes of the response at %#x: %v", len(out.Data), out.Addr, err))
		}
	}
	return r.err
}

// install gives the program a descriptor for f, whose number goes in the size
// bytes at addr.
func (r *request) install(f *os.File, addr uint64, size int, lastWords []byte) {
	r.installs = append(r.installs, task.Install{File: f, Addr: addr, Size: size, LastWords: lastWords})
}
