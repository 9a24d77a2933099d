package ifc

import (
	"bytes"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFieldKnowsItsName(t *testing.T) {
	assert.Equal(t, "log_sq_size", QPC.LogSQSize.Name())
	assert.Equal(t, "qpc.log_sq_size", QPC.LogSQSize.String())
	assert.Equal(t, "2ERR_QP", Op2ERRQP.String())
	assert.Equal(t, "command 0x7ff", Opcode(0x7ff).String())
}

func TestListsRunToTheEndOfTheMailbox(t *testing.T) {
	in := make([]byte, CreateRMPIn.Size+3*8)
	wq := RMPC.WQ.Bytes(CreateRMPIn.RMPC.Bytes(in))
	require.Equal(t, 3, WQ.PAS.Len(wq))
	WQ.PAS.At(2).Set(wq, 0x1122334455667788)
	assert.Equal(t, []byte{0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88}, in[len(in)-8:])
	assert.Empty(t, CreateRMPIn.RMPC.Bytes(in[:16]))
}

func TestAccessModeJoinsItsPieces(t *testing.T) {
	assert.Equal(t, ModeMEMIC, AccessModeOf([]byte{0x04, 0, 0x01, 0}))
}

// Fields that no packaged header has must at least keep clear of those that one does.
func TestFieldsDoNotOverlap(t *testing.T) {
	for _, layout := range layouts {
		_, _, fields, _ := members(layout)
		for i, f := range fields {
			if f.width <= 64 {
				assert.LessOrEqual(t, f.End()-f.Offset(), 8, "Get cannot read %v", f)
			}
			if i > 0 && f != EQE.ErrorCQN { // which is in a union
				assert.GreaterOrEqual(t, f.offset, fields[i-1].offset+fields[i-1].width, f.String())
			}
		}
	}
}

// FuzzField compares Get and Set with arithmetic on the whole mailbox as one number.
func FuzzField(f *testing.F) {
	var all []Field
	for _, layout := range layouts {
		_, _, fields, _ := members(layout)
		all = append(all, fields...)
	}
	for i := 0; i < len(all); i += 7 {
		f.Add(uint16(i), bytes.Repeat([]byte{0xa5, 0x3c, 0x69}, i%100), uint64(i)*0x9e3779b97f4a7c15)
	}
	f.Fuzz(func(t *testing.T, n uint16, b []byte, v uint64) {
		field := all[int(n)%len(all)]
		require.LessOrEqual(t, len(field.Bytes(b)), len(b))
		if field.width > 64 {
			return
		}
		whole := append(bytes.Clone(b), make([]byte, field.End())...)
		number, low := new(big.Int).SetBytes(whole), len(whole)*8-field.offset-field.width
		var old uint64
		for bit := range field.width {
			old |= uint64(number.Bit(low+bit)) << bit
			number.SetBit(number, low+bit, uint(v>>bit&1))
		}
		require.Equal(t, old, field.Get(b))
		b = bytes.Clone(b)
		field.Set(b, v)
		require.True(t, bytes.Equal(number.FillBytes(whole)[:len(b)], b), "%v", field)
	})
}
