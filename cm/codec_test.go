package cm_test

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

// captured returns the packets of the captures of Linux that match a pattern.
func captured(t testing.TB, pattern string) (mads [][]byte, others []roce.Packet) {
	const ethernetLen = 14
	names, err := filepath.Glob("../roce/testdata/" + pattern + ".pcap")
	require.NoError(t, err)
	for _, name := range names {
		file, err := os.ReadFile(name)
		require.NoError(t, err)
		r, err := pcapgo.NewReader(bytes.NewReader(file))
		require.NoError(t, err)
		for frame, _, err := r.ReadPacketData(); !errors.Is(err, io.EOF); frame, _, err = r.ReadPacketData() {
			require.NoError(t, err)
			var p roce.Packet
			require.NoError(t, p.Decode(frame[ethernetLen:]))
			if p.DestQP == roce.GSIQPN {
				mads = append(mads, p.Payload)
			} else {
				others = append(others, p)
			}
		}
	}
	require.NotEmpty(t, mads)
	return mads, others
}

func decode(t *testing.T, mad []byte) (m cm.Message) {
	require.NoError(t, m.Decode(mad))
	return m
}

func TestLinuxMessagesSurviveARoundTrip(t *testing.T) {
	mads, _ := captured(t, "*")
	seen := map[cm.Kind]bool{}
	for _, mad := range mads {
		m := decode(t, mad)
		seen[m.Kind] = true
		assert.Equal(t, mad, m.Append(nil), "%v", m)
	}
	assert.Len(t, seen, 8, "the captures have every kind but the MRA")
}

// The values are tshark's.
func TestLinuxHandshake(t *testing.T) {
	mads, data := captured(t, "rping")
	req, rep := decode(t, mads[0]), decode(t, mads[1])
	client, server := netip.MustParseAddr("192.0.2.3"), netip.MustParseAddr("192.0.2.2")

	var ip cm.IPHeader
	rest, err := ip.Decode(req.PrivateData)
	require.NoError(t, err)
	assert.Len(t, rest, 56)
	assert.Equal(t, cm.IPHeader{Src: netip.AddrPortFrom(client, 0x8228), Dst: server}, ip)

	params := cm.Params{
		QPN: 0x11, ResponderResources: 1, InitiatorDepth: 1, RNRRetryCount: 7, PrivateData: make([]byte, 196),
	}
	assert.Equal(t, cm.Message{
		Kind: cm.REP, TID: 0x203faf988, LocalID: 0x2c9ab929, RemoteID: 0x88f9fa03,
		Params: params, GUID: 0x00f46dfffed1eb88, PSN: 0xa316c9, AckDelay: 15,
	}, rep)

	params.RetryCount, params.PrivateData = 7, append(ip.Append(nil), rest...)
	assert.Equal(t, cm.Message{
		Kind: cm.REQ, TID: 0x203faf988, LocalID: 0x88f9fa03,
		Params: params, Service: cm.SpaceTCP.Service(7174), GUID: 0x007323fffeb7d2fb, PSN: 0xf6d40a, Transport: roce.RC,
		Path: cm.Path{
			Src: roce.GIDFromAddr(client), Dst: roce.GIDFromAddr(server), PKey: roce.DefaultPKey,
			MTU: roce.MTU1024, Rate: req.Path.Rate, HopLimit: 64, AckTimeout: 19,
			FlowLabel: 0x8228*31 + 7174, // Linux's hash of the ports; tshark 4.0 misreads this word
		},
		ResponseTimeout: 20, ConfirmTimeout: 20, MaxRetries: 15,
	}, req)

	assert.Equal(t, rep.PSN, data[0].PSN, "the client's first PSN is the one that the server named")
}

func TestString(t *testing.T) {
	for capture, want := range map[string][]string{
		"cm-reject-consumer": {
			`REQ id=0x8af9fa03 service=tcp/7471 from=192.0.2.3:55113 RC qpn=0x13 psn=9476227 ` +
				`responder_resources=1 initiator_depth=1 rnr_retry=7 retry=7 mtu=1024 private="hello from client"`,
			`REJ id=0x299ab929 peer_id=0x8af9fa03 reason="consumer reject (28)" private="not today"`,
		},
		"udaddy-sidr": {
			`SIDR_REQ id=0x8df9fa03 service=udp/7174 from=192.0.2.3:39171`,
			`SIDR_REP peer_id=0x8df9fa03 service=udp/7174 status="success (0)" qpn=0x1b qkey=0x1234567`,
		},
		"rping-ipv6": {
			`REQ id=0x80f9fa03 service=tcp/7174 from=[2001:db8::3]:39168 RC qpn=0x21 psn=13840620 ` +
				`responder_resources=1 initiator_depth=1 rnr_retry=7 retry=7 mtu=1024`,
			`REP id=0x3d9ab929 peer_id=0x80f9fa03 qpn=0x20 psn=2774218 ` +
				`responder_resources=1 initiator_depth=1 rnr_retry=7`,
			`RTU id=0x80f9fa03 peer_id=0x3d9ab929`,
			`DREQ id=0x80f9fa03 peer_id=0x3d9ab929 peer_qpn=0x20`,
			`DREP id=0x3d9ab929 peer_id=0x80f9fa03`,
		},
	} {
		mads, _ := captured(t, capture)
		var got []string
		for _, mad := range mads {
			got = append(got, decode(t, mad).String())
		}
		assert.Equal(t, want, got)
	}
	m := cm.Message{Kind: cm.RTU, Params: cm.Params{PrivateData: []byte("\x1b[2J\n\u202e\x00")}}
	assert.Equal(t, `RTU id=0x0 peer_id=0x0 private="\x1b[2J\n\u202e"`, m.String())
}

// The captures have none of these; the offsets are the specification's.
func TestFieldsBeyondTheCaptures(t *testing.T) {
	const headerLen = 24
	ece := cm.ECE{VendorID: 0xa1b2c3}
	for name, tc := range map[string]struct {
		m    cm.Message
		want map[int]byte
	}{
		"MRA": {
			cm.Message{Kind: cm.MRA, Answers: cm.REP, ResponseTimeout: 24}, map[int]byte{8: 1 << 6, 9: 24 << 3},
		},
		"REJ": {
			cm.Message{Kind: cm.REJ, Reason: cm.RejectTimeout, Info: []byte{7}},
			map[int]byte{8: 2 << 6, 9: 1 << 1, 11: 4, 12: 7},
		},
		"UC": {cm.Message{Kind: cm.REQ, Transport: roce.UC}, map[int]byte{43: 1 << 1}},
		"XRC": {
			cm.Message{Kind: cm.REQ, Transport: roce.XRC, Params: cm.Params{SRQ: true}},
			map[int]byte{43: 0, 51: 1<<3 | 1},
		},
		"path": {
			cm.Message{Kind: cm.REQ, Path: cm.Path{TrafficClass: 0x68, SL: 3}}, map[int]byte{92: 0x68, 94: 3 << 4},
		},
		"REQ ECE": {cm.Message{Kind: cm.REQ, Params: cm.Params{ECE: ece}}, map[int]byte{5: 0xa1, 6: 0xb2, 7: 0xc3}},
		"REP ECE": {cm.Message{Kind: cm.REP, Params: cm.Params{ECE: ece}}, map[int]byte{15: 0xa1, 19: 0xb2, 23: 0xc3}},
	} {
		mad := tc.m.Append(nil)
		for offset, want := range tc.want {
			assert.Equal(t, want, mad[headerLen+offset], "%s, byte %d", name, offset)
		}
		got := decode(t, mad)
		got.PrivateData = nil
		assert.Equal(t, tc.m, got, name)
	}
}

func TestDecodeErrors(t *testing.T) {
	good := (&cm.Message{Kind: cm.RTU}).Append(nil)
	with := func(offset int, value byte) []byte {
		mad := bytes.Clone(good)
		mad[offset] = value
		return mad
	}
	var m cm.Message
	assert.ErrorIs(t, m.Decode(nil), cm.ErrNotCM)
	assert.ErrorIs(t, m.Decode(with(1, 0x04)), cm.ErrNotCM)
	assert.ErrorIs(t, m.Decode(good[:255]), cm.ErrMalformed)
	assert.ErrorIs(t, m.Decode(with(2, 1)), cm.ErrMalformed)
	assert.ErrorIs(t, m.Decode(with(17, 0x19)), cm.ErrKind)
}

func FuzzDecode(f *testing.F) {
	mads, _ := captured(f, "*")
	for _, mad := range mads {
		f.Add(mad)
	}
	f.Fuzz(func(t *testing.T, mad []byte) {
		var m cm.Message
		if m.Decode(mad) != nil {
			return
		}
		assert.Equal(t, m, decode(t, m.Append(nil)))
		assert.Regexp(t, `^[ -~µ]*$`, m.String())
	})
}
