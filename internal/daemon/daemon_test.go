package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeKernel has files on which a write blocks, and an ioctl returns its
// caller's PID and an event pipe.
type fakeKernel struct{}

func (fakeKernel) Devices() []sysfs.Device   { return []sysfs.Device{{Name: "mlx5_0", GUID: 1<<63 + 1}} }
func (fakeKernel) Driver(string) task.Driver { return fakeKernel{} }

func (fakeKernel) Netlink(uint32, []byte) ([][]byte, error) { return nil, nil }

func (k fakeKernel) Watch(ctx context.Context, update func([]sysfs.Device)) {
	update(k.Devices())
	<-ctx.Done()
}

func (fakeKernel) Open(*task.Process) (task.File, *os.File, error) {
	handle, err := os.Open(os.DevNull)
	released := make(chan struct{})
	return fakeFile{released, sync.OnceFunc(func() { close(released) })}, handle, err
}

type fakeFile struct {
	released chan struct{}
	release  func()
}

func (f fakeFile) Released() <-chan struct{} { return f.released }
func (f fakeFile) Close()                    { f.release() }

func (fakeFile) Call(ctx context.Context, p *task.Process, c task.Call) task.Result {
	if c.Op == task.Write {
		<-ctx.Done()
		return task.Result{Errno: unix.EINTR}
	}
	events, writeEnd, err := os.Pipe()
	if err != nil {
		return task.Result{Errno: unix.EMFILE}
	}
	writeEnd.Close()
	pipe := task.Install{File: events, Addr: c.Addr, Size: 4, LastWords: []byte("fatal")}
	return task.Result{Value: int64(p.PID), Install: []task.Install{pipe}}
}

func startServer(t testing.TB) (s *Server, socket string, stop func()) {
	socket = PrivateSocket()
	l, err := Listen(socket)
	require.NoError(t, err)
	s = NewServer(fakeKernel{}, slog.New(slog.DiscardHandler), func(diag.Event) {})
	s.Handle("count", func(_ context.Context, r *Request) error {
		var to int
		if err := r.Args(&to); err != nil {
			return err
		}
		for i := range to {
			if err := r.Send(i); err != nil {
				return err
			}
		}
		if to == 0 {
			return errors.New("nothing to count")
		}
		return nil
	})
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { s.Serve(ctx, l) })
	stop = func() { cancel(); serving.Wait() }
	t.Cleanup(stop)
	return s, socket, stop
}

func TestRequests(t *testing.T) {
	_, socket, _ := startServer(t)
	var got []int
	require.NoError(t, Follow(t.Context(), socket, "count", 3, func(i int) error {
		got = append(got, i)
		return nil
	}))
	assert.Equal(t, []int{0, 1, 2}, got)

	_, err := Ask[int](t.Context(), socket, "count", 0)
	assert.EqualError(t, err, "nothing to count")
}

type attached struct {
	*Remote
	process *task.Process
	file    task.File
	lost    chan error
}

func attachAndOpen(t *testing.T, socket string) attached {
	a := attached{lost: make(chan error, 1)}
	var err error
	a.Remote, err = Attach(socket, func(err error) { a.lost <- err })
	require.NoError(t, err)
	t.Cleanup(a.Close)
	a.process, err = task.OpenProcess(os.Getpid())
	require.NoError(t, err)
	t.Cleanup(a.process.Close)
	file, handle, err := a.Driver("uverbs0").Open(a.process)
	require.NoError(t, err)
	handle.Close()
	a.file = file
	return a
}

func (a attached) eventPipe(t *testing.T) *os.File {
	result := a.file.Call(t.Context(), a.process, task.Call{Op: task.Ioctl, Addr: 1 << 63})
	require.Len(t, result.Install, 1)
	assert.EqualValues(t, os.Getpid(), result.Value)
	assert.Equal(t, uint64(1<<63), result.Install[0].Addr)
	t.Cleanup(func() { result.Install[0].File.Close() })
	return result.Install[0].File
}

func TestCallsCrossTheSocket(t *testing.T) {
	_, socket, _ := startServer(t)
	a := attachAndOpen(t, socket)
	assert.Equal(t, fakeKernel{}.Devices(), a.Devices())
	_, _, err := a.Driver("uverbs1").Open(a.process)
	assert.ErrorIs(t, err, unix.ENXIO)

	ctx, interrupt := context.WithCancel(t.Context())
	blocked := make(chan task.Result)
	go func() { blocked <- a.file.Call(ctx, a.process, task.Call{Op: task.Write}) }()
	events := a.eventPipe(t)
	interrupt()
	assert.Equal(t, unix.EINTR, (<-blocked).Errno)

	a.file.Close()
	<-a.file.Released()
	said, err := io.ReadAll(events)
	require.NoError(t, err)
	assert.Empty(t, said)
}

func TestLastWordsFollowOnlyASuddenEnd(t *testing.T) {
	for want, end := range map[string]func(a attached, stopServer func()){
		"fatal": func(a attached, _ func()) { a.conn.socket.Close() },
		"":      func(_ attached, stopServer func()) { stopServer() },
	} {
		_, socket, stop := startServer(t)
		a := attachAndOpen(t, socket)
		events := a.eventPipe(t)
		blocked := make(chan task.Result)
		go func() { blocked <- a.file.Call(t.Context(), a.process, task.Call{Op: task.Write}) }()
		end(a, stop)

		assert.Error(t, <-a.lost)
		assert.Equal(t, unix.EIO, (<-blocked).Errno)
		said, err := io.ReadAll(events)
		require.NoError(t, err)
		assert.Equal(t, want, string(said))
		_, _, err = a.Driver("uverbs0").Open(a.process)
		assert.ErrorIs(t, err, unix.EIO)
	}
}

// converse sends raw bytes, and files with them, and returns all that the server says.
func converse(t testing.TB, socket, input string, files ...*os.File) string {
	rights, err := rightsOf(files)
	require.NoError(t, err)
	c, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	require.NoError(t, err)
	defer c.Close()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		n, _, _ := c.WriteMsgUnix([]byte(input), rights, nil) // the server may hang up first
		_, _ = io.WriteString(c, input[max(n, 0):])
		_ = c.CloseWrite()
	})
	output, _ := io.ReadAll(c)
	return string(output)
}

const attachLine = `{"version":1,"op":"attach"}` + "\n"

func TestBadMessagesAreRefusedAndCounted(t *testing.T) {
	s, socket, _ := startServer(t)
	bystander := attachAndOpen(t, socket)
	for input, want := range map[string]string{
		"hello\n":                                  "malformed",
		strings.Repeat(" ", 2*maxRequest):          "too long",
		`{"version":2,"op":"count"}`:               "version 1 of the control protocol, not 2",
		`{"version":1,"op":"dance"}`:               "no request",
		`{"version":1,"op":"count","args":"x"}`:    "malformed",
		attachLine + `{"kind":"process","id":1}`:   "descriptors are missing",
		attachLine + `{"kind":"call","id":1}`:      "no arguments",
		attachLine + `{"kind":"\u001b[2J","id":1}`: `\\x1b`,
	} {
		before := s.Refused()
		assert.Contains(t, converse(t, socket, input), want)
		assert.Equal(t, before+1, s.Refused(), want)
	}

	// An ID means nothing on another connection.
	theirs := bystander.file.(*remoteFile).id
	const orders = `{"kind":"close","id":%d}` + "\n" + `{"kind":"call","id":9,"file":%[1]d,"call":{}}`
	output := converse(t, socket, attachLine+fmt.Sprintf(orders, theirs))
	assert.Contains(t, output, fmt.Sprintf(`{"id":9,"errno":%d`, unix.EIO))
	bystander.eventPipe(t)
}

func TestListen(t *testing.T) {
	t.Chdir(t.TempDir())
	live, err := Listen("s")
	require.NoError(t, err)
	_, err = Listen("s")
	assert.ErrorContains(t, err, "already serving")

	live.SetUnlinkOnClose(false)
	live.Close()
	replacement, err := Listen("s")
	require.NoError(t, err)
	info, err := os.Stat("s")
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
	replacement.Close()

	require.NoError(t, os.WriteFile("precious", nil, 0o600))
	_, err = Listen("precious")
	assert.ErrorContains(t, err, "not a socket")
	assert.FileExists(t, "precious")

	_, err = Listen("missing/s")
	assert.ErrorContains(t, err, "no such file or directory; choose another path")

	_, err = Listen(strings.Repeat("s", 200))
	assert.ErrorContains(t, err, "Linux allows 107")
}

func FuzzControlProtocol(f *testing.F) {
	f.Add(`{"version":1,"op":"devices"}`)
	f.Add(attachLine + `{"kind":"open","id":1,"node":"rdma_cm","process":2}` + "\n" + `{"kind":"cancel","id":1}`)
	f.Add(attachLine + `{"kind":"call","id":1,"call":{"Op":1}}` + "\n" + `{"kind":"exit"}`)
	f.Add(attachLine + `{"kind":"process","id":1,"pid":1}
{"kind":"open","id":2,"node":"uverbs0","process":1}
{"kind":"call","id":3,"file":2,"process":1,"call":{"Op":1}}
{"kind":"call","id":4,"file":2,"process":1,"call":{"Op":0}}
{"kind":"exit","id":1}
{"kind":"close","id":2}
`)
	self, err := task.OpenProcess(os.Getpid())
	require.NoError(f, err)
	f.Cleanup(self.Close)
	dir, memory := self.Files()
	_, socket, _ := startServer(f)
	f.Fuzz(func(t *testing.T, input string) {
		lines := strings.Split(strings.TrimSuffix(converse(t, socket, input, dir, memory, memory, dir), "\n"), "\n")
		var last response[any]
		require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &last))
		assert.True(t, last.Done || last.Error != "", "every conversation ends in order")
	})
}
