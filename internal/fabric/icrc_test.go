package fabric

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tap"
)

// spyLink is a loopback that notes which packets have their ICRCs, and takes only so many at once.
type spyLink struct {
	tap.Link
	fd, room int
	sealed   []bool
}

func (l *spyLink) Info() tap.Info { return tap.Info{FD: l.fd} }

func (l *spyLink) Send(packets [][]byte) int {
	packets = packets[:min(len(packets), l.room)]
	for _, raw := range packets {
		l.sealed = append(l.sealed, roce.Verify(raw))
	}
	return l.Link.Send(packets)
}

type icrcRig struct {
	*Fabric
	spy     *spyLink
	card    *nic.Card
	packet  roce.Packet
	watched bool
}

func newICRCRig(t *testing.T, fd int) *icrcRig {
	r := &icrcRig{Fabric: New(Config{Virtual: true}), spy: &spyLink{Link: tap.Loopback(), fd: fd, room: 2}}
	r.LinkIsWatched = func() bool { return r.watched }
	require.NoError(t, r.Start(r.spy))
	var err error
	r.card, err = r.AddCard(nic.Config{MTU: roce.MTU1024})
	require.NoError(t, err)
	gid := roce.GID{0: 0xfd, 15: 1}
	r.card.SetGID(0, nic.GIDEntry{GID: gid, V2: true})
	r.packet.Src, r.packet.Dst, r.packet.Opcode = gid, gid, roce.UD.Opcode(roce.SendOnly)
	return r
}

func (r *icrcRig) queue(n int) {
	for range n {
		r.Send(&r.card.Port, &r.packet)
	}
}

func TestPacketsGetICRCsOnlyIfAnythingCanSeeThem(t *testing.T) {
	for name, c := range map[string]struct {
		fd     int
		change func(*icrcRig)
		sealed bool
	}{
		"nothing":         {-1, func(*icrcRig) {}, false},
		"an outside link": {0, func(*icrcRig) {}, true},
		"a watched link":  {-1, func(r *icrcRig) { r.watched = true }, true},
		"an unknown link": {-1, func(r *icrcRig) { r.LinkIsWatched = nil }, true},
		"a trace":         {-1, func(r *icrcRig) { r.Traces.Subscribe(func(diag.Trace) {}) }, true},
	} {
		r := newICRCRig(t, c.fd)
		r.queue(3) // more than the link takes at once
		c.change(r)
		r.RunPending()
		assert.Equal(t, slices.Repeat([]bool{c.sealed}, 3), r.spy.sealed, name)
		assert.EqualValues(t, 3, r.card.Counters[diag.RcvPackets], name)
	}
}

func TestOnlyPacketsThatLeftBlankEscapeTheCheck(t *testing.T) {
	r := newICRCRig(t, -1)
	wrong := r.packet.Append(nil)
	wrong[len(wrong)-1] ^= 1
	r.queue(1)
	r.step(false)
	r.spy.Link.Send([][]byte{wrong}) // as one that a fault rule had held back would come
	r.step(false)
	assert.EqualValues(t, 1, r.card.Counters[diag.RcvPackets])
	assert.EqualValues(t, 1, r.card.Counters[diag.ICRCErrors])

	blank := bytes.Clone(wrong)
	clear(blank[len(blank)-roce.ICRCLen:])
	r.spy.Link.Send([][]byte{blank})
	r.step(false)
	assert.EqualValues(t, 2, r.card.Counters[diag.ICRCErrors])
}

func TestATraceThatStartsMidwaySeesTheICRC(t *testing.T) {
	r := newICRCRig(t, -1)
	r.queue(1)
	r.step(false)
	r.Traces.Subscribe(func(diag.Trace) {})
	r.step(false)
	require.Len(t, r.arrived, 1)
	assert.True(t, roce.Verify(r.arrived[0]))
}
