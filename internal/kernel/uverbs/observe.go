package uverbs

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/qp"
)

// This file is what traces, "rxed status" and --check learn of verbs. None of it changes one.

// describe returns the arguments of a verb, for a trace. It reads them from a copy of
// the request, so that one that is malformed still fails in the verb's own words.
func (r *request) describe() string {
	scratch := *r
	args := scratch.arguments()
	if scratch.err != nil && r.err == nil {
		return ""
	}
	return args
}

func (r *request) arguments() string {
	switch r.verb {
	case "ibv_reg_mr":
		cmd := input[abi.RegMR](r, abi.CoreIn)
		return fmt.Sprintf("pd=%s addr=%#x length=%d iova=%#x access=%v",
			r.nameOf(uint64(cmd.PDHandle)), cmd.Start, cmd.Length, cmd.IOVA, access(cmd.AccessFlags))
	case "ibv_create_cq":
		return fmt.Sprintf("cqe=%d comp_vector=%d channel=%t",
			r.number(abi.CreateCQEntries), r.number(abi.CreateCQVector), r.has(abi.CreateCQChannel))
	case "ibv_create_qp":
		words := []string{fmt.Sprint("qp_type=", qp.Type(r.number(abi.CreateQPType)))}
		for _, link := range []struct {
			name string
			id   abi.AttrID
		}{
			{"pd", abi.CreateQPPD}, {"send_cq", abi.CreateQPSendCQ},
			{"recv_cq", abi.CreateQPRecvCQ}, {"srq", abi.CreateQPSRQ},
		} {
			if r.has(link.id) {
				words = append(words, link.name+"="+r.nameOf(r.word(link.id)))
			}
		}
		return strings.Join(append(words, fields[abi.QPCap](r, abi.CreateQPCap)), " ")
	case "ibv_modify_qp":
		cmd := input[abi.ModifyQP](r, abi.CoreIn)
		mask, state := qp.Mask(cmd.AttrMask), ""
		if mask&qp.AttrState != 0 {
			state = fmt.Sprintf("qp_state=%v ", qp.State(cmd.QPState))
		}
		cmd.AttrMask, cmd.QPState, cmd.QPHandle = 0, 0, 0
		return strings.TrimSpace(fmt.Sprintf("%sattr_mask=%v %s", state, mask, codec.Describe(cmd, gidText)))
	}
	if describe := commandFields[r.verb]; describe != nil {
		return describe(r, abi.CoreIn)
	}
	return cmp.Or(r.devxArguments(), r.attributes())
}

var commandFields = map[string]func(*request, abi.AttrID) string{
	"ibv_rereg_mr": fields[abi.ReregMR], "ibv_alloc_mw": fields[abi.AllocMW], "ibv_create_ah": fields[abi.CreateAH],
	"ibv_resize_cq": fields[abi.ResizeCQ], "ibv_modify_cq": fields[abi.ModifyCQ],
	"ibv_modify_srq": fields[abi.ModifySRQ], "ibv_open_qp": fields[abi.OpenQP],
	"ibv_attach_mcast": fields[abi.Mcast], "ibv_detach_mcast": fields[abi.Mcast],
}

func fields[T any](r *request, id abi.AttrID) string {
	return codec.Describe(inputPrefix[T](r, id), gidText)
}

func gidText(_ string, b []byte) string {
	if gid, ok := netip.AddrFromSlice(b); ok {
		return gid.Unmap().String()
	}
	return ""
}

// attributes describes a method by the objects and numbers that it is given, in order.
func (r *request) attributes() string {
	var words []string
	for _, a := range r.attrs {
		o, isHandle := r.objects[handle(a.Data)].(fmt.Stringer)
		switch {
		case r.has(abi.WriteCmd) && r.header.Object == abi.ObjectDevice && r.header.Method == abi.MethodInvokeWrite:
		case a.Len == 0 && isHandle:
			words = append(words, o.String())
		case (a.Len == 4 || a.Len == 8) && a.Data < 1<<32: // a larger one is a pointer
			words = append(words, fmt.Sprint(a.Data))
		}
	}
	return strings.Join(words, ", ")
}

// nameOf returns the number of the object that has a handle.
func (r *request) nameOf(h uint64) string {
	if o, ok := r.objects[handle(h)].(fmt.Stringer); ok {
		name := o.String()
		return name[strings.LastIndexByte(name, ' ')+1:]
	}
	return "none"
}

// expectAcks is called before an object is destroyed. The function that it returns takes
// the response, which has the library wait for acknowledgements.
func (r *request) expectAcks(h handle) func(response any) {
	var acks ibcore.Acks
	switch o := r.objects[h].(type) {
	case *completionQueue:
		acks = ibcore.Acks{Object: o.String(), Struct: ibcore.LibraryCQAsync, Addr: o.events.userHandle}
	case *queuePair:
		acks = ibcore.Acks{Object: o.String(), Struct: ibcore.LibraryQP, Addr: o.events.userHandle}
	case *sharedQueue:
		acks = ibcore.Acks{Object: o.String(), Struct: ibcore.LibrarySRQ, Addr: o.events.userHandle}
	}
	acks.Handle = uint32(h)
	return func(response any) {
		core := r.device().Core()
		switch counts := response.(type) {
		case abi.DestroyCQResp:
			acks.Read = counts.AsyncEventsReported
			core.AwaitAcks(r.call(), acks)
			acks.Struct, acks.Read = ibcore.LibraryCQ, counts.CompEventsReported
		case abi.DestroyQueueResp:
			acks.Read = counts.EventsReported
		}
		core.AwaitAcks(r.call(), acks)
	}
}

// Inode implements ibcore.Channel.
func (c *channel) Inode() uint64 { return c.id.Ino }

// Unread implements ibcore.Channel.
func (c *channel) Unread() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	inPipe, _ := unix.IoctlGetInt(c.fd, unix.TIOCINQ) // a pipe that is closed has none
	return inPipe/c.eventSize + len(c.waiting) - c.stale
}
