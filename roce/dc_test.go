package roce_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/roce"
)

func dcBTH(op roce.Operation, to roce.QPN) roce.BTH {
	return roce.BTH{
		Opcode: roce.DC.Opcode(op), Migrated: true, PKey: roce.DefaultPKey, DestQP: to, AckReq: !op.IsResponse(),
		PSN: 7,
	}
}

var (
	fromDCI       = roce.DCETH{Source: 0x11a, Cookie: 0xc00c1e, Session: 0x5e55, Target: 0x11b}
	fromResponder = roce.DCETH{Source: 0x800001, Cookie: 0xc00c1e, Session: 0x5e55, Target: 0x11b}
	fromNobody    = roce.DCETH{Source: roce.ConnectQPN, Session: roce.NoSession, Target: 0x11b}
)

// ownPackets follows docs/wire.md word by word, from the BTH to just before the ICRC.
var ownPackets = map[string]roce.Transport{
	`5540ffff 00ffffff 80000007  1100011a 00000000 00ffffff 0000011b 00000000  20000000 00000000 01020304 05060708`: {
		BTH: dcBTH(roce.Connect, roce.ConnectQPN), DC: roce.DCETH{
			Source: 0x11a, Session: roce.NoSession, Target: 0x11b,
		},
		Connect: roce.ConnectETH{AccessKey: 0x0102030405060708},
	},
	`5140ffff 0000011a 00000007  10800001 00c00c1e 00005e55 0000011b 00000000  64000000  10000000 00000000`: {
		BTH: dcBTH(roce.Ack, 0x11a), DC: fromResponder, AETH: roce.AETH{Syndrome: roce.DCConnection},
		Connect: roce.ConnectETH{Accepted: true},
	},
	`5140ffff 0000011a 00000007  10ffffff 00000000 00ffffff 0000011b 00000000  64000002`: {
		BTH: dcBTH(roce.Ack, 0x11a), DC: fromNobody,
		AETH: roce.AETH{Syndrome: roce.DCConnection, MSN: uint32(roce.RefusedKey)},
	},
	`4a40ffff 00800001 80000007  1100011a 00c00c1e 00005e55 0000011b 00000000
	 00000000 00001000 00000a01 00000004  61626364`: {
		BTH: dcBTH(roce.WriteOnly, 0x800001), DC: fromDCI, RETH: roce.RETH{Addr: 0x1000, RKey: 0xa01, Len: 4},
		Payload: []byte("abcd"),
	},
	`f640ffff 00800001 80000007  1100011a 00c00c1e 00005e55 0000011b 00000000`: {
		BTH: dcBTH(roce.Disconnect, 0x800001), DC: fromDCI,
	},
	`f200ffff 0000011b 00000007  00000042  00000000 00001000 00000a01 00000000 00000001 00000000 00000002
	 04000000 00000000 00000003 00000000 00000004`: {
		BTH: roce.BTH{Opcode: roce.XRC.Opcode(roce.MaskedCompareSwap), PKey: roce.DefaultPKey, DestQP: 0x11b, PSN: 7},
		SRQ: 0x42, AtomicETH: roce.AtomicETH{Addr: 0x1000, RKey: 0xa01, SwapAdd: 1, Compare: 2},
		Masks: roce.MaskETH{Size: 4, SwapAdd: 3, Compare: 4},
	},
	`8100ffff 4000011a 00000000  00000000 00000000 00000000 00000000`: roce.NewCNP(0x11a, roce.DefaultPKey),
}

func TestPacketsOfTheManual(t *testing.T) {
	for words, want := range ownPackets {
		b := (&roce.Packet{Route: route4, Transport: want}).Append(nil)
		assert.Equal(t, strings.Join(strings.Fields(words), ""),
			hex.EncodeToString(b[route4.Len():len(b)-roce.ICRCLen]))
		var got roce.Packet
		require.NoError(t, got.Decode(b))
		if want.Payload == nil {
			want.Payload = []byte{}
		}
		assert.Equal(t, want, got.Transport)
	}
}

func TestOnlyReliableServicesHaveMaskedAtomics(t *testing.T) {
	assert.Equal(t, "RC_MASKED_FETCH_ADD", roce.RC.Opcode(roce.MaskedFetchAdd).String())
	assert.False(t, roce.UC.Opcode(roce.MaskedFetchAdd).Valid())
	assert.False(t, roce.RC.Opcode(roce.Disconnect).Valid())
}

func TestASwitchMayMarkAPacket(t *testing.T) {
	for _, route := range []roce.Route{route4, route6} {
		p := full(route, roce.RC.Opcode(roce.SendOnly), 4)
		require.Equal(t, roce.ECT0, p.ECN())
		before := roce.ICRC(p.Append(nil))
		p.SetECN(roce.CongestionExperienced)
		assert.Equal(t, uint8(0x6b), p.TrafficClass)
		assert.Equal(t, before, roce.ICRC(p.Append(nil)))
	}
}
