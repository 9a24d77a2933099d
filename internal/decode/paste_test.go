package decode

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rxed/rxed/mlx5"
)

type pasteReader func(io.Reader, PasteOptions, func(Entry)) error

func (read pasteReader) all(text string, o PasteOptions) (entries []Entry, err error) {
	err = read(strings.NewReader(text), o, func(e Entry) { entries = append(entries, e) })
	return entries, err
}

func sample(t testing.TB, name string) string { return string(readFile(t, "testdata", name)) }

func pasted(t *testing.T, read pasteReader, text string, o PasteOptions) []Entry {
	t.Helper()
	entries, err := read.all(text, o)
	require.NoError(t, err, text)
	return entries
}

func summaries(entries []Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, e.Kind+": "+e.Summary)
	}
	return lines
}

func unhex(text string) []byte {
	b, _ := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	return b
}

// rows prints b with a line for each n bytes.
func rows(b []byte, n int, line func(offset int, row []byte) string) string {
	var out strings.Builder
	for offset := 0; offset < len(b); offset += n {
		out.WriteString(line(offset, b[offset:min(offset+n, len(b))]) + "\n")
	}
	return out.String()
}

func groups(row []byte, width int, format, separator string) string {
	var words []string
	for word := range slices.Chunk(row, width) {
		words = append(words, fmt.Sprintf(format, word))
	}
	return strings.Join(words, separator)
}

func words(b []byte, prefix string) string {
	return rows(b, 16, func(_ int, r []byte) string { return prefix + groups(r, 4, "%x", " ") })
}

var (
	errorCQE = unhex(strings.Repeat("00",
		32) + "00000002 00000000 00000000 00000000 00000000 9d008813 0800011a 0007c1d2")
	// The inline data reads as hexadecimal in a column of characters.
	inlineWQE = append(unhex("0000080a 00011a04 00000008 00000000 8000002c"),
		"ab cd ef 01 cafe babe 0123 40123456789abcdef"...)
)

func TestEveryDumpFormatGivesTheSameEntry(t *testing.T) {
	characters := func(row []byte) string {
		return strings.Map(func(r rune) rune {
			if r < ' ' || r > '~' {
				return '.'
			}
			return r
		}, string(row))
	}
	each := func(n int, line func(int, []byte) string) func([]byte) string {
		return func(b []byte) string { return rows(b, n, line) }
	}
	prefixed := func(prefix string) func([]byte) string { return func(b []byte) string { return words(b, prefix) } }
	for name, format := range map[string]func([]byte) string{
		"libmlx5":     prefixed(""),
		"mpirun":      prefixed("[1,12]<stderr>:"),
		"srun":        prefixed("12: "),
		"a long pid":  prefixed("12345678: "),
		"quoted mail": prefixed("> >\t"),
		"Actions":     prefixed("2026-01-02T10:11:12.1234567Z \x1b[31m"),
		"syslog": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("Mar 12 10:11:12 db01 kernel: [ 12.%06d] %08x: % x", o, o, r)
		}),
		"time, bytes": each(16, func(_ int, r []byte) string { return fmt.Sprintf("Mar 12 10:11:12 % x", r) }),
		"old kernel": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("[%4d.123456] %s", 998+o/16, groups(r, 4, "%x", " "))
		}),
		"DPDK": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("%08X: % X | %s", o, r, characters(r))
		}),
		"kernel text": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("%08x: % x  %s", o, r, characters(r))
		}),
		"UCX": each(16, func(_ int, r []byte) string {
			return "[n:41 :0:41] x.c:17   UCX  DIAG " + groups(r, 4, "%x", ":")
		}),
		"UCX, a line": each(64, func(_ int, r []byte) string { return "data " + groups(r, 4, "%x", ":") }),
		"xxd": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("%08x: %s  %s", o, groups(r, 2, "%x", " "), characters(r))
		}),
		"od -tx1": each(16, func(o int, r []byte) string { return fmt.Sprintf("%07o % x", o, r) }),
		"offset word": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("%08x %s", o, groups(r, 4, "%x", " "))
		}),
		"gdb bytes": each(8, func(o int, r []byte) string {
			return fmt.Sprintf("%#x <ring+%d>:\t%s", 0x7ffff7fb8000+o, o, groups(r, 1, "%#x", "\t"))
		}),
		"C array": each(12, func(_ int, r []byte) string { return "\t" + groups(r, 1, "%#x", ", ") + "," }),
		"numbered": each(16, func(o int, r []byte) string {
			return fmt.Sprintf("%6d\t%s", 99+o/16, groups(r, 4, "%x", " "))
		}),
		"JSON log": each(16, func(_ int, r []byte) string {
			return fmt.Sprintf(`{"log":"%s\n","stream":"stderr"}`, groups(r, 4, "%x", " "))
		}),
		"colons":     each(64, func(_ int, r []byte) string { return groups(r, 1, "%x", ":") }),
		"one string": hex.EncodeToString,
		"xxd -p":     each(30, func(_ int, r []byte) string { return hex.EncodeToString(r) }),
		"among chatter": func(b []byte) string {
			return "commit 0123456789abcdef0123456789abcdef01234567\nguid 0002 c903 0001 2345\nstarting\n" +
				strings.ReplaceAll(words(b, ""), "\n", "\r\n\r\nrank 12 of 16 at 0x7f0000001000\r\n")
		},
		"UTF-16": func(b []byte) string {
			s, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(words(b, ""))
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, []Entry{CQE(errorCQE)}, pasted(t, PastedCQEs, format(errorCQE), PasteOptions{}))
			assert.Equal(t, []Entry{SendWQE(inlineWQE, mlx5.Connected)},
				pasted(t, PastedWQEs, format(inlineWQE), PasteOptions{}))
		})
	}

	const hexdumpC = `00000000  00 00 00 00 00 00 00 00  00 00 00 00 00 00 00 00  |................|
*
00000020  00 00 00 02 00 00 00 00  00 00 00 00 00 00 00 00  |................|
00000030  00 00 00 00 9d 00 88 13  08 00 01 1a 00 07 c1 d2  |................|
00000040
`
	assert.Equal(t, []Entry{CQE(errorCQE)}, pasted(t, PastedCQEs, hexdumpC, PasteOptions{}))
}

func TestLogsOfLibmlx5LinuxAndUCX(t *testing.T) {
	log := sample(t, "libmlx5.cqe") + sample(t, "libmlx5.wqe") + sample(t, "kernel.cqe") + sample(t, "ucx.cqe") +
		"mlx5_core 0000:3b:00.1 eth1: Error cqe on cqn 0x817, ci 0x8, qn 0x11a, opcode 0xd, " +
		"syndrome 0x13, vendor syndrome 0x88\n" +
		"infiniband mlx5_0: mlx5_poll_one:530:(pid 0): syndrome 0x5, vendor syndrome 0xf9\n"
	cqes := pasted(t, PastedCQEs, log, PasteOptions{})
	assert.Equal(t, []string{
		"mlx5 CQE: REQ_ERR on QP 0x11a, WQE 7 (RDMA_WRITE): remote access error (status 10)",
		"mlx5 CQE: RESP_ERR on QP 0x11b, WQE 42: local protection error (status 4)",
		"mlx5 CQE: error on QP 0x11a, WQE 446 (SEND): transport retry counter exceeded (status 12)",
		"mlx5 CQE: work request flushed (status 5)",
	}, summaries(cqes))
	assert.Contains(t, cqes[1].String(), "vendor_err_synd  0x53        an SGE lies outside its memory region\n")
	assert.Equal(t, hex32(0x9d), cqes[0].value("hw_err_synd"))
	assert.Equal(t, hex32(146), cqes[2].value("hw_err_synd"))

	wqes := pasted(t, PastedWQEs, log, PasteOptions{})
	assert.Equal(t, []string{
		"mlx5 send WQE (RC or UC): RDMA_WRITE_IMM on QP 0x11a, WQE 7, raddr 0x7f0000002000 rkey 0x1c0200, 4096 bytes",
		"mlx5 send WQE (RC or UC): SEND on QP 0x11a, WQE 8, 44 bytes inline",
		"mlx5 send WQE (RC or UC): ATOMIC_CS on QP 0x11a, WQE 9, raddr 0x7f0000002000 rkey 0x1c0200, 8 bytes",
		"mlx5 send WQE (UD): SEND on QP 0x11c, WQE 0, 1024 bytes",
		"mlx5 send WQE (XRC): RDMA_READ on QP 0x11e, WQE 1, raddr 0x7f0000002000 rkey 0x1c0200, 64 bytes",
		"mlx5 send WQE (RC, from UCX): SEND on QP 0x11a, WQE 446, 20 bytes inline",
	}, summaries(wqes))
	object, err := json.Marshal(wqes[0])
	require.NoError(t, err)
	assert.Contains(t, string(object),
		`"fm_ce_se":136,"imm":48879,"raddr":"0x7f0000002000","rkey":1835520,"data[0].byte_count":4096`)
	assert.Contains(t, string(object), `"fm_ce_se":"fence, signaled"`)
	assert.Equal(t, []any{hex64(2), hex64(1)}, []any{wqes[2].value("swap_add"), wqes[2].value("compare")})
	assert.Regexp(t, `(?s)av.qkey +0x11111111\n.*av.gid_index +3\n.*av.rgid +192.0.2.2\n`, wqes[3].String())
}

func TestMlx4WQEs(t *testing.T) {
	assert.Equal(t, []string{
		"mlx4 send WQE (UD): SEND, 12 bytes inline",
		"mlx4 send WQE (RC, UC or XRC): SEND, 105 bytes inline",
		"mlx4 send WQE (RC, UC or XRC): SEND_IMM, 8 bytes",
		"mlx4 send WQE (RC, UC or XRC): RDMA_READ on QP 0x48, WQE 2, raddr 0x7f0000002000 rkey 0x8010300, 8 bytes",
		"mlx4 send WQE (RC, UC or XRC): BIND_MW",
	}, summaries(pasted(t, PastedWQEs, sample(t, "libmlx4.wqe"), PasteOptions{Driver: Mlx4})))

	guessed := pasted(t, PastedWQEs, sample(t, "libmlx4.wqe"), PasteOptions{})
	assert.Contains(t, guessed[1].String(), "note: read as mlx4 because it has no QP number")

	// One long inline segment, as code ported from mlx5 writes it.
	ported := words(append(unhex("0000000a 00000005 00000000 00000000 8000003c"), make([]byte, 60)...), "")
	_, err := pasteReader(PastedWQEs).all(ported, PasteOptions{})
	assert.ErrorContains(t, err, "pass --driver mlx4 or --driver mlx5")
	assert.ErrorContains(t, pasted(t, PastedWQEs, ported, PasteOptions{Driver: Mlx4})[0].Problem,
		"cross a 64-byte line")
}

func TestWhatIsAmbiguousOrDamagedSaysWhy(t *testing.T) {
	cqe, wqe := words(errorCQE, ""), words(inlineWQE, "")
	offsets := rows(errorCQE, 16, func(o int, r []byte) string { return fmt.Sprintf("%08x: % x", o, r) })
	reversed := (&dump{data: errorCQE, width: 4}).swapped().data
	gdb := rows(reversed, 16, func(o int, r []byte) string {
		return fmt.Sprintf("%#x:\t%s", 0x7ffff7fb8000+o, groups(r, 4, "%#x", "\t"))
	})
	// An address vector, or 44 inline bytes.
	either := words(unhex("0000000a 00011a04 00000008 00000000 8000002c 00000000 80000011"+strings.Repeat("00", 36)),
		"")
	for _, c := range []struct {
		read       pasteReader
		text, want string
	}{
		{PastedCQEs, "nothing here", "found no CQE"},
		{PastedWQEs, "syndrome 0x5, vendor syndrome 0xf9", "--cqe explains the syndromes"},
		{PastedWQEs, sample(t, "kernel.cqe"), "it is a CQE: use --cqe"},
		{PastedCQEs, sample(t, "libmlx5.wqe"), "it is a WQE: use --wqe"},
		{PastedWQEs, cqe, "try --cqe"},
		{PastedCQEs, words(errorCQE[:48], ""), "it has 48 bytes"},
		{PastedCQEs, strings.Replace(cqe, "00000002", "0000002", 1), "line 3: it looks like a row"},
		{PastedWQEs, strings.Replace(wqe, "00011a04", "0001la04", 1), "line 1: it looks like a row"},
		{PastedCQEs, strings.Replace(offsets, "00000010:", "00000010: 00", 1), "line 2 has 17 bytes at 0x10"},
		{PastedCQEs, strings.Replace(offsets, "00000020:", "00000010:", 1), "line 3: the offset is 0x10"},
		{PastedCQEs, gdb, "gdb, od and hexdump print words in their host's byte order"},
		{PastedCQEs, words(reversed, ""), "only with their bytes reversed"},
		{PastedWQEs, words((&dump{data: inlineWQE, width: 4}).swapped().data, ""), "only with their bytes reversed"},
		{PastedWQEs, either, "--layout rc (SEND on QP 0x11a, WQE 0, 44 bytes inline) or --layout ud ("},
		{PastedCQEs, strings.Repeat(" ", maxPaste+1), "limit of 16 MiB"},
	} {
		entries, err := c.read.all(c.text, PasteOptions{})
		assert.ErrorContains(t, err, c.want)
		assert.Empty(t, entries, c.want)
	}
	assert.Equal(t, []Entry{CQE(errorCQE)}, pasted(t, PastedCQEs, gdb, PasteOptions{Words: LittleEndian}))
	assert.Equal(t, hex32(0x11), pasted(t, PastedWQEs, either, PasteOptions{Layout: UD})[0].value("av.dqp"))
}

func TestRanksThatWriteAtOnceAreKeptApart(t *testing.T) {
	other := slices.Clone(errorCQE)
	other[35], other[59] = 9, 0x1b
	const title = "mlx5: node1: got completion with error:\n"
	a := strings.SplitAfter("1: "+title+words(errorCQE, "1: "), "\n")
	b := strings.SplitAfter("11: "+title+words(other, "11: "), "\n")
	var log string
	for i := range a {
		log += a[i] + b[i]
	}
	assert.Equal(t, []Entry{CQE(errorCQE), CQE(other)}, pasted(t, PastedCQEs, log, PasteOptions{}))

	log = strings.NewReplacer("11: ", "", "1: ", "").Replace(log)
	assert.ErrorContains(t, pasted(t, PastedCQEs, log, PasteOptions{})[0].Problem, "two dumps mixed")
}

func TestCopiesOfRings(t *testing.T) {
	short := append(unhex("00000900 00011a01 00000000 00000000"), inlineWQE[16:]...) // a NOP over stale bytes
	ring := slices.Concat(inlineWQE, short, inlineWQE, make([]byte, 128))
	assert.Len(t, pasted(t, PastedWQEs, words(ring, ""), PasteOptions{}), 3)

	received := (&mlx5.CQE{
		Opcode: mlx5.CQERecvSendImm, Format: mlx5.CQEScatter64, QPN: 0x11b, Len: 5, Imm: 7,
	}).Append(nil)
	cqes := pasted(t, PastedCQEs, words(slices.Concat([]byte("hello"), make([]byte, 59), received, make([]byte, 64),
		errorCQE), ""), PasteOptions{})
	require.Len(t, cqes, 2)
	assert.Equal(t, "RESP_SEND_IMM on QP 0x11b, WQE 0, 5 bytes", cqes[0].Summary)
	assert.Equal(t, []any{"68656c6c6f", hex32(7)}, []any{cqes[0].value("data"), cqes[0].value("imm_inval_pkey")})
	assert.Equal(t, CQE(errorCQE).Fields, cqes[1].Fields)
}

func TestOtherWQEs(t *testing.T) {
	one := func(text string, layout Layout) Entry {
		return pasted(t, PastedWQEs, text, PasteOptions{Layout: layout})[0]
	}
	const sge, end = "00001000 001b0100 00007f00 00001000\n", "00000000 00000100 00000000 00000000\n"
	assert.Equal(t, "1 SGE, 4096 bytes", one(sge+end, Recv).Summary)
	srq := one("00000005 00000000 00000000 00000000\n"+sge, SRQ)
	assert.Equal(t, uint16(5), srq.value("next_wqe_index"))

	assert.ErrorContains(t, one(words(inlineWQE[:48], ""), "").Problem,
		"ds is 4 (64 bytes), but only 48 bytes are there")
	assert.ErrorContains(t, one("0000007f 00011a01 00000000 00000000", "").Problem, "opcode")
	tagged := one("00000028 00011a02 00000008 00000000\n"+sge, "")
	assert.NoError(t, tagged.Problem)
	assert.Equal(t, strings.TrimSpace(sge), tagged.value("segment[1]"))

	bind := mlx5.SendWQE{
		Ctrl: mlx5.Ctrl{Opcode: mlx5.OpUMR, QPN: 0x11a}, UMR: mlx5.UMR{
			Len: 64, Access: mlx5.UMRRemoteRead, Region: mlx5.Data{Len: 64, LKey: 1},
		},
	}
	assert.Regexp(t, `(?s)UMR on QP 0x11a, WQE 0, bind 64 bytes.*remote read`,
		one(words(bind.Append(nil, mlx5.Connected), ""), "").String())
}

func FuzzPasted(f *testing.F) {
	for _, name := range []string{"libmlx5.cqe", "libmlx5.wqe", "libmlx4.wqe", "kernel.cqe", "ucx.cqe"} {
		f.Add(sample(f, name), uint8(0))
	}
	for text := range oneLiners {
		f.Add(text, uint8(0))
	}
	f.Add(reflow(words(errorCQE, "[ 12.345678] "), 30), uint8(0))
	f.Add("0000000 0000 0000 0000 0000 0000 0000 0000 0000\n*\n0000040\n", uint8(7))
	f.Fuzz(func(t *testing.T, text string, option uint8) {
		o := PasteOptions{
			Layout: []Layout{"", RC, UD, XRC, Recv, SRQ, DC, Ethernet}[option%8],
			Driver: []Driver{"", Mlx4, Mlx5}[option/8%3],
			Words:  []WordOrder{"", BigEndian, LittleEndian}[option/24%3],
		}
		for _, read := range []pasteReader{PastedCQEs, PastedWQEs} {
			entries, err := read.all(text, o)
			require.True(t, len(entries) > 0 || err != nil)
			requirePrintable(t, fmt.Sprint(entries, err))
			_, err = json.Marshal(entries)
			require.NoError(t, err)
		}
	})
}

func FuzzEntries(f *testing.F) {
	f.Add(errorCQE)
	f.Add(inlineWQE)
	for _, c := range newerWQEs {
		f.Add(c.wqe.Append(nil, c.layout))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		requirePrintable(t, fmt.Sprint(CQE(b), RecvWQE(b), Packet(b)))
		for layout := range mlx5Layouts {
			requirePrintable(t, SendWQE(b, mlx5.Layout(layout)).String())
		}
		if len(b) == 0 || len(b)%mlx5.SegmentSize != 0 {
			return
		}
		for _, layout := range []Layout{"", DC} {
			err := PasteOptions{Layout: layout}.wqesIn(&dump{data: b}, func(e Entry) bool {
				requirePrintable(t, e.String())
				return true
			})
			requirePrintable(t, fmt.Sprint(err))
		}
	})
}
