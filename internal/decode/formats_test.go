package decode

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

func ctrl(op mlx5.Opcode, opMod uint8) mlx5.Ctrl {
	return mlx5.Ctrl{Opcode: op, OpMod: opMod, QPN: 0x11a}
}

var (
	pointer = []mlx5.Data{{Len: 4, LKey: 0x1b0100, Addr: 0x7f0000001000}}
	toDCT   = mlx5.AV{DCKey: 0xffeeddcc, DestQP: 0x11b, SrcPort: 93}
	difBSF  = mlx5.BSF{
		Wire: mlx5.SignatureDomain{Type: mlx5.SignatureDIFCRC, BlockSize: 512, Remap: true, RefTag: 9},
	}
	interleaved = mlx5.KLMList{Interleaved: true, Rounds: 2, Entries: []mlx5.KLM{{Len: 512, Key: 7, Stride: 520}}}
)

var newerWQEs = []struct {
	layout mlx5.Layout
	wqe    mlx5.SendWQE
	want   string
}{
	{
		mlx5.Dynamic, mlx5.SendWQE{Ctrl: ctrl(mlx5.OpRead, 0), AV: toDCT, RemoteAddr: 1 << 46, RKey: 7, Data: pointer},
		`\(DC\): RDMA_READ .* to DCT 0x11b, raddr 0x400000000000 rkey 0x7, 4 bytes.*av.dc_key +0xffeeddcc`,
	},
	{mlx5.Dynamic, mlx5.SendWQE{Ctrl: ctrl(mlx5.OpSend, 0), AV: toDCT, Data: pointer}, `\(DC\): SEND .* 4 bytes`},
	{
		mlx5.Connected,
		mlx5.SendWQE{Ctrl: ctrl(mlx5.OpMaskedFetchAdd, mlx5.OpModAtomic4), RKey: 7, SwapAddMask: 8, Data: pointer},
		`ATOMIC_MASKED_FA.*field_boundary +0x8 `,
	},
	{mlx5.Connected, mlx5.SendWQE{Ctrl: ctrl(mlx5.OpDump, 0), Data: pointer}, `DUMP on QP 0x11a, WQE 0, 4 bytes`},
	{
		mlx5.Connected, mlx5.SendWQE{Ctrl: ctrl(mlx5.OpMMO, mlx5.OpModMemcpy), Memcpy: mlx5.Memcpy{Len: 9, DstKey: 7}},
		`copy 9 bytes.*dest.lkey +0x7`,
	},
	{
		mlx5.Connected, mlx5.SendWQE{Ctrl: ctrl(mlx5.OpSetPSV, 0), PSV: mlx5.SetPSV{Index: 3, Seed: 5}},
		`SET_PSV .* PSV 0x3.*transient_signature +0x5`,
	},
	{
		mlx5.Connected,
		mlx5.SendWQE{Ctrl: ctrl(mlx5.OpUMR, 0), Change: mlx5.KeyChange{
			Flags: mlx5.UMRInline, Mask: mlx5.KeyLen, Context: mlx5.KeyContext{Len: 1024},
			List: mlx5.Data{Inline: interleaved.Append(nil)}, BSF: difBSF.Append(nil),
		}},
		`register 1024 bytes, with signatures.*klm\[0\].stride +520.*wire.sig_type +T10-DIF.*ref_tag +0x9 +counts`,
	},
	{
		mlx5.Connected,
		mlx5.SendWQE{Ctrl: ctrl(mlx5.OpUMR, 0), Change: mlx5.KeyChange{
			Flags: mlx5.UMRInline | mlx5.UMRCheckFree, Mask: mlx5.KeyLen | mlx5.KeyPageSize,
			Context: mlx5.KeyContext{Len: 8192, LogPageSize: 12},
			List:    mlx5.Data{Inline: append(unhex("00000000 00005003 00000000 00009003"), make([]byte, 48)...)},
		}},
		`register 8192 bytes.*fail unless free.*mtt\[1\] +0x9000\n$`,
	},
	{
		mlx5.Ethernet, mlx5.SendWQE{Ctrl: ctrl(mlx5.OpSend, 0), Data: pointer},
		`\(Ethernet\): SEND on QP 0x11a, WQE 0, 4 bytes`,
	},
	{
		mlx5.Ethernet,
		mlx5.SendWQE{
			Ctrl: ctrl(mlx5.OpLSO, 0), Data: pointer,
			Ethernet: mlx5.EthernetSegment{MSS: 1448, L4Checksum: true, Headers: make([]byte, 54)},
		},
		`\(Ethernet\): TSO .* 58 bytes.*eth.mss +1448`,
	},
}

func TestTheLayoutOfNewerWQEsIsWorkedOut(t *testing.T) {
	for _, c := range newerWQEs {
		b := c.wqe.Append(nil, c.layout)
		entries := pasted(t, PastedWQEs, words(b, ""), PasteOptions{})
		require.Equal(t, []Entry{SendWQE(b, c.layout)}, entries)
		assert.NoError(t, entries[0].Problem)
		assert.Regexp(t, "(?s)"+c.want, entries[0].String())
	}
}

func TestACompactAddressVector(t *testing.T) {
	const read = `00000610 00011a04 00000008 00000000
		00000000 1ee7a330 0000011b 0000005d
		00007f00 00002000 001c0200 00000000
		00000278 001b0100 00007f00 00001000`
	e := pasted(t, PastedWQEs, read, PasteOptions{})[0]
	assert.Equal(t, "RDMA_READ on QP 0x11a, WQE 6, to DCT 0x11b, raddr 0x7f0000002000 rkey 0x1c0200, 632 bytes",
		e.Summary)
	assert.Equal(t, uint8(4), e.value("ds"))
	assert.ErrorContains(t, SendWQE(unhex(read), mlx5.Dynamic).Problem, "RoCE", "rxed's own card refuses it")
}

func TestNewerCQEs(t *testing.T) {
	explain := func(title string, c mlx5.CQE) string {
		return pasted(t, PastedCQEs, title+"\n"+words(c.Append(nil), ""), PasteOptions{})[0].String()
	}
	assert.Contains(t, explain("", mlx5.CQE{
		Opcode:    mlx5.CQESignatureError,
		Signature: mlx5.SignatureError{Syndrome: mlx5.BadGuard, Key: 0xc01, Offset: 519, InMemory: true},
	}), "SIG_ERR on key 0xc01: wrong guard in memory, at offset 519")
	assert.Regexp(t, `(?s)check_sum +0xabcd.*IPv4, UDP`, explain("", mlx5.CQE{
		Opcode: mlx5.CQERecvSend, QPN: 0x11a, Len: 60,
		Frame: mlx5.FrameInfo{Checksum: 0xabcd, Flags: mlx5.FrameIPv4 | mlx5.FrameUDP},
	}))

	ofRQ := explain("eth2: Error cqe on cqn 0x510, ci 0x0, qn\n> 0x1180, opcode 0xe", mlx5.CQE{
		Opcode: mlx5.CQERecvError, Syndrome: mlx5.SyndromeLocalProtection, VendorSyndrome: mlx5.VendorRecvKey,
	})
	assert.Contains(t, ofRQ, "RESP_ERR on queue 0x1180")
	assert.NotContains(t, ofRQ, "problem")

	notFree := slices.Concat(make([]byte, 48), unhex("00000000 08007806 2500011a 000100d2"))
	assert.Regexp(t, `(?s)not invalidated.*0x78 +a fast registration.*0x8 +the key was not free`, CQE(notFree).String())
}

func TestDCPackets(t *testing.T) {
	dc := func(op roce.Operation, psn roce.PSN, change func(*roce.Packet)) []byte {
		p := request(op, psn)
		p.Opcode, p.DC = roce.DC.Opcode(op), roce.DCETH{Source: 0x11a, Target: 0x11b, Session: 5}
		change(p)
		return p.Append(nil)
	}
	connect := dc(roce.Connect, 1, func(p *roce.Packet) { p.DestQP, p.Connect.AccessKey = roce.ConnectQPN, 0xffee })
	foreign := send(1)
	foreign[request(0, 0).Len()] = 0xca
	roce.Seal(foreign)
	text := printed(t, raw(
		connect,
		dc(roce.Ack, 1, func(p *roce.Packet) { p.AETH = roce.AETH{Syndrome: roce.DCConnection, MSN: 2} }),
		connect,
		dc(roce.Ack, 1, func(p *roce.Packet) { p.AETH.Syndrome, p.Connect.Accepted = roce.DCConnection, true }),
		dc(roce.MaskedFetchAdd, 2, func(p *roce.Packet) { p.Masks = roce.MaskETH{Size: 4, SwapAdd: 0x80} }),
		dc(roce.Connect, 2, func(p *roce.Packet) { p.DestQP, p.DC.Source = roce.ConnectQPN, 0x11c }),
		foreign,
	), Text)
	for want, lines := range map[string][]int{
		"DC_CONNECT qp=0xffffff psn=1 src_qp=0x11a dct=0x11b dc_key=0xffee": {1, 3},
		"[NAK (DC connection refused: wrong access key)]":                   {2},
		"[retransmission]":               {3},
		"[connected]":                    {4},
		"add=0x0 boundaries=0x80 size=4": {5},
		"[a manufacturer's opcode]":      {7},
		"malformed":                      nil,
	} {
		assert.Equal(t, lines, marked(text, want), fmt.Sprint(want, "\n", text))
	}
}
