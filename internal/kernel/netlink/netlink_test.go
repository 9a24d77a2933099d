package netlink

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	nl "github.com/mdlayher/netlink"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// testHost has many of the resources whose entries are longest.
type testHost struct{}

func (testHost) Devices() []sysfs.Device { return []sysfs.Device{{Name: "mlx5_0", Down: true}} }

func (testHost) Resources(int) Resources {
	at := netip.MustParseAddrPort("[2001:db8::1]:7")
	return Resources{CMIDs: slices.Repeat([]CMID{{QPN: 1, Local: at, Peer: at}}, 25)}
}

func ask(c abi.NetlinkCommand, flags nl.HeaderFlags, args ...nl.Attribute) []byte {
	r := request{header: nl.Header{Sequence: 7}}
	return r.message(nl.HeaderType(abi.NetlinkDevices+c), nl.Request|flags, attributes(args).encode())
}

func answer(t testing.TB, datagram []byte) (messages []nl.Message) {
	const port, page = 99, 4096
	for _, reply := range Answer(testHost{}, port, datagram) {
		var m nl.Message
		require.NoError(t, m.UnmarshalBinary(reply))
		assert.EqualValues(t, port, m.Header.PID)
		assert.LessOrEqual(t, len(reply), page)
		messages = append(messages, m)
	}
	return messages
}

func TestADumpEndsWithAMarkAndNoAcknowledgement(t *testing.T) {
	messages := answer(t, ask(abi.NetlinkGetCMID, nl.Dump|nl.Acknowledge, u32(abi.NLDeviceIndex, 0)))
	require.Len(t, messages, 4)
	for _, m := range messages {
		assert.Equal(t, nl.Multi, m.Header.Flags)
		assert.EqualValues(t, 7, m.Header.Sequence)
	}
	assert.Equal(t, nl.Done, messages[3].Header.Type)
}

func TestEachRequestOfADatagramIsAnswered(t *testing.T) {
	port := ask(abi.NetlinkGetPort, nl.Acknowledge, u32(abi.NLDeviceIndex, 0), u32(abi.NLPort, 1))
	messages := answer(t, slices.Concat(port, port, port[:20]))
	require.Len(t, messages, 4)
	assert.Contains(t, string(messages[2].Data), string(attributes{u8(abi.NLPortState, abi.PortDown)}.encode()))
	assert.Equal(t, nl.Error, messages[3].Header.Type)
	assert.Zero(t, binary.NativeEndian.Uint32(messages[3].Data))
}

func TestRefusals(t *testing.T) {
	first := u32(abi.NLDeviceIndex, 0)
	for _, c := range []struct {
		request []byte
		want    syscall.Errno
	}{
		{ask(abi.NetlinkGetDevice, 0), syscall.EINVAL},
		{ask(abi.NetlinkGetDevice, 0, u32(abi.NLDeviceIndex, 1)), syscall.EINVAL},
		{ask(abi.NetlinkGetDevice, 0, u8(abi.NLDeviceIndex, 0)), syscall.EINVAL},
		{ask(abi.NetlinkGetPort, 0, first, u32(abi.NLPort, 2)), syscall.EINVAL},
		{ask(abi.NetlinkGetQP, 0, first, u32(abi.NLQPN, 5)), syscall.ENOENT},
		{ask(abi.NetlinkGetNode, 0, first, text(abi.NLNodeKind, "umad")), syscall.ENOENT},
		{ask(abi.NetlinkDeleteLink, 0, first), syscall.EOPNOTSUPP},
		{ask(1000, 0), syscall.EINVAL},
	} {
		messages := answer(t, c.request)
		require.Len(t, messages, 1)
		assert.Equal(t, nl.Error, messages[0].Header.Type)
		assert.Equal(t, c.want, syscall.Errno(-binary.NativeEndian.Uint32(messages[0].Data)), "% x", c.request)
	}
}

func FuzzAnswer(f *testing.F) {
	for c := range commands {
		f.Add(ask(c, nl.Dump, u32(abi.NLDeviceIndex, 0)))
		f.Add(ask(c, nl.Acknowledge, u32(abi.NLDeviceIndex, 0), u32(abi.NLCountersOf, abi.NLQPs)))
	}
	f.Fuzz(func(t *testing.T, datagram []byte) { answer(t, datagram) })
}
