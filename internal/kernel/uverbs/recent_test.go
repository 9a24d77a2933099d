package uverbs

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/qp"
)

func TestRegisterByMethod(t *testing.T) {
	c := newCard(t)
	p := c.start(t)
	p.must(basics()...)
	register := func(source arg) []byte {
		return ioctlOf(abi.ObjectMR, abi.MethodRegMR, word(abi.RegMRHandle, 0), word(abi.RegMRPD, pdHandle), source,
			in(abi.RegMRLength, uint64(100)), in(abi.RegMRIOVA, uint64(0x7000)),
			in(abi.RegMRAccess, uint32(qp.LocalWrite)), out(abi.RegMRLKey, uint32(0)), out(abi.RegMRRKey, uint32(0)))
	}
	assert.Equal(t, syscall.EOPNOTSUPP, p.ioctl(register(word(abi.RegMRFD, 3))))
	p.must(register(in(abi.RegMRAddr, uint64(bufferAddr))))
	key := result[uint32](p, abi.RegMRLKey)
	assert.Equal(t, key, result[uint32](p, abi.RegMRRKey))

	p.must(ioctlOf(abi.ObjectMR, abi.MethodQueryMR, word(abi.QueryMRHandle, mrHandle),
		out(abi.QueryMRLKey, key), out(abi.QueryMRLength, uint64(0)), out(abi.QueryMRIOVA, uint64(0))))
	assert.Equal(t, key, result[uint32](p, abi.QueryMRLKey))
	assert.EqualValues(t, 100, result[uint64](p, abi.QueryMRLength))
	assert.EqualValues(t, 0x7000, result[uint64](p, abi.QueryMRIOVA))
}

func TestPortSpeed(t *testing.T) {
	p := newCard(t).start(t)
	p.must(basics()...)
	query := func(port uint64) []byte {
		return ioctlOf(abi.ObjectDevice, abi.MethodQueryPortSpeed,
			in(abi.PortSpeedPort, port), out(abi.PortSpeedOut, uint64(0)))
	}
	assert.Equal(t, syscall.EINVAL, p.ioctl(query(2)))
	p.must(query(1))
	assert.EqualValues(t, 1000, result[uint64](p, abi.PortSpeedOut))
}
