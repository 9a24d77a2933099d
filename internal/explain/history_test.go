package explain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

var (
	requester = End{Device: "mlx5_0", QPN: 0x101}
	responder = End{Device: "mlx5_0", QPN: 0x102}
)

func packet(op roce.Operation, psn roce.PSN) []byte {
	p := roce.Packet{}
	p.Opcode, p.DestQP, p.PSN, p.Payload = roce.RC.Opcode(op), responder.QPN, psn, make([]byte, 1024)
	return p.Append(nil)
}

func traceOf(at End, kind diag.TraceKind, data []byte) diag.Trace {
	return diag.Trace{Kind: kind, Device: at.Device, QPN: at.QPN, Data: data}
}

func TestHistoryIsBoundedAndAllocatesNothingOnceFull(t *testing.T) {
	h, data := newHistory(), packet(roce.SendOnly, 0)
	for n := range roce.QPN(2 * historyQPs) {
		h.add(traceOf(End{Device: "mlx5_0", QPN: 0x1000 + n}, diag.TraceSent, data))
	}
	add := func() { h.add(traceOf(requester, diag.TraceSent, data)) }
	for range 2 * historySteps {
		add()
	}
	assert.Zero(t, testing.AllocsPerRun(100, add))
	assert.Equal(t, historyQPs, h.qps.Len())
	steps := h.of(requester, responder)
	assert.Len(t, steps, historySteps)
	assert.Len(t, steps[0].Data, headerBytes)
}

func TestLadderMarksOnlyWhatDidNotArrive(t *testing.T) {
	h := newHistory()
	for _, psn := range []roce.PSN{1, 2, 3, 1} { // 1 is resent
		h.add(traceOf(requester, diag.TraceSent, packet(roce.SendOnly, psn)))
	}
	for _, psn := range []roce.PSN{1, 3, 3, 1} { // 2 is lost, and 3 duplicated
		h.add(traceOf(responder, diag.TraceReceived, packet(roce.SendOnly, psn)))
	}
	var lost []bool
	for _, rung := range ladder(h.of(requester, responder), &diag.Event{}, responder) {
		lost = append(lost, rung.Undelivered)
	}
	assert.Equal(t, []bool{false, true, false, false}, lost)
}

func TestRetransmissionsDoNotHideTheRequest(t *testing.T) {
	h := newHistory()
	send := mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSend}}
	h.add(traceOf(requester, diag.TraceSendWQE, send.Append(nil, mlx5.Connected)))
	for range 10 * historySteps {
		h.add(traceOf(requester, diag.TraceSent, packet(roce.SendOnly, 1)))
	}
	h.add(traceOf(requester, diag.TraceCQE, (&mlx5.CQE{Opcode: mlx5.CQERequestError}).Append(nil)))

	var titles []string
	for _, rung := range ladder(h.of(requester, responder), &diag.Event{Kind: diag.WorkFailed}, responder) {
		title, _, _ := strings.Cut(rung.Title, " ")
		_, tries, _ := strings.Cut(rung.Title, ", try")
		titles = append(titles, title+tries)
	}
	const gap, resent = "", "RC_SEND_ONLY"
	assert.Equal(t, []string{"SEND", gap, resent, resent + ", 256", "CQE"}, titles)
}

// A program writes its own WQEs, and a peer its packets.
func FuzzLadder(f *testing.F) {
	f.Add(make([]byte, mlx5.BlockSize), packet(roce.WriteOnly, 1))
	f.Add([]byte{}, packet(roce.Ack, 1))
	cqe := (&mlx5.CQE{Opcode: mlx5.CQERequestError, QPN: uint32(requester.QPN)}).Append(nil)
	f.Fuzz(func(t *testing.T, wqe, ip []byte) {
		h := newHistory()
		for _, trace := range []diag.Trace{
			traceOf(requester, diag.TraceSendWQE, wqe), traceOf(responder, diag.TraceRecvWQE, wqe),
			traceOf(requester, diag.TraceReceived, ip),
			traceOf(End{Device: "mlx5_0", QPN: roce.GSIQPN}, diag.TraceSent, ip),
			traceOf(requester, diag.TraceCQE, cqe),
		} {
			h.add(trace)
			assert.NotEmpty(t, traceRecord(&trace).Decoded)
		}
		rungs := ladder(h.of(requester, responder), &diag.Event{Kind: diag.WorkFailed}, responder)
		assert.True(t, rungs[len(rungs)-1].Blamed)
	})
}
