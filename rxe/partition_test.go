package rxe_test

import (
	"context"
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
)

var group = roce.GIDFromAddr(netip.MustParseAddr("239.1.2.3"))

// The devices of partitioned.
const (
	full = iota
	limited
	alsoLimited
	stranger
)

func partitioned(t *testing.T) *rxe.Fabric {
	t.Helper()
	return open(t, rxe.Config{
		Devices: 4, VirtualClock: true, PKeys: [][]roce.PKey{{0x8001, 0x8002}, {0x0001}, {0x0001}, {0x8002}},
	})
}

func TestDatagramsKeepToTheirPartition(t *testing.T) {
	f := partitioned(t)
	from := datagramEnd(t, f.Device(limited), 0)
	for device, arrives := range map[int]bool{full: true, alsoLimited: false, stranger: false} {
		to := datagramEnd(t, f.Device(device), 0)
		to.recv(64)
		from.send(qp.SendWR{Opcode: qp.Send, Inline: []byte("x"), To: from.destination(to)})
		from.expect(cq.Success)
		if arrives {
			assert.Equal(t, from.Number(), to.expect(cq.Success).SrcQP)
			continue
		}
		to.expectNothing()
		assert.EqualValues(t, 1, to.Device().Counters()["bad_pkey_cntr"])
	}
}

func TestAWrongQKeyIsCounted(t *testing.T) {
	e := datagramEnd(t, virtual(t, 1).Device(0), 0)
	e.recv(64)
	wrong := e.destination(e)
	wrong.QKey++
	e.send(qp.SendWR{Opcode: qp.Send, To: wrong})
	assert.Equal(t, cq.Send, e.expect(cq.Success).Opcode)
	e.expectNothing()
	assert.EqualValues(t, 1, e.Device().Counters()["qkey_viol_cntr"])
}

func TestMulticastReachesEachMemberOnce(t *testing.T) {
	f := virtual(t, 2)
	sender := newEnd(t, f.Device(0), rxe.QPConfig{Type: qp.UD, BlockOwnMulticast: true})
	require.NoError(t, sender.BringUp(sender.attrTo(sender)))
	members := []*end{datagramEnd(t, f.Device(0), 0), datagramEnd(t, f.Device(1), 0), datagramEnd(t, f.Device(1), 0)}
	for _, e := range append(members, sender) {
		require.NoError(t, e.Attach(group))
		require.NoError(t, e.Attach(group))
		e.recv(64)
		e.recv(64)
	}
	to := qp.Destination{Address: f.Device(0).AddressTo(group), QPN: roce.MulticastQPN, QKey: rxe.DefaultQKey}
	sender.send(qp.SendWR{Opcode: qp.Send, Inline: []byte("all"), To: to})
	sender.expect(cq.Success)
	sender.expectNothing()
	for _, e := range members {
		assert.Equal(t, "all", string(e.mr.Bytes()[cq.GRHSize:e.expect(cq.Success).Len]))
		e.expectNothing()
	}
	require.ErrorIs(t, sender.Close(), syscall.EBUSY)
}

// listeners returns a function that tells which devices have heard of what.
func listeners(t *testing.T, f *rxe.Fabric) func(rxe.NoticeType, roce.GID) []int {
	t.Helper()
	var subscriptions []*rxe.Subscription
	for _, d := range f.Devices() {
		subscriptions = append(subscriptions, d.Subscribe())
	}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	return func(kind rxe.NoticeType, gid roce.GID) (heard []int) {
		for i, s := range subscriptions {
			if notice, err := s.Next(over); err == nil {
				assert.Equal(t, rxe.Notice{Type: kind, GID: gid}, notice)
				heard = append(heard, i)
			}
		}
		return heard
	}
}

func TestGroupNoticesGoByTheGroupsKey(t *testing.T) {
	f := partitioned(t)
	heard := listeners(t, f)
	for index, want := range [][]int{{full, limited, alsoLimited}, {full, stranger}} {
		first, second := datagramEnd(t, f.Device(full), uint16(index)), datagramEnd(t, f.Device(stranger), 0)
		require.NoError(t, first.Attach(group))
		assert.Equal(t, want, heard(rxe.GroupCreated, group))

		require.NoError(t, second.Attach(group))
		require.NoError(t, first.Detach(group))
		assert.Empty(t, heard(0, group))

		require.NoError(t, second.Detach(group))
		assert.Equal(t, want, heard(rxe.GroupDeleted, group))
	}
}

func TestPortNoticesGoToThoseWhoShareAPartition(t *testing.T) {
	f := partitioned(t)
	heard, addr := listeners(t, f), netip.MustParseAddr("192.0.2.7")
	gid := roce.GIDFromAddr(addr)
	for device, want := range map[int][]int{
		full: {full, limited, alsoLimited, stranger}, limited: {full}, stranger: {full, stranger},
	} {
		d := f.Device(device)
		require.NoError(t, d.AddAddress(addr))
		assert.Equal(t, want, heard(rxe.GIDInService, gid))
		assert.Contains(t, d.GIDs(), gid)
		assert.Equal(t, rxe.GIDChange, must(d.NextEvent(bounded(t))).Type)

		require.NoError(t, d.RemoveAddress(addr))
		assert.Equal(t, want, heard(rxe.GIDOutOfService, gid))
	}
}

func TestASlowSubscriberLearnsWhatItMissed(t *testing.T) {
	d := virtual(t, 1).Device(0)
	s, e := d.Subscribe(), datagramEnd(t, d, 0)
	for range 600 {
		require.NoError(t, e.Attach(group))
		require.NoError(t, e.Detach(group))
	}
	assert.Equal(t, 1200-1024, must(s.Next(bounded(t))).Missed)
	assert.Equal(t, rxe.Notice{Type: rxe.GroupDeleted, GID: group}, must(s.Next(bounded(t))))
	require.NoError(t, s.Close())
}

func TestNewKeysAreAnEvent(t *testing.T) {
	d := virtual(t, 1).Device(0)
	require.ErrorIs(t, d.SetPKeys(0x8000), syscall.EINVAL)
	require.NoError(t, d.SetPKeys(0x8001, 0x7fff))
	assert.Equal(t, rxe.PKeyChange, must(d.NextEvent(bounded(t))).Type)
	assert.Equal(t, []roce.PKey{0x8001, 0x7fff}, d.PKeys())
}
