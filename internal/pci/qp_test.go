package pci

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

var gidA, gidB = gidOf("192.0.2.1"), gidOf("192.0.2.2")

func gidOf(text string) roce.GID { return roce.GIDFromAddr(netip.MustParseAddr(text)) }

func (d *monitor) setGID(gid roce.GID) ifc.Status {
	in := make([]byte, ifc.SetRoCEAddressIn.Size)
	copy(ifc.SetRoCEAddressIn.Address.Bytes(in), gid[:])
	status, _ := d.try(ifc.OpSetRoCEAddress, in)
	return status
}

type testQP struct {
	*queue
	cq *queue
}

func (d *monitor) newQP(service ifc.ServiceType) testQP {
	q, f := testQP{d.newQueue(2), d.newCQ()}, ifc.QPC
	in := mailbox(ifc.CreateQPIn.Size, q.ring)
	fill(ifc.CreateQPIn.QPC.Bytes(in), []setting{
		{f.ST, uint64(service)}, {f.PD, uint64(d.pd)}, {f.UARPage, uint64(d.uar)}, {f.DBRAddr, q.record},
		{f.LogRQSize, 8}, {f.LogSQSize, 6}, {f.CQNSnd, uint64(q.cq.number)}, {f.CQNRcv, uint64(q.cq.number)},
	})
	q.number = d.create(ifc.OpCreateQP, in)
	return q
}

func (q testQP) connect(gid roce.GID, qpn uint32) {
	in, f := naming(q.number, ifc.ModifyQPIn.Size), ifc.QPC
	qpc := ifc.ModifyQPIn.QPC.Bytes(in)
	fill(qpc, []setting{
		{f.PD, uint64(q.pd)}, {f.MTU, uint64(roce.MTU1024)}, {f.RemoteQPN, uint64(qpn)}, {f.RWE, 1},
		{f.QKey, uint64(roce.GSIQKey)},
	})
	path := f.PrimaryAddressPath.Bytes(qpc)
	fill(path, []setting{{ifc.ADS.VHCAPortNum, 1}, {ifc.ADS.AckTimeout, 8}})
	copy(ifc.ADS.RGID.Bytes(path), gid[:])
	for _, op := range []ifc.Opcode{ifc.OpRST2INITQP, ifc.OpINIT2RTRQP, ifc.OpRTR2RTSQP} {
		q.command(op, in)
	}
}

func connectedPair(a, b *monitor) (ofA, ofB testQP) {
	a.setGID(gidA)
	b.setGID(gidB)
	ofA, ofB = a.newQP(ifc.ServiceRC), b.newQP(ifc.ServiceRC)
	ofA.connect(gidB, ofB.number)
	ofB.connect(gidA, ofA.number)
	return ofA, ofB
}

func send(data []mlx5.Data) *mlx5.SendWQE {
	return &mlx5.SendWQE{Ctrl: mlx5.Ctrl{Opcode: mlx5.OpSend}, Data: data}
}

func (q testQP) expect(opcode mlx5.CQEOpcode, syndrome mlx5.Syndrome) mlx5.CQE {
	q.t.Helper()
	all := q.cq.poll()
	require.Len(q.t, all, 1)
	assert.Equal(q.t, opcode, all[0].Opcode)
	assert.Equal(q.t, syndrome, all[0].Syndrome)
	return all[0]
}

func TestASendBetweenGuestsInterrupts(t *testing.T) {
	m := newMachine(t)
	from, to := connectedPair(m.boot(0), m.boot(1))
	to.cq.counts().SetArm(mlx5.Arm{})
	to.monitor.ring(nic.ArmOffset, 0, to.cq.number)
	to.monitor.ring(eqArmOffset, to.eq<<24)

	message := bytes.Repeat([]byte("0123456789"), 500)
	got := to.postRecv(uint32(len(message)))
	from.postSend(send(from.buffer(message)), mlx5.Connected)
	m.settle()
	from.expect(mlx5.CQERequest, 0)
	to.expect(mlx5.CQERecvSend, 0)
	assert.Equal(t, message, got)
	assert.True(t, to.interrupted())
	assert.Equal(t, to.cq.number, ifc.EQE.Number.Get32(to.eqe(0)))
	assert.Empty(t, m.reasons())
}

func TestAPhysicalKeyReachesOnlyTheGuestsMemory(t *testing.T) {
	m := newMachine(t)
	from, to := connectedPair(m.boot(0), m.boot(1))
	to.postRecv(page)
	from.postSend(send([]mlx5.Data{{Len: 16, LKey: from.key, Addr: ramSize - 8}}), mlx5.Connected)
	m.settle()
	from.expect(mlx5.CQERequestError, mlx5.SyndromeLocalProtection)
	assert.Empty(t, to.cq.poll())
}

// Linux drains a QP by moving it to the error state, and then posting one more WQE of each kind.
func TestAFailedQPFlushesWhatIsPostedLater(t *testing.T) {
	m := newMachine(t)
	q, _ := connectedPair(m.boot(0), m.boot(1))
	q.command(ifc.Op2ERRQP, naming(q.number, ifc.In.Size))
	q.postSend(send(nil), mlx5.Connected)
	q.expect(mlx5.CQERequestError, mlx5.SyndromeFlushed)
	q.postRecv(page)
	m.settle()
	q.expect(mlx5.CQERecvError, mlx5.SyndromeFlushed)
}

func TestQP1IsTheGuests(t *testing.T) {
	m := newMachine(t)
	a, b := m.boot(0), m.boot(1)
	a.setGID(gidA)
	b.setGID(gidB)
	from, to := a.newQP(ifc.ServiceQP1), b.newQP(ifc.ServiceQP1)
	from.connect(roce.GID{}, 0)
	to.connect(roce.GID{}, 0)
	got := to.postRecv(43)
	w := send(a.buffer([]byte("MAD")))
	w.AV = mlx5.AV{QKey: roce.GSIQKey, DestQP: 1, GID: gidB}
	from.postSend(w, mlx5.Datagram)
	m.settle()
	e := to.expect(mlx5.CQERecvSend, 0)
	assert.Equal(t, [2]uint32{1, 0xffff}, [2]uint32{e.SrcQP, e.Imm}, "the sender, and the P_Key")
	assert.Equal(t, "MAD", string(got[40:]))
}

func TestAGuestCannotTakeAnothersAddress(t *testing.T) {
	m := newMachine(t)
	a, b := m.boot(0), m.boot(1)
	require.Equal(t, ifc.StatusOK, a.setGID(gidA))
	assert.Equal(t, ifc.StatusBadParam, b.setGID(gidA))
	assert.Equal(t, ifc.StatusBadParam, b.setGID(gidOf("127.0.0.1")))
	assert.Equal(t, []string{"guest_address_taken", "bad_device_config"}, m.reasons())
	assert.Same(t, m.functions[0].Card, m.CardAt(gidA))
	a.setGID(roce.GID{})
	assert.Equal(t, ifc.StatusOK, b.setGID(gidA))
}
