package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/launch"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

func newSelftestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "selftest",
		Short: "Check the card, and whether rxed run can work here",
		Long: `Move verified traffic between two devices, and set up all that "rxed run" would.
It needs no other software, opens no socket, and exits 1 if either part fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
			defer cancel()
			packets, err := exchangeTraffic(ctx)
			if err != nil {
				return fmt.Errorf("the card failed its test: %w", err)
			}
			out := cmd.OutOrStdout()
			fmt.Fprintf(out, "traffic:  ok, SEND, WRITE, READ and an atomic verified in %d RoCEv2 packets\n", packets)

			files, err := launch.Probe(launch.Auto)
			if err != nil {
				return fmt.Errorf("`rxed run` cannot work here: %w", err)
			}
			_, err = fmt.Fprintf(out, "rxed run: ok, with --files %s\nlibmlx5:  %s\n", files, describeProvider())
			return err
		},
	}
}

// describeProvider is only advice: a program may bring its own libmlx5.
func describeProvider() string {
	for _, dir := range []string{"/usr/lib*", "/usr/lib/*", "/usr/local/lib*"} {
		if found, _ := filepath.Glob(dir + "/libmlx5.so.1"); len(found) > 0 {
			return found[0]
		}
	}
	return "not found; programs need it, from the package ibverbs-providers on Debian and Ubuntu"
}

// An endpoint is one side of the test's connection.
type endpoint struct {
	cq *rxe.CQ
	mr *rxe.MR
	qp *rxe.QP
}

// testLen makes messages of many packets, the last of them padded.
const testLen = 1<<20 + 1

func openEndpoint(d *rxe.Device) (e endpoint, err error) {
	pd, err := d.AllocPD()
	if err != nil {
		return e, err
	}
	if e.cq, err = d.CreateCQ(1); err != nil {
		return e, err
	}
	if e.mr, err = pd.Register(make([]byte, testLen), qp.LocalWrite|qp.RemoteAccess); err != nil {
		return e, err
	}
	caps := qp.Caps{SendWRs: 1, RecvWRs: 1, SendSGEs: 1, RecvSGEs: 1}
	e.qp, err = pd.CreateQP(rxe.QPConfig{SendCQ: e.cq, Caps: caps})
	return e, err
}

// exchangeTraffic returns the number of packets that it took.
func exchangeTraffic(ctx context.Context) (packets uint64, err error) {
	fabric, err := rxe.Open(rxe.Config{Devices: 2})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, fabric.Close()) }()
	a, errA := openEndpoint(fabric.Device(0))
	b, errB := openEndpoint(fabric.Device(1))
	if err := errors.Join(errA, errB); err != nil {
		return 0, err
	}
	receive := qp.RecvWR{SGEs: []qp.SGE{b.mr.SGE(0, testLen)}}
	if err := errors.Join(rxe.Connect(a.qp, b.qp), b.qp.PostRecv(receive)); err != nil {
		return 0, err
	}
	for _, op := range []qp.Opcode{qp.Send, qp.Write, qp.Read, qp.FetchAdd} {
		if err := a.verify(ctx, op, b); err != nil {
			return 0, fmt.Errorf("%v: %w", op, err)
		}
	}
	for _, d := range fabric.Devices() {
		packets += d.Counters()["port_xmit_packets"]
	}
	return packets, nil
}

// verify runs op between two buffers of random bytes, and checks all of both.
func (e endpoint) verify(ctx context.Context, op qp.Opcode, peer endpoint) error {
	local, remote := e.mr.Bytes(), peer.mr.Bytes()
	rand.Read(local)
	rand.Read(remote)
	wr := qp.SendWR{Opcode: op, Signaled: true, SGEs: []qp.SGE{e.mr.SGE(0, testLen)}, Remote: peer.mr.Remote(0)}
	wantLocal, wantRemote := bytes.Clone(local), bytes.Clone(remote)
	switch op {
	case qp.Read:
		wantLocal = wantRemote
	case qp.FetchAdd:
		const wordLen = 8
		wr.SGEs[0].Len, wr.Add = wordLen, 1
		copy(wantLocal, remote[:wordLen])
		binary.NativeEndian.PutUint64(wantRemote, binary.NativeEndian.Uint64(remote)+wr.Add)
	default:
		wantRemote = wantLocal
	}

	err := e.qp.PostSend(wr)
	if err == nil {
		_, err = e.cq.Wait(ctx)
	}
	if err == nil && op == qp.Send {
		_, err = peer.cq.Wait(ctx)
	}
	if err == nil && (!bytes.Equal(local, wantLocal) || !bytes.Equal(remote, wantRemote)) {
		err = errors.New("it completed, but the bytes are wrong")
	}
	return err
}
