package roce_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

var (
	route4 = roce.Route{
		Src: gid("192.0.2.1"), Dst: gid("192.0.2.2"), TrafficClass: 0x6a, HopLimit: 9, ID: 77, SrcPort: 0xc001,
	}
	route6 = roce.Route{
		Src: gid("2001:db8::1"), Dst: gid("2001:db8::2"), TrafficClass: 0x6a, HopLimit: 9, FlowLabel: 0xabcde,
		SrcPort: 0xc001,
	}
)

// full returns a packet with something in every field that its opcode carries.
func full(r roce.Route, op roce.Opcode, size int) roce.Packet {
	p := roce.Packet{Route: r}
	p.BTH = roce.BTH{
		Opcode: op, Solicited: true, Migrated: true, PKey: 0x8123, BECN: true, DestQP: 0xabcdef, AckReq: true,
		PSN: 0xfffffe,
	}
	p.Payload = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.Payload)
	for header, fill := range map[roce.Headers]func(){
		roce.HasDETH:   func() { p.DETH = roce.DETH{QKey: 0x11223344, SrcQP: 0x556677} },
		roce.HasXRCETH: func() { p.SRQ = 0x123456 },
		roce.HasRETH: func() {
			p.RETH = roce.RETH{Addr: 0x0102030405060708, RKey: 0x090a0b0c, Len: 0x0d0e0f10}
		},
		roce.HasAtomicETH: func() {
			p.AtomicETH = roce.AtomicETH{Addr: 1 << 60, RKey: 2, SwapAdd: 3 << 50, Compare: 4 << 40}
		},
		roce.HasAETH:         func() { p.AETH = roce.AETH{Syndrome: roce.NakRemoteAccess, MSN: 0xfedcba} },
		roce.HasAtomicAckETH: func() { p.Original = 0xf1f2f3f4f5f6f7f8 },
		roce.HasImm:          func() { p.Imm = 0xdeadbeef },
		roce.HasIETH:         func() { p.InvalidateRKey = 0xcafef00d },
	} {
		if op.Headers()&header != 0 {
			fill()
		}
	}
	if op.Service() == roce.DC {
		p.DC = roce.DCETH{Source: 0x123456, Cookie: 0x789abcde, Session: 0xf0123456, Target: 0x789abc}
	}
	if op.Operation() == roce.Connect {
		p.Connect = roce.ConnectETH{AccessKey: 0x0123456789abcdef, Reconnect: true, NextPSN: 0xfedcba}
	}
	if op.Operation().IsMasked() {
		p.Masks = roce.MaskETH{Size: 4, SwapAdd: 5 << 50, Compare: 6 << 40}
	}
	return p
}

func TestEveryOpcodeRoundTrips(t *testing.T) {
	valid := 0
	for n := range 256 {
		op := roce.Opcode(n)
		if !op.Valid() {
			continue
		}
		valid++
		assert.Equal(t, op, op.Service().Opcode(op.Operation()))
		for size := range 5 {
			for _, route := range []roce.Route{route4, route6} {
				want := full(route, op, size)
				b := want.Append([]byte("prefix"))[len("prefix"):]
				var got roce.Packet
				require.NoError(t, got.Decode(b), op)
				assert.Equal(t, want, got)
				assert.True(t, roce.Verify(b))
				overhead := len(b) - (size+3)&^3
				if op.Service() == roce.DC {
					overhead -= roce.MaxDCOverhead - roce.MaxOverhead
				}
				if op.Operation().HasPayload() {
					assert.LessOrEqual(t, overhead, roce.MaxOverhead, op)
				}
			}
		}
	}
	const rc, uc, ud, xrc, dc, cnp = 25, 12, 2, 25, 27, 1
	assert.Equal(t, rc+uc+ud+xrc+dc+cnp, valid)
}

func TestDecodeErrors(t *testing.T) {
	p := full(route4, roce.RC.Opcode(roce.WriteOnly), 0)
	good := p.Append(nil)
	with := func(at int, v byte) []byte { b := bytes.Clone(good); b[at] = v; return b }
	short := func(n int) []byte { return append(route4.Append(nil, n), good[28:28+n]...) }
	for name, c := range map[string]struct {
		b    []byte
		want error
	}{
		"Ethernet padding": {append(bytes.Clone(good), 0, 0), nil},
		"empty":            {nil, roce.ErrNotRoCE},
		"IP options":       {with(0, 0x46), roce.ErrNotRoCE},
		"fragment":         {with(6, 0x20), roce.ErrNotRoCE},
		"TCP":              {with(9, 6), roce.ErrNotRoCE},
		"another port":     {with(23, 0), roce.ErrNotRoCE},
		"UDP length":       {with(25, 8), roce.ErrLength},
		"cut":              {good[:len(good)-1], roce.ErrTruncated},
		"half a BTH":       {short(8), roce.ErrLength},
		"half a RETH":      {short(20), roce.ErrLength},
		"no ICRC":          {short(28), roce.ErrLength},
		"pad, no payload":  {with(29, 0x10), roce.ErrLength},
		"RC connect":       {with(28, 0x15), roce.ErrOpcode},
		"UD WRITE":         {with(28, 0x6a), roce.ErrOpcode},
	} {
		assert.Equal(t, c.want, p.Decode(c.b), name)
	}
}

// plainICRC follows the specification word for word.
func plainICRC(packet []byte) uint32 {
	b := bytes.Clone(packet[:len(packet)-roce.ICRCLen])
	ones := []int{1, 8, 10, 11, 26, 27, 32}
	if b[0]>>4 != 4 {
		b[0] |= 0x0f
		ones = []int{1, 2, 3, 7, 46, 47, 52}
	}
	for _, i := range ones {
		b[i] = 0xff
	}
	return crc32.ChecksumIEEE(slices.Concat(bytes.Repeat([]byte{0xff}, 8), b))
}

func TestICRCAtEveryLength(t *testing.T) {
	for _, route := range []roce.Route{route4, route6} {
		p := full(route, roce.RC.Opcode(roce.SendOnly), 600)
		b := p.Append(nil)
		for n := route.Len() + 16; n <= len(b); n++ {
			require.Equal(t, plainICRC(b[:n]), roce.ICRC(b[:n]), "%d bytes", n)
		}
	}
}

func TestCodecDoesNotAllocate(t *testing.T) {
	for _, p := range []roce.Packet{
		full(route4, roce.RC.Opcode(roce.WriteOnlyImm), 1021), full(route6, roce.RC.Opcode(roce.WriteOnlyImm), 1021),
		full(route4, roce.DC.Opcode(roce.Connect), 0), full(route4, roce.DC.Opcode(roce.MaskedFetchAdd), 0),
	} {
		b := make([]byte, 0, 2048)
		var ok bool
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			var got roce.Packet
			b = p.Append(b[:0])
			ok = got.Decode(b) == nil && roce.Verify(b)
		}))
		assert.True(t, ok)
	}
}

func FuzzDecode(f *testing.F) {
	for _, pattern := range []string{"atomic-cmp-swap", "ud-pingpong", "rping-ipv6", "write-imm"} {
		for _, b := range captured(f, pattern) {
			f.Add(b)
		}
	}
	for _, transport := range ownPackets {
		f.Add((&roce.Packet{Route: route4, Transport: transport}).Append(nil))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		verified := roce.Verify(b)
		var p, again roce.Packet
		if p.Decode(b) != nil {
			return
		}
		require.Equal(t, plainICRC(b), roce.ICRC(b))
		encoded := p.Append(nil)
		require.NoError(t, again.Decode(encoded))
		require.Equal(t, p, again)
		require.True(t, roce.Verify(encoded))
		require.True(t, verified || !bytes.Equal(b, encoded))
	})
}

func BenchmarkICRC(b *testing.B) {
	for _, size := range []int{8, 60, 1024, 4096} {
		p := full(route4, roce.RC.Opcode(roce.WriteOnly), size)
		pkt := p.Append(nil)
		for _, c := range []struct {
			name string
			sum  func([]byte) uint32
		}{{"roce", roce.ICRC}, {"crc32", crc32.ChecksumIEEE}} {
			b.Run(fmt.Sprintf("%d/%s", size, c.name), func(b *testing.B) {
				b.SetBytes(int64(len(pkt)))
				for b.Loop() {
					c.sum(pkt)
				}
			})
		}
	}
}

func BenchmarkLayout(b *testing.B) {
	p, buf := full(route4, roce.RC.Opcode(roce.WriteOnly), 8), make([]byte, 0, 128)
	for b.Loop() {
		p.Layout(buf, 8)
	}
}

func BenchmarkDecode(b *testing.B) {
	p := full(route4, roce.RC.Opcode(roce.WriteOnly), 8)
	pkt := p.Append(nil)
	for b.Loop() {
		_ = p.Decode(pkt)
	}
}
