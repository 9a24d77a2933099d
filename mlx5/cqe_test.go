package mlx5_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/mlx5"
)

const unused = "00000000 00000000 00000000 00000000 00000000 00000000 "

var cqeSamples = map[string]mlx5.CQE{
	unused + "1200011b 00000000  00000007 cafef00d 00000000 00000428  00000001 00000002 0000011a 00050033": {
		Opcode: mlx5.CQERecvSendImm, Network: mlx5.CQEIPv4, SrcQP: 0x11b, UserIndex: 7, Imm: 0xcafef00d, Len: 0x428,
		Timestamp: 1<<32 | 2, QPN: 0x11a, Counter: 5, Solicited: true, Owner: 1,
	},
	unused + "00000000 00000000  00000000 00000000 00000000 00000000  00000000 00008813 0800011a ffff00d0": {
		Opcode: mlx5.CQERequestError, Syndrome: mlx5.SyndromeRemoteAccess, VendorSyndrome: mlx5.VendorRemoteAccess,
		WQEOpcode: mlx5.OpWrite, QPN: 0x11a, Counter: 0xffff,
	},
	zeros + `99165678 ec7d5678 00000001 00000002
		20000001 00000c01 00000000 00000207  00000000 00000000 0000011a 000000c1`: {
		Opcode: mlx5.CQESignatureError, QPN: 0x11a, Owner: 1, Signature: mlx5.SignatureError{
			Expected: 0x9916567800000001, Actual: 0xec7d567800000002, Syndrome: mlx5.BadGuard, InMemory: true,
			Key: 0xc01, Offset: 519,
		},
	},
	`00000000 00000000 00000000 12345678  00000000 abcd0000 00000000 07290064
		00000000 00000000 00000000 0000003c  00000000 00000000 0000011a 00050020`: {
		Opcode: mlx5.CQERecvSend, QPN: 0x11a, Counter: 5, Len: 60, Frame: mlx5.FrameInfo{
			Hash: 0x12345678, Checksum: 0xabcd, VLAN: 100,
			Flags: mlx5.FrameL2OK | mlx5.FrameL3OK | mlx5.FrameL4OK |
				mlx5.FrameUDP | mlx5.FrameIPv4 | mlx5.FrameVLANStripped,
		},
	},
}

func TestCQELayout(t *testing.T) {
	for words, want := range cqeSamples {
		var got mlx5.CQE
		got.Decode(unhex(words))
		assert.Equal(t, want, got)
		assert.Equal(t, unhex(words), want.Append(nil))
	}
}

func TestRingShape(t *testing.T) {
	r := mlx5.NewRing(5, 48)
	assert.Equal(t, []int{8, 64, 512}, []int{r.Entries(), r.Stride(), r.Size()})
	assert.Equal(t, 64, r.Offset(9))
	assert.Equal(t, []uint8{0, 1, 0}, []uint8{r.Owner(7), r.Owner(8), r.Owner(16)})
	assert.Zero(t, mlx5.NewRing(0, 64).Size())
}

func TestDoorbellRecord(t *testing.T) {
	ofQP := mlx5.DoorbellRecord(unhex("00010002 00000304"))
	assert.Equal(t, uint16(2), ofQP.Recvs(), "libmlx5's counters are wider than the card's")
	assert.Equal(t, uint16(0x304), ofQP.SendBlocks())

	ofCQ := mlx5.DoorbellRecord(unhex("00000005 21000004"))
	arm, ok := ofCQ.Arm()
	assert.True(t, ok)
	assert.Equal(t, mlx5.Arm{Sequence: 2, SolicitedOnly: true, Consumed: 4}, arm)

	unarmed := mlx5.DoorbellRecord(unhex("00000000 ffffffff"))
	_, ok = unarmed.Arm()
	assert.False(t, ok)
}
