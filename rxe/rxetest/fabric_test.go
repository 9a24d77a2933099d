package rxetest_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder is a test that may fail without failing ours.
type recorder struct {
	log      strings.Builder
	failed   bool
	cleanups []func()
}

func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Errorf(format string, args ...any) { r.Logf(format, args...); r.failed = true }
func (r *recorder) Failed() bool                      { return r.failed }
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...); runtime.Goexit() }
func (r *recorder) Helper()                           {}
func (r *recorder) Logf(format string, args ...any)   { fmt.Fprintf(&r.log, format+"\n", args...) }
func (r *recorder) Name() string                      { return "TestOuter/../a case" }

func try(test func(rxetest.TB)) *recorder {
	r, done := new(recorder), make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return r
}

// keptFiles redirects the captures, and returns a function that lists them.
func keptFiles(t *testing.T) func() []string {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	return func() []string {
		files, err := filepath.Glob(dir + "/*")
		require.NoError(t, err)
		return files
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func write(t *testing.T, from *rxetest.End, size int, to qp.Remote) error {
	assert.NoError(t, from.PostSend(qp.SendWR{
		Opcode: qp.Write, Signaled: true, SGEs: []qp.SGE{from.MR.SGE(0, size)}, Remote: to,
	}))
	_, err := from.CQ.Wait(bounded(t))
	return err
}

func readCapture(t *testing.T, file string) (packets []roce.Packet) {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	reader, err := pcapgo.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	for {
		raw, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return packets
		}
		require.NoError(t, err)
		var p roce.Packet
		require.NoError(t, p.Decode(raw))
		packets = append(packets, p)
	}
}

func TestATestThatPassesLeavesNothing(t *testing.T) {
	kept := keptFiles(t)
	r := try(func(tb rxetest.TB) {
		pair := rxetest.NewPair(tb, rxe.Config{Faults: []rxe.Fault{{Kind: rxe.FaultFail, Verb: "reg_mr"}}})
		_, err := pair.A.PD.Register(make([]byte, 8), 0)
		assert.Error(t, err)
		assert.Error(t, write(t, pair.A, 8, qp.Remote{RKey: 0xbad}))
		assert.NoError(t, pair.B.Close())
	})
	assert.False(t, r.failed)
	assert.Empty(t, r.log.String())
	assert.Empty(t, kept())
}

func TestATestThatFailsKeepsItsEvidence(t *testing.T) {
	kept := keptFiles(t)
	var own bytes.Buffer
	r := try(func(tb rxetest.TB) {
		pair := rxetest.NewPair(tb, rxe.Config{VirtualClock: true, Seed: 5, Capture: &own})
		pair.Inject("drop,opcode=nak,nth=9")
		pair.Inject("drop,opcode=write,nth=1")
		_, err := pair.Device(0).AllocPD()
		assert.NoError(t, err)
		tb.Fatalf("failed: %t", write(t, pair.A, 8, qp.Remote{RKey: 0xbad}) != nil)
	})
	log := r.log.String()
	assert.Regexp(t, `RDMA WRITE failed with remote access error \(10\)\n +.*0xbad`, log)
	assert.Contains(t, log, "fault rule 1 (drop,opcode=nak,nth=9) never fired: 1 packet matched")
	assert.Contains(t, log, "fault rule 2 (drop,opcode=write,nth=1) fired on 1 of 1 matches, with seed 5")
	assert.NotContains(t, log, "did not close")

	require.Len(t, kept(), 1)
	assert.Contains(t, log, kept()[0])
	packets := readCapture(t, kept()[0])
	require.Len(t, packets, 3)
	assert.Equal(t, roce.NakRemoteAccess, packets[2].AETH.Syndrome)
	data, err := os.ReadFile(kept()[0])
	require.NoError(t, err)
	assert.Equal(t, data, own.Bytes())
}

func TestALongCaptureKeepsItsEnd(t *testing.T) {
	const mebibytes, packetsEach = 40, 256
	kept := keptFiles(t)
	try(func(tb rxetest.TB) {
		pair := rxetest.NewPair(tb, rxe.Config{VirtualClock: true})
		for range mebibytes {
			assert.NoError(t, write(t, pair.A, 1<<20, pair.B.MR.Remote(0)))
		}
		tb.Errorf("failed")
	})
	packets := readCapture(t, kept()[0])
	assert.InDelta(t, 12*packetsEach, len(packets), 5*packetsEach)
	assert.EqualValues(t, mebibytes*packetsEach-1, packets[len(packets)-1].PSN)
}

func TestLeaksFailTheTest(t *testing.T) {
	keptFiles(t)
	r := try(func(tb rxetest.TB) {
		pair := rxetest.NewPair(tb, rxe.Config{})
		_, err := pair.Device(1).CreateCQ(1)
		assert.NoError(t, err)
		_, err = rxe.Listen(pair.Device(0), netip.AddrPortFrom(pair.Device(0).GID().Addr(), 7471), rxe.ListenConfig{})
		assert.NoError(t, err)
	})
	assert.True(t, r.failed)
	assert.Contains(t, r.log.String(),
		"did not close:\nthe listener at port 7471 on mlx5_0\nCQ 0x2 on mlx5_1\nrxetest: the packets")
}

func TestMisuseEndsTheTest(t *testing.T) {
	keptFiles(t)
	for want, test := range map[string]func(rxetest.TB){
		"the number of devices": func(tb rxetest.TB) { rxetest.New(tb, rxe.Config{Devices: -1}) },
		`unknown fault "dorp"`:  func(tb rxetest.TB) { rxetest.New(tb, rxe.Config{}).Inject("dorp") },
		"delay needs time": func(tb rxetest.TB) {
			rxetest.NewPair(tb, rxe.Config{Faults: []rxe.Fault{{Kind: rxe.FaultDelay}}})
		},
		"on a virtual clock": func(tb rxetest.TB) {
			rxetest.New(tb, rxe.Config{VirtualClock: true}).Command("true")
		},
	} {
		r := try(func(tb rxetest.TB) {
			test(tb)
			t.Errorf("%s: the test went on", want)
		})
		assert.Contains(t, r.log.String(), want)
	}
}

func need(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

func TestStockProgramsMeetTheFabricsFaults(t *testing.T) {
	need(t, "rping")
	fabric := rxetest.New(t, rxe.Config{})
	fabric.Inject("drop,opcode=write,nth=2")
	server := fabric.Command("rping", "-s", "-C", "3")
	require.NoError(t, server.Start())
	require.NoError(t, fabric.AwaitListener(bounded(t), 7174))
	out, err := fabric.Command("rping", "-c", "-a", "127.0.0.1", "-C", "3", "-V").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NoError(t, server.Wait())
	assert.Equal(t, 1, fabric.Faults()[0].Fired)
	assert.EqualValues(t, 3, fabric.Device(0).Counters()["rx_write_requests"])
}

func TestCommandIsLikeExecs(t *testing.T) {
	fabric := rxetest.New(t, rxe.Config{})
	require.ErrorIs(t, fabric.Command("no-such-program").Run(), exec.ErrNotFound)

	cmd := fabric.Command("sh", "-c", `read line; echo "$line $WORD $PWD"; exit 3`)
	cmd.Stdin, cmd.Dir, cmd.Env = strings.NewReader("in\n"), "/", append(cmd.Environ(), "WORD=env")
	out, _ := cmd.CombinedOutput()
	assert.Equal(t, "in env /\n", string(out))
	assert.Equal(t, 3, cmd.ProcessState.ExitCode())
}

func TestProgramsEndWithTheTest(t *testing.T) {
	var cmd *exec.Cmd
	pipe, far, err := os.Pipe()
	require.NoError(t, err)
	defer pipe.Close()
	require.NoError(t, pipe.SetReadDeadline(time.Now().Add(time.Minute)))
	output := bufio.NewReader(pipe)
	try(func(tb rxetest.TB) {
		cmd = rxetest.New(tb, rxe.Config{}).Command("sh", "-c", "sleep 100 & echo started; wait")
		cmd.Stdout = far
		assert.NoError(t, cmd.Start())
		far.Close()
		line, _ := output.ReadString('\n')
		assert.Equal(t, "started\n", line)
	})
	_, err = output.ReadByte()
	require.ErrorIs(t, err, io.EOF) // the grandchild held it too
	assert.EqualError(t, cmd.Wait(), "signal: killed")
}
