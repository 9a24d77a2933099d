package ibcore

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
)

var (
	errWrongCall   = &diag.Reason{Name: "command_in_wrong_call", Errno: syscall.EINVAL}
	errWrongObject = &diag.Reason{Name: "command_for_another_object", Errno: syscall.EINVAL}
	errBadVector   = &diag.Reason{Name: "bad_completion_vector", Errno: syscall.EINVAL}
)

// CompletionVectors is how many interrupts a device has for completion events. Each has
// an event queue (EQ), numbered after the kernel's own.
const (
	CompletionVectors = 63
	firstCompletionEQ = 4
)

// Devx is a context's own way to the firmware. The program writes whole commands. The
// kernel only sorts them into kinds, and remembers what they made so that it can clean up.
type Devx struct {
	DevxDriver

	ctx      *Context
	caller   firmware.Caller
	umems    map[uint32]*Umem
	lastUmem uint32
}

// DevxDriver is the part of a firmware.Host that needs a program's descriptors and mappings.
type DevxDriver interface {
	Doorbells(uar uint32) (arm, send *nic.Doorbell, err error)
	Raise(firmware.Event)
}

// A DevxObject is what one command has made.
type DevxObject struct {
	object
	// Number is the one that firmware answered with, and that its events bear.
	Number uint32
}

func (o *DevxObject) String() string { return fmt.Sprint(o.resource) }

// OnCard returns the card's object.
func (o *DevxObject) OnCard() nic.Object { return o.resource }

func (o *DevxObject) prepareToDestroy() error {
	o.ctx.catchUpWith(o.resource)
	return nil
}

// catchUpWith keeps a command from overtaking the sends of the QP that it names.
func (c *Context) catchUpWith(it nic.Object) {
	if q, ok := it.(*nic.QP); ok {
		handle := QP{object: object{ctx: c}, QP: q}
		handle.catchUp()
	}
}

// The commands are the same for every context.
var devxCommands = firmware.Commands()

// NewDevx lets c send commands.
func (c *Context) NewDevx(driver DevxDriver) *Devx {
	// Umems' numbers differ between contexts, so that one used in the wrong context fails.
	x := &Devx{DevxDriver: driver, ctx: c, umems: map[uint32]*Umem{}, lastUmem: c.Number << 10}
	x.caller = firmware.Caller{
		Card: c.Device.Card, Owner: &c.owner, Host: x,
		Commands: devxCommands, Capabilities: firmware.DEVXCapabilities(),
	}
	return x
}

// EQOf returns the number of a completion vector's EQ.
func EQOf(vector uint32) (uint32, error) {
	if vector >= CompletionVectors {
		return 0, errBadVector.Because(
			"the vector is %d, and must be below num_comp_vectors, %d", vector, CompletionVectors)
	}
	return firstCompletionEQ + vector, nil
}

// EQ implements firmware.Host. The kernel reads all the EQs, so it is all one which.
func (x *Devx) EQ(number uint32) (func(firmware.Event), error) {
	if number-firstCompletionEQ >= CompletionVectors {
		return nil, nic.ErrNoObject.Because("no EQ for completions is %d; mlx5dv_devx_query_eqn gives one", number)
	}
	return x.Raise, nil
}

// General executes a command that concerns no object.
func (x *Devx) General(in, out []byte) error {
	if err := checkKind(firmware.General, in); err != nil {
		return err
	}
	_, err := x.execute(in, out)
	return err
}

// Create executes a command that makes an object.
func (x *Devx) Create(in, out []byte) (*DevxObject, error) {
	if err := checkKind(firmware.Create, in); err != nil {
		return nil, err
	}
	it, err := x.execute(in, out)
	if err != nil {
		return nil, err
	}
	o, k := &DevxObject{Number: ifc.Object.Number.Get32(out)}, kindDevx
	if _, ok := it.(*nic.QP); ok {
		k = kindQP
	}
	x.ctx.adopt(o, k, it)
	return o, nil
}

// Apply executes a command that modifies or queries an object, which verbs may have
// made. The number in the mailbox must be that object's.
func (x *Devx) Apply(kind firmware.Kind, to Object, in, out []byte) error {
	if err := checkKind(kind, in); err != nil {
		return err
	}
	op, target := firmware.OpcodeOf(in), to.base().resource
	if h, ok := devxCommands[op]; ok {
		if named, err := h.Find(&x.caller, in); err != nil || named != target {
			return errWrongObject.Because("the call is for %s, but its %v names another object", to.String(), op)
		}
	}
	x.ctx.catchUpWith(target)
	_, err := x.execute(in, out)
	return err
}

// execute fails with EREMOTEIO if firmware refuses. The status is then in out.
func (x *Devx) execute(in, out []byte) (nic.Object, error) {
	if err := x.ctx.Failure(); err != nil {
		return nil, err
	}
	it, err := x.caller.Execute(in, out)
	if err != nil {
		return nil, errors.Join(syscall.EREMOTEIO, err)
	}
	return it, nil
}

var callFor = map[firmware.Kind]string{
	firmware.General: "mlx5dv_devx_general_cmd",
	firmware.Create:  "mlx5dv_devx_obj_create",
	firmware.Modify:  "mlx5dv_devx_obj_modify",
	firmware.Query:   "mlx5dv_devx_obj_query",
	firmware.Destroy: "mlx5dv_devx_obj_destroy, which writes the command itself",
}

// checkKind leaves it to firmware to refuse an opcode that it does not have.
func checkKind(kind firmware.Kind, in []byte) error {
	op := firmware.OpcodeOf(in)
	if h, ok := devxCommands[op]; ok && h.Kind != kind {
		return errWrongCall.Because("the opcode is %v, which needs %s", op, callFor[h.Kind])
	}
	return nil
}
