package decode

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

const captures = "../../roce/testdata"

func readFile(t testing.TB, path ...string) []byte {
	b, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return b
}

func printed(t testing.TB, file []byte, format Format) string {
	t.Helper()
	var out strings.Builder
	_, err := Capture(&out, bytes.NewReader(file), format)
	require.NoError(t, err)
	return out.String()
}

func objects(t testing.TB, file []byte) (all []map[string]any) {
	t.Helper()
	for line := range strings.Lines(printed(t, file, JSON)) {
		var object map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &object))
		all = append(all, object)
	}
	return all
}

// marked returns the numbers, from 1, of the lines that have a mark.
func marked(text, mark string) (lines []int) {
	for i, line := range strings.Split(text, "\n") {
		if strings.Contains(line, mark) {
			lines = append(lines, i+1)
		}
	}
	return lines
}

func pack(order binary.ByteOrder, values ...any) (b []byte) {
	for _, v := range values {
		b, _ = binary.Append(b, order, v)
	}
	return b
}

// pcap returns a file whose frames all have the time 1.5 s.
func pcap(order binary.ByteOrder, unit time.Duration, link linkType, frames ...[]byte) []byte {
	magic := map[time.Duration]uint32{time.Microsecond: 0xa1b2c3d4, time.Nanosecond: 0xa1b23c4d}[unit]
	b := pack(order, magic, [2]uint16{2, 4}, [4]uint32{0, 0, 0xffff, uint32(link)})
	for _, f := range frames {
		b = append(b, pack(order, [4]uint32{1, uint32(time.Second / 2 / unit), uint32(len(f)), uint32(len(f))}, f)...)
	}
	return b
}

func raw(frames ...[]byte) []byte { return pcap(le, time.Microsecond, linkRaw, frames...) }

func block(order binary.ByteOrder, kind uint32, values ...any) []byte {
	body := pack(order, values...)
	body = append(body, make([]byte, -len(body)&3)...)
	return pack(order, kind, uint32(len(body)+12), body, uint32(len(body)+12))
}

func section(order binary.ByteOrder) []byte {
	return block(order, blockSection, uint32(0x1a2b3c4d), [2]uint16{1, 0}, int64(-1))
}

func gzipped(b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(b)
	_ = w.Close()
	return out.Bytes()
}

func request(op roce.Operation, psn roce.PSN) *roce.Packet {
	p := &roce.Packet{Route: roce.Route{
		Src: roce.GIDFromAddr(netip.MustParseAddr("192.0.2.1")),
		Dst: roce.GIDFromAddr(netip.MustParseAddr("192.0.2.2")), HopLimit: 64,
	}}
	p.BTH = roce.BTH{Opcode: roce.RC.Opcode(op), PKey: roce.DefaultPKey, DestQP: 0x11, PSN: psn}
	return p
}

func send(psn roce.PSN) []byte {
	p := request(roce.SendOnly, psn)
	p.Payload = []byte("hello")
	return p.Append(nil)
}

func TestMarksOnSoftRoCECaptures(t *testing.T) {
	type marks struct{ naks, retransmissions []int }
	want := map[string]marks{
		"rnr-nak.pcap":            {[]int{5, 7, 9}, []int{6, 8, 10}},
		"psn-nak-retransmit.pcap": {[]int{5}, []int{6, 7, 8}},
		"read-response-lost.pcap": {nil, []int{5, 6, 7, 8}},
		"nak-remote-access.pcap":  {[]int{5}, nil},
	}
	paths, err := filepath.Glob(captures + "/*.pcap")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		text := printed(t, readFile(t, path), Text)
		assert.Equal(t, want[filepath.Base(path)], marks{marked(text, "NAK"), marked(text, "[retransmission]")}, path)
		assert.NotRegexp(t, "bad ICRC|malformed|truncated", text, path)
	}
	assert.Contains(t, printed(t, readFile(t, captures, "cm-reject-no-listener.pcap"), Text), `CM REJ id=0x0 peer_id=`)
}

func TestEveryContainerAndLinkGivesTheSameLine(t *testing.T) {
	ip := send(7)
	n := uint32(len(ip))
	ethernet := slices.Concat(make([]byte, 12), []byte{8, 0}, ip, []byte("FCS!"))

	var ng bytes.Buffer
	w, err := pcapgo.NewNgWriter(&ng, layers.LinkTypeEthernet)
	require.NoError(t, err)
	info := gopacket.CaptureInfo{Timestamp: time.Unix(1, 5e8), CaptureLength: len(ethernet), Length: len(ethernet)}
	require.NoError(t, w.WritePacket(info, ethernet))
	require.NoError(t, w.Flush())

	micro := func(link linkType, header ...byte) []byte {
		return pcap(le, time.Microsecond, link, append(header, ip...))
	}
	rawInterface := func(order binary.ByteOrder, options ...any) []byte {
		return block(order, blockInterface, append([]any{[2]uint16{uint16(linkRaw)}, uint32(0)}, options...)...)
	}
	for name, file := range map[string][]byte{
		"raw":            raw(ip),
		"big, nano":      pcap(be, time.Nanosecond, linkEthernet, ethernet),
		"VLAN in VLAN":   micro(linkEthernet, []byte{12: 0x88, 0xa8, 0, 1, 0x81, 0, 0, 2, 8, 0}...),
		"cooked":         micro(linkCooked, []byte{14: 8, 0}...),
		"cooked v2":      micro(linkCooked2, []byte{8, 0, 19: 0}...),
		"BSD loopback":   micro(linkNull, 2, 0, 0, 0),
		"pcapng":         ng.Bytes(),
		"gzipped pcap":   gzipped(raw(ip)),
		"gzipped pcapng": gzipped(ng.Bytes()),
		"second section, second interface, binary ticks and an offset": slices.Concat(
			section(le), rawInterface(le), section(be), block(be, blockInterface, uint64(1)<<48),
			block(be, 0xbad, uint32(1)),
			rawInterface(be, [2]uint16{9, 1}, [4]byte{0x81}, [2]uint16{14, 8}, int64(1)),
			block(be, blockEnhanced, [5]uint32{1, 0, 1, n, n}, ip)),
		"old packet block": slices.Concat(section(le), rawInterface(le),
			block(le, blockOldPacket, [5]uint32{9 << 16, 0, 1.5e6, n, n}, ip)),
	} {
		assert.Equal(t, "    1   0.000000 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY qp=0x11 psn=7 len=5\n",
			printed(t, file, Text), name)
		assert.Equal(t, "1970-01-01T00:00:01.5Z", objects(t, file)[0]["time"], name)
	}

	timeless := objects(t, slices.Concat(section(le), rawInterface(le), block(le, blockSimple, n, ip)))[0]
	assert.Equal(t, []any{nil, true}, []any{timeless["time"], timeless["icrc_ok"]})
}

func TestICRCIsGoodBadOrUnknown(t *testing.T) {
	corrupt, unknown := send(2), send(4)
	corrupt[42]++
	unknown[28] = 0x1f
	file := raw(send(1), corrupt, send(3)[:40], unknown, request(roce.WriteOnly, 5).Append(nil)[:44])
	var psns, verdicts []any
	for _, o := range objects(t, file) {
		require.Contains(t, o, "icrc_ok")
		psns, verdicts = append(psns, o["psn"]), append(verdicts, o["icrc_ok"])
	}
	assert.Equal(t, []any{1.0, 2.0, 3.0, 4.0, 5.0}, psns)
	assert.Equal(t, []any{true, false, nil, false, nil}, verdicts)

	text := printed(t, file, Text)
	assert.Equal(t, []int{2, 4}, marked(text, "[bad ICRC]"))
	assert.Equal(t, []int{3}, marked(text, "len=5 [truncated]"))
	assert.Equal(t, []int{4}, marked(text, "[malformed: unknown opcode]"))
	assert.NotContains(t, text, "rkey", "a header that was cut is not shown")
}

func TestOtherTrafficIsCounted(t *testing.T) {
	dns, short := send(1), send(1)
	dns[22], short[25] = 0, 9
	var out strings.Builder
	skipped, err := Capture(&out, bytes.NewReader(raw(dns, nil, send(1)[:30], short, send(1))), Text)
	require.NoError(t, err)
	assert.Equal(t, "skipped 4 frames: 2 not RoCEv2, 1 captured without a whole BTH, 1 on port 4791 with a bad length",
		skipped.String())
	assert.Regexp(t, `^ +5 [^\n]*\n$`, out.String())

	skipped, err = Capture(io.Discard, bytes.NewReader(pcap(le, time.Microsecond, 197, send(1))), Text)
	require.NoError(t, err)
	assert.Contains(t, skipped.String(), "1 not on an Ethernet")
}

func TestRetransmissions(t *testing.T) {
	const last = 1<<24 - 1
	wildPSN := send(1)
	wildPSN[38] = 0x10
	connect := func(tid uint64) []byte {
		p := request(roce.SendOnly, 0)
		p.Src, p.Dst, p.Opcode, p.DestQP = p.Dst, p.Src, roce.UD.Opcode(roce.SendOnly), roce.GSIQPN
		p.Payload = (&cm.Message{Kind: cm.REP, TID: tid, Params: cm.Params{QPN: 0x11}}).Append(nil)
		return p.Append(nil)
	}
	read := func(psn roce.PSN, addr uint64, n uint32) []byte {
		p := request(roce.ReadRequest, psn)
		p.RETH = roce.RETH{Addr: addr, RKey: 1, Len: n}
		return p.Append(nil)
	}
	for name, c := range map[string]struct {
		frames [][]byte
		want   []int
	}{
		"across the wrap":           {[][]byte{send(last), send(0), send(last), send(0), send(1)}, []int{3, 4}},
		"a corrupt PSN is not news": {[][]byte{send(0), wildPSN, send(1), send(2)}, nil},
		"far behind is a new start": {[][]byte{send(1 << 20), send(0), send(1)}, nil},
		"a new connection":          {[][]byte{send(0), connect(1), send(0), connect(1), send(0)}, []int{4, 5}},
		"the next READ of a range":  {[][]byte{read(0, 0, 4096), read(4, 4096, 4096), read(8, 4096, 4096)}, nil},
		"the tail of a READ": {
			[][]byte{read(0, 0, 4096), read(3, 3072, 1024), read(2, 2048, 2048)}, []int{2, 3},
		},
		"a new READ inside the last": {[][]byte{read(0, 0, 4096), read(4, 8, 8)}, nil},
	} {
		assert.Equal(t, c.want, marked(printed(t, raw(c.frames...), Text), "[retransmission]"), name)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var r recent[int, int]
	for i := range 3*recentKeys + 1 {
		r.put(i, i)
	}
	assert.LessOrEqual(t, len(r.young)+len(r.old), 2*recentKeys)
	v, _ := r.get(2*recentKeys + 1)
	assert.Equal(t, 2*recentKeys+1, v)
}

func TestACutFileGivesWhatItHoldsAndSaysSo(t *testing.T) {
	n := uint32(len(send(0)))
	enhanced := func(psn roce.PSN) []byte { return block(le, blockEnhanced, [5]uint32{3: n, n}, send(psn)) }
	for name, c := range map[string]struct {
		file   []byte
		record int
	}{
		"pcap": {raw(send(1), send(2)), 16 + int(n)},
		"pcapng": {
			slices.Concat(section(le), block(le, blockInterface, uint64(linkRaw)), enhanced(1), enhanced(2)),
			len(enhanced(2)),
		},
	} {
		for cut := 1; cut < c.record; cut++ {
			var out strings.Builder
			_, err := Capture(&out, bytes.NewReader(c.file[:len(c.file)-cut]), Text)
			require.EqualError(t, err, "the capture is cut off after 1 whole frame", "%s less %d", name, cut)
			require.Equal(t, []int{1}, marked(out.String(), "psn="))
		}
		zipped := gzipped(c.file)
		for cut := 1; cut < len(zipped)-1; cut++ {
			_, err := Capture(io.Discard, bytes.NewReader(zipped[:len(zipped)-cut]), Text)
			require.ErrorContains(t, err, "cut off", "gzipped %s less %d", name, cut)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for want, file := range map[string][]byte{
		"empty":             nil,
		"not a pcap":        []byte("00000000 00000000"),
		"past the limit":    append(raw(), pack(le, [4]uint32{2: 1<<32 - 1})...),
		"names interface 0": append(section(le), block(le, blockEnhanced, [5]uint32{})...),
		"its size as both":  append(section(le), pack(le, [3]uint32{9, 12, 16})...),
		"time resolution 0x14": append(section(le),
			block(le, blockInterface, uint64(1), [2]uint16{9, 1}, uint8(20))...),
	} {
		_, err := Capture(io.Discard, bytes.NewReader(file), Text)
		assert.ErrorContains(t, err, want)
	}
}

func TestALiveCaptureIsPrintedAsItComes(t *testing.T) {
	in, feed := io.Pipe()
	out, w := io.Pipe()
	go func() { _, err := Capture(w, in, Text); _ = w.CloseWithError(err) }()
	defer time.AfterFunc(20*time.Second, func() { _ = out.Close() }).Stop()
	_, err := feed.Write(raw(send(7)))
	require.NoError(t, err)
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "psn=7")
	require.NoError(t, feed.Close())
}

func TestOnePacket(t *testing.T) {
	p := request(roce.SendOnlyInvalidate, 3)
	p.Opcode, p.SRQ, p.InvalidateRKey = roce.XRC.Opcode(roce.SendOnlyInvalidate), 5, 6
	p.PKey, p.Solicited, p.TrafficClass = 0x8001, true, 3
	assert.Equal(t, "XRC_SEND_ONLY_INV qp=0x11 psn=3 srq=0x5 invalidate_rkey=0x6 len=0 pkey=0x8001 solicited ecn_ce",
		Transport(p.Append(nil)))
	assert.Equal(t, "4 bytes, not RoCEv2", Packet([]byte("junk")))
}

func FuzzCapture(f *testing.F) {
	f.Add(readFile(f, captures, "udaddy-sidr.pcap"))
	f.Add(readFile(f, captures, "send-imm.pcap"))
	f.Add(slices.Concat(section(be), block(be, blockInterface, uint64(linkRaw)<<48),
		block(be, blockSimple, uint32(52), send(1))))
	f.Fuzz(func(t *testing.T, file []byte) {
		var text, lines strings.Builder
		_, _ = Capture(&text, bytes.NewReader(file), Text)
		_, _ = Capture(&lines, bytes.NewReader(file), JSON)
		requirePrintable(t, text.String())
		require.Equal(t, strings.Count(text.String(), "\n"), strings.Count(lines.String(), "\n"))
		for line := range strings.Lines(lines.String()) {
			require.True(t, json.Valid([]byte(line)), line)
		}
	})
}

// requirePrintable allows only ASCII, and the µ of our own times.
func requirePrintable(t *testing.T, text string) {
	require.False(t, strings.ContainsFunc(text,
		func(r rune) bool { return r != '\n' && r != 'µ' && (r < ' ' || r > '~') }), "%q", text)
}
