package uverbs

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/roce"
)

var (
	errNoDevx    = &diag.Reason{Name: "context_without_devx", Errno: syscall.EINVAL}
	errPageSizes = &diag.Reason{Name: "bad_page_sizes", Errno: syscall.EINVAL}
)

// devx is what a file keeps for a program that sends firmware commands of its own.
type devx struct {
	*ibcore.Devx
	file *file
	// allowed says that the library asked for DEVX. Any context may query capabilities.
	allowed bool

	// The card reads these, so they change only under the fabric's lock too.
	channels      map[*channel]channelUse
	subscriptions map[eventKey][]*subscription
	subscribed    int
}

func newDevx(f *file, allowed bool) *devx {
	x := &devx{
		file: f, allowed: allowed,
		channels: map[*channel]channelUse{}, subscriptions: map[eventKey][]*subscription{},
	}
	x.Devx = f.owner.NewDevx(x)
	return x
}

// Doorbells implements ibcore.DevxDriver.
func (x *devx) Doorbells(number uint32) (arm, send *nic.Doorbell, err error) {
	owner := x.file.owner
	u, err := owner.Device.FindUAR(owner.Owner(), number)
	if err != nil {
		return nil, nil, err
	}
	return u.Arm(), u.Sends(), nil
}

type devxObject struct {
	*ibcore.DevxObject
	events []eventKey // that have subscriptions
}

func (o *devxObject) forget(f *file) any {
	for _, key := range o.events {
		f.devx.unsubscribe(key, func(*subscription) bool { return true })
	}
	return nil
}

// needDevx fails a request of a context that was opened without it.
func (r *request) needDevx() {
	if !r.devx.allowed {
		r.fail(errNoDevx.Because("the context was opened without MLX5DV_CONTEXT_FLAGS_DEVX"))
	}
}

// mailboxes returns a command's input, and room for its output.
func (r *request) mailboxes(inID abi.AttrID, outSize int) (in, out []byte) {
	in, out = r.bytes(inID), make([]byte, outSize)
	if len(in) < ifc.In.Size || len(out) < ifc.Out.Size {
		r.fail(errMalformed.Because(
			"the mailboxes have %d and %d bytes, and each needs at least %d", len(in), len(out), ifc.In.Size))
	}
	ifc.Out.Status.Set(out, uint64(ifc.StatusInternal)) // what a fault rule's EREMOTEIO comes with
	return in, out
}

// answer is do for a command. If firmware refuses it, the program still gets the output.
func (r *request) answer(id abi.AttrID, out []byte, act func() error) error {
	err := r.do(func() error {
		err := act()
		r.output(id, out)
		return err
	})
	if errors.Is(err, syscall.EREMOTEIO) && r.room(id) > 0 {
		if r.proc.Mem.CopyOut(r.word(id), out) != nil {
			return syscall.EFAULT
		}
	}
	return err
}

func devxGeneral(r *request) error {
	in, out := r.mailboxes(abi.DevxGeneralIn, r.room(abi.DevxGeneralOut))
	if firmware.OpcodeOf(in) != ifc.OpQueryHCACap {
		r.needDevx()
	}
	return r.answer(abi.DevxGeneralOut, out, func() error { return r.devx.General(in, out) })
}

func devxCreate(r *request) error {
	r.needDevx()
	in, out := r.mailboxes(abi.DevxIn, r.room(abi.DevxOut))
	return r.answer(abi.DevxOut, out, func() error {
		o, err := r.devx.Create(in, out)
		if err == nil {
			r.outputHandle(abi.DevxHandle, r.add(&devxObject{DevxObject: o}))
		}
		return err
	})
}

// devxTarget returns the object of a command, which verbs may have made.
func (r *request) devxTarget() ibcore.Object {
	r.needDevx()
	it := object[ibcore.Object](r, "obj", abi.DevxHandle)
	if o, ok := it.(*devxObject); ok {
		if _, isQP := o.OnCard().(*nic.QP); isQP {
			r.qpn = roce.QPN(o.Number)
		}
	}
	return it
}

func devxModify(r *request) error { return r.devxApply(firmware.Modify) }

func devxQuery(r *request) error { return r.devxApply(firmware.Query) }

func (r *request) devxApply(kind firmware.Kind) error {
	it := r.devxTarget()
	in, out := r.mailboxes(abi.DevxIn, r.room(abi.DevxOut))
	return r.answer(abi.DevxOut, out, func() error { return r.devx.Apply(kind, it, in, out) })
}

func devxDestroy(r *request) error {
	r.devxTarget()
	return destroy[*devxObject]("obj", abi.DevxHandle)(r)
}

func registerUmem(r *request) error {
	r.needDevx()
	memory := ibcore.Region{
		Space: r.proc.Mem, Addr: r.number(abi.UmemAddr), Len: r.number(abi.UmemLength),
		Access: access(uint32(r.optional(abi.UmemAccess))),
	}
	switch sizes := r.optional(abi.UmemPageSizes); {
	case r.has(abi.UmemDmabuf):
		r.fail(errUnsupported.Because("rxed has no dma-buf memory"))
	case r.has(abi.UmemPageSizes) && sizes>>nic.LogUARSize == 0:
		r.fail(errPageSizes.Because("pgsz_bitmap is %#x, and the card's smallest page has 4096 bytes", sizes))
	}
	r.populate(&memory)
	return r.do(func() error {
		u, err := r.devx.RegisterUmem(memory)
		if err != nil {
			return err
		}
		r.outputHandle(abi.UmemHandle, r.add(u))
		r.output(abi.UmemID, u.Number)
		return nil
	})
}

func deregisterUmem(r *request) error { return destroy[*ibcore.Umem]("umem", abi.UmemHandle)(r) }

func queryEQN(r *request) error {
	vector := uint32(r.number(abi.QueryEQNVector))
	return r.do(func() error {
		number, err := ibcore.EQOf(vector)
		r.output(abi.QueryEQNNumber, number)
		return err
	})
}

// queryUAR serves a library that maps pages of doorbells without asking for them.
func queryUAR(r *request) error {
	register := r.number(abi.QueryUARRegister)
	return r.do(func() error {
		if register >= staticRegisters {
			return errBadUAR.Because("the register is %d, and the context has %d", register, staticRegisters)
		}
		u, err := r.staticUAR(abi.Mlx5PageDynamic + int(register)/nic.BlueFlamesPerUAR)
		if err == nil {
			r.output(abi.QueryUARNumber, u.Number)
		}
		return err
	})
}

// devxArguments describes a call that carries a command, for a trace. It returns "" for any other.
func (r *request) devxArguments() string {
	var id abi.AttrID
	switch h := r.header; {
	case h.Object == abi.ObjectDevx && h.Method == abi.MethodDevxGeneral:
		id = abi.DevxGeneralIn
	case h.Object == abi.ObjectDevxObj && r.has(abi.DevxIn):
		id = abi.DevxIn
	default:
		return ""
	}
	in := r.bytes(id)
	words := fmt.Sprintf("opcode=%v op_mod=%#x", firmware.OpcodeOf(in), ifc.In.OpMod.Get(in))
	if r.header.Method != abi.MethodDevxCreate && id == abi.DevxIn {
		words += " obj=" + r.nameOf(r.word(abi.DevxHandle))
	}
	return words
}
