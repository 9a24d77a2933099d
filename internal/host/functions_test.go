package host

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic"
)

func TestAnIdleDeviceLendsAnAddressToAGuest(t *testing.T) {
	h, err := Start(Config{Config: ibcore.Config{Virtual: true}, Functions: 1})
	require.NoError(t, err)
	defer h.Close()
	h.Lock()
	defer h.Unlock()
	d, fn := h.Devices()[0], h.Functions[0]
	address := addressOn(netip.MustParseAddr("192.0.2.2"), loopback.netdev)
	require.NoError(t, d.AddAddress(address))
	before := d.Addresses()
	index, _ := d.GIDIndex(address.GID)

	fn.Borrow(address.GID)
	require.Nil(t, h.CardAt(address.GID))
	fn.SetGID(0, nic.GIDEntry{GID: address.GID})
	h.Commit()
	assert.Same(t, fn.Card, h.CardAt(address.GID))
	standIn, ok := d.GID(int(index))
	assert.True(t, ok && standIn.GID.Addr().IsLoopback(), "%v", standIn)

	fn.SetGID(0, nic.GIDEntry{})
	h.Commit()
	assert.Equal(t, before, d.Addresses())

	_, err = d.Open(1, func(diag.Async) {})
	require.NoError(t, err)
	fn.Borrow(address.GID)
	assert.Equal(t, before, d.Addresses(), "a program has the device open")
}
