package decode

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	nccl    = "node1:984:1357 [4] net_ib.cc:1615 NCCL WARN NET/IB"
	ucx     = "[node1:41 :0:41] ib_mlx5_log.c:171 "
	ucxRead = ucx + "Remote OP on mlx5_0:1/IB (synd 0x14 vend 0x89 hw_synd 0/0)\n" +
		ucx + "DCI QP 0x11a wqe[6]: RDMA_READ s-- [rqpn 0x11b rlid 93] [rva 0x7f0000002000 rkey 0x1c0200] " +
		"[va 0x7f0000001000 len 632 lkey 0x1b0100]"
)

// oneLiners maps each program's wording to a pattern of its explanation.
var oneLiners = map[string]string{
	nccl + " : Got completion with error 4, opcode 32611, len 0, vendor err 81": `` +
		`\(NCCL\): local protection error \(status 4\).*GPUDirect.*vendor_err_synd +0x51 .*PCIe`,
	nccl + " : Got completion from peer 192.0.2.9<4420> with error 12, opcode 0, len 0, vendor err 129 (Recv)": `` +
		`transport retry counter exceeded.*vendor_err_synd +0x81 .*peer +192.0.2.9<4420>`,
	nccl + " : Got completion from peer 192.0.2.9<4420> with status=5 opcode=32656 len=32659 vendor err 249": `` +
		`work request flushed.*vendor_err_synd +0xf9 `,
	nccl + ": Got completion from peer 192.0.2.9<4420> with status=IBV_WC_REM_ACCESS_ERR(10) " +
		"opcode=IBV_WC_SEND(0) reqSize=0 vendor_err=136 req_type=Send hca mlx5_2": `` +
		`remote access error \(status 10\).*vendor_err_synd +0x88 .*hca +mlx5_2`,
	nccl + ": Got completion from peer with status=IBV_WC_FATAL_ERR(19)": `status 19\n.*no syndrome`,
	" Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81\nscnt=128, ccnt=0": `` +
		`\(perftest\): transport retry counter exceeded.*0x81 +the responder never answered`,
	ucx + "send completion with error: remote invalid request error [qpn 0x11a wrid 0x1 vendor_err 0x8a]": `` +
		`\(UCX\): error on QP 0x11a: remote invalid request error \(status 9\).*0x8a`,
	ucx + "receive completion[0] with error on mlx5_0/0x55d0: Work Request Flushed Error, " +
		"vendor_err 0xf9 wr_id 0x1": `` +
		`work request flushed \(status 5\).*0xf9`,
	ucx + "Send completion with error on qp 0x11a: remote access error syndrome 0x88": `` +
		`error on QP 0x11a: remote access error \(status 10\).*0x88`,
	ucx + "Error on QP 0x11a wqe[3]: Transport retry count exceeded (synd 0x15 vend 0x81) opcode SEND": `` +
		`transport retry counter exceeded`,
	ucxRead: `WQE 6 \(RDMA_READ\): remote operation error.*the memory behind it.*wqe.rqpn +0x11b.*` +
		`wqe.rkey +0x1c0200.*wqe.data\[0\].byte_count +632`,
	"eth2: Error cqe on cqn 0x510, ci 0x0, qn 0x1180, opcode 0xe, syndrome  0x4, vendor syndrome 0x32": `` +
		`local protection error.*0x32 +a receive's lkey`,
}

// reflow fills a paragraph with a log's words, and quotes it.
func reflow(log string, width int) string {
	var b strings.Builder
	column := width
	for _, word := range strings.Fields(log) {
		if column+len(word) > width {
			b.WriteString("\n> >")
			column = 0
		}
		b.WriteString(" " + word)
		column += len(word) + 1
	}
	return b.String()
}

func TestErrorsInWords(t *testing.T) {
	for text, want := range oneLiners {
		for _, form := range []string{text, reflow(text, 72), reflow(text, 60)} {
			entries := pasted(t, PastedCQEs, form, PasteOptions{})
			require.Len(t, entries, 1, form)
			assert.Regexp(t, "(?s)"+want, entries[0].String(), form)
		}
	}
	assert.Equal(t, []string{
		"mlx5 send WQE (DCI, from UCX): RDMA_READ on QP 0x11a, WQE 6, raddr 0x7f0000002000 rkey 0x1c0200, 632 bytes",
	}, summaries(pasted(t, PastedWQEs, ucxRead, PasteOptions{})))
}

func TestAnErrorDoesNotBorrowTheNextOnesNumbers(t *testing.T) {
	entries := pasted(t, PastedCQEs, nccl+" : Got completion with error 12\n"+
		nccl+" : Got completion with error 5, vendor err 249\n(synd 0x5 vend 0xf9)\n"+ucxRead, PasteOptions{})
	require.Len(t, entries, 4)
	assert.Nil(t, entries[0].value("vendor_err_synd"))
	assert.Equal(t, hex32(0xf9), entries[1].value("vendor_err_synd"))
	assert.Nil(t, entries[2].value("qpn"))

	two := pasted(t, PastedCQEs, "(synd 0x15 vend 0x81)\nRC QP 0x1 wqe[1]: SEND s-- [inl len 2]\n"+ucxRead,
		PasteOptions{})
	assert.Nil(t, two[0].value("wqe.rkey"))
	assert.Equal(t, hex32(0x11a), two[1].value("qpn"))
}

func TestReflowedDumps(t *testing.T) {
	for name, format := range map[string]func(offset int, row []byte) string{
		"dmesg": func(o int, r []byte) string {
			return fmt.Sprintf("[51390.0656%02d] %s", o, groups(r, 4, "%x", " "))
		},
		"padded": func(o int, r []byte) string {
			return fmt.Sprintf("[  13.0656%02d] %s", o, groups(r, 4, "%x", " "))
		},
		"offsets": func(o int, r []byte) string { return fmt.Sprintf("%08x: % x", o, r) },
		"both":    func(o int, r []byte) string { return fmt.Sprintf("[51390.0656%02d] %08x: % x", o, o, r) },
		"syslog":  func(_ int, r []byte) string { return "Mar 12 10:11:12 db kernel: " + groups(r, 4, "%x", " ") },
		"mpirun":  func(_ int, r []byte) string { return "[1,12]<stderr>: " + groups(r, 4, "%x", " ") },
		"plain":   func(_ int, r []byte) string { return groups(r, 4, "%x", " ") },
	} {
		log := rows(errorCQE, rowLen, format)
		if name != "plain" {
			log = "mlx5_0:dump_cqe:262:(pid 0): dump error cqe\n" + log + "[51390.065699] nvme nvme3: failed"
		}
		for width := 40; width <= 100; width++ {
			text := reflow(log, width)
			entries, err := pasteReader(PastedCQEs).all(text, PasteOptions{})
			require.NoError(t, err, "%s:%s", name, text)
			require.Equal(t, []Entry{CQE(errorCQE)}, entries, "%s:%s", name, text)
		}
	}
	damaged := reflow(strings.Replace(words(errorCQE, "[51390.065644] "), "00000002 ", "", 1), 60)
	_, err := pasteReader(PastedCQEs).all(damaged, PasteOptions{})
	assert.Error(t, err, "a lost word must not be made up from the next row")
}

// longLines are the kinds of text that are costliest to read.
var longLines = []string{"00 ", "0", "a ", "ab:", "00000000 ", "1:11:11 ", "0x1 <a>: ", "synd ", "00 [", "\x1b[m"}

func TestALongLineTakesLittleMemory(t *testing.T) {
	for _, unit := range longLines {
		text := strings.Repeat(unit, 256<<10/len(unit)) + "f"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = readLog(strings.NewReader(text))
		runtime.ReadMemStats(&after)
		if unit != "00 [" { // which is many short lines, and is bounded by their number
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16*len(text)), "%q", unit)
		}
	}
}

func BenchmarkLongLine(b *testing.B) {
	for _, unit := range longLines {
		text := strings.Repeat(unit, 1<<20/len(unit))
		b.Run(unit, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				_ = PastedCQEs(strings.NewReader(text), PasteOptions{}, func(Entry) {})
			}
		})
	}
}
