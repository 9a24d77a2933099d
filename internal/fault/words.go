package fault

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/roce"
)

// A vocabulary is the words that may stand in one place of a spec.
type vocabulary[T any] []entry[T]

type entry[T any] struct {
	word  string
	value T
}

// fold makes equal the ways in which people spell one word.
func fold(word string) string { return strings.ReplaceAll(strings.ToLower(word), "-", "_") }

func (l vocabulary[T]) lookup(word string) (entry[T], bool) {
	if i := slices.IndexFunc(l, func(e entry[T]) bool { return fold(e.word) == fold(word) }); i >= 0 {
		return l[i], true
	}
	return entry[T]{}, false
}

// find is lookup with an error for the user, who was to name a what.
func (l vocabulary[T]) find(what, word string) (entry[T], error) {
	e, ok := l.lookup(word)
	if !ok {
		return e, unknown(what, word, l.words())
	}
	return e, nil
}

func (l vocabulary[T]) words() (words []string) {
	for _, e := range l {
		words = append(words, e.word)
	}
	return words
}

// wordFor returns the word for a value, or its number if it has none.
func wordFor[T ~uint8 | ~uint16 | ~uintptr](l vocabulary[T], value T) string {
	if i := slices.IndexFunc(l, func(e entry[T]) bool { return e.value == value }); i >= 0 {
		return l[i].word
	}
	return strconv.FormatUint(uint64(value), 10)
}

type unknownWord struct {
	what, word string
	valid      []string
}

func unknown(what, word string, valid []string) error { return &unknownWord{what, word, valid} }

func (u *unknownWord) Error() string {
	return fmt.Sprintf("unknown %s %.64q; the valid ones are %s", u.what, u.word, strings.Join(u.valid, ", "))
}

// statuses has the names of enum ibv_wc_status.
var statuses = vocabulary[cq.Status]{
	{"loc_len_err", cq.LocalLengthError}, {"loc_qp_op_err", cq.LocalQPOperationError},
	{"loc_prot_err", cq.LocalProtectionError},
	{"wr_flush_err", cq.Flushed}, {"mw_bind_err", cq.WindowBindError}, {"bad_resp_err", cq.BadResponseError},
	{"loc_access_err", cq.LocalAccessError}, {"rem_inv_req_err", cq.RemoteInvalidRequestError},
	{"rem_access_err", cq.RemoteAccessError}, {"rem_op_err", cq.RemoteOperationError},
	{"retry_exc_err", cq.RetryExceeded},
	{"rnr_retry_exc_err", cq.RNRRetryExceeded}, {"rem_abort_err", cq.RemoteAborted},
	{"general_err", cq.GeneralError},
}

// fromResponder reports whether a status tells of the answer to a request, so
// that only a send on a reliable QP can end with it.
func fromResponder(s cq.Status) bool {
	return s == cq.BadResponseError || s >= cq.RemoteInvalidRequestError && s <= cq.RemoteAborted
}

var errnos = func() (l vocabulary[syscall.Errno]) {
	for e := unix.EPERM; e <= unix.EHWPOISON; e++ {
		if name := unix.ErrnoName(e); name != "" {
			l = append(l, entry[syscall.Errno]{name, e})
		}
	}
	l = append(l, entry[syscall.Errno]{"EWOULDBLOCK", unix.EAGAIN})
	// This comes first because the verbs' manuals use it, and x/sys has its synonym.
	return append(vocabulary[syscall.Errno]{{"EOPNOTSUPP", unix.EOPNOTSUPP}}, l...)
}()

var cmMessages = func() (l vocabulary[cm.Kind]) {
	for k := cm.REQ; k <= cm.SIDRRep; k++ {
		l = append(l, entry[cm.Kind]{fold(k.String()), k})
	}
	return l
}()

// verbs maps a verb's word to its name in an ibcore.Call. Posting, polling and arming
// are not here: they never leave the program.
var verbs = func() (l vocabulary[string]) {
	for word := range strings.FieldsSeq(`open_device query_device query_port query_gid query_gid_table
		alloc_pd dealloc_pd reg_mr rereg_mr dereg_mr advise_mr
		alloc_mw dealloc_mw alloc_dm free_dm reg_dm_mr create_comp_channel create_cq resize_cq modify_cq destroy_cq
		create_qp open_qp modify_qp query_qp destroy_qp create_srq modify_srq query_srq destroy_srq
		create_ah destroy_ah open_xrcd close_xrcd attach_mcast detach_mcast
		import_device import_pd import_mr import_dm`) {
		l = append(l, entry[string]{word, "ibv_" + word})
	}
	for word := range strings.FieldsSeq(`devx_general_cmd devx_obj_create devx_obj_modify devx_obj_query
		devx_obj_query_async devx_obj_destroy devx_umem_reg devx_umem_dereg devx_alloc_uar devx_query_eqn
		devx_create_event_channel devx_subscribe_devx_event devx_create_cmd_comp`) {
		l = append(l, entry[string]{word, "mlx5dv_" + word})
	}
	for word := range strings.FieldsSeq(`rdma_create_id rdma_destroy_id rdma_migrate_id rdma_set_option
		rdma_get_cm_event rdma_bind_addr rdma_resolve_addr rdma_resolve_route rdma_init_qp_attr rdma_listen
		rdma_connect rdma_accept rdma_establish rdma_reject rdma_notify rdma_disconnect
		rdma_join_multicast rdma_leave_multicast`) {
		l = append(l, entry[string]{word, word})
	}
	return l
}()

var requestOpcodes = vocabulary[[]cq.Opcode]{
	{"send", []cq.Opcode{cq.Send}}, {"write", []cq.Opcode{cq.Write}}, {"read", []cq.Opcode{cq.Read}},
	{"atomic", []cq.Opcode{cq.CompareSwap, cq.FetchAdd}},
	{"compare_swap", []cq.Opcode{cq.CompareSwap}}, {"fetch_add", []cq.Opcode{cq.FetchAdd}},
	{"bind_mw", []cq.Opcode{cq.BindWindow}}, {"local_inv", []cq.Opcode{cq.LocalInvalidate}},
	{"umr", []cq.Opcode{cq.ConfigureKey}}, {"set_psv", []cq.Opcode{cq.SetPSV}},
	{"dump", []cq.Opcode{cq.Dump}}, {"memcpy", []cq.Opcode{cq.Memcpy}},
	{wordRecv, []cq.Opcode{cq.Recv}},
}

const wordRecv = "recv"

type packetTest func(*roce.Packet) bool

// packetOpcodes has some families, and then each operation under its own name.
var packetOpcodes = func() vocabulary[packetTest] {
	between := func(first, last roce.Operation) packetTest {
		return func(p *roce.Packet) bool { return p.Opcode.Operation() >= first && p.Opcode.Operation() <= last }
	}
	isAnswer := between(roce.Ack, roce.Ack)
	l := vocabulary[packetTest]{
		{"send", func(p *roce.Packet) bool {
			op := p.Opcode.Operation()
			return op <= roce.SendOnlyImm || op == roce.SendLastInvalidate || op == roce.SendOnlyInvalidate
		}},
		{"write", between(roce.WriteFirst, roce.WriteOnlyImm)},
		{"read", between(roce.ReadRequest, roce.ReadRequest)},
		{"read_response", between(roce.ReadResponseFirst, roce.ReadResponseOnly)},
		{"atomic", between(roce.CompareSwap, roce.FetchAdd)},
		{"ack", func(p *roce.Packet) bool { return isAnswer(p) && p.AETH.Syndrome.IsAck() }},
		{"nak", func(p *roce.Packet) bool { return isAnswer(p) && !p.AETH.Syndrome.IsAck() }},
	}
	for op := roce.SendFirst; op <= roce.SendOnlyInvalidate; op++ {
		if op != roce.Ack && roce.RC.Opcode(op).Valid() {
			l = append(l, entry[packetTest]{fold(op.String()), between(op, op)})
		}
	}
	return l
}()
