package ucma

import (
	"context"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/roce"
)

// program is the test's own process as a user of the node.
type program struct {
	t       testing.TB
	host    *host.Host
	driver  task.Driver
	process *task.Process
	// memory holds a command in its first half, and the response in its second.
	memory []byte
}

const half = 4096

type file struct {
	task.File
	*program
	handle *os.File
}

func newProgram(t testing.TB) *program {
	h, err := host.Start(host.Config{Config: ibcore.Config{Virtual: true}})
	require.NoError(t, err)
	p := &program{t: t, host: h, driver: NewDriver(h.CM)}
	p.process, err = task.OpenProcess(os.Getpid())
	require.NoError(t, err)
	p.memory, err = unix.Mmap(-1, 0, 2*half, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.process.Close()
		assert.NoError(t, unix.Munmap(p.memory))
		assert.NoError(t, h.Close())
	})
	return p
}

func (p *program) open() *file {
	f, handle, err := p.driver.Open(p.process)
	require.NoError(p.t, err)
	p.t.Cleanup(func() {
		handle.Close()
		<-f.Released()
	})
	return &file{f, p, handle}
}

func (p *program) commandAddr() uint64 { return uint64(uintptr(unsafe.Pointer(&p.memory[0]))) }
func (p *program) response() uint64    { return p.commandAddr() + half }

func (f *file) fd() int { return int(f.handle.Fd()) }

func (f *file) write(ctx context.Context, b []byte) syscall.Errno {
	call := task.Call{Op: task.Write, FD: f.fd(), Addr: f.commandAddr(), Len: uint64(copy(f.memory[:half], b))}
	result := f.Call(ctx, f.process, call)
	if result.Errno == 0 {
		require.EqualValues(f.t, call.Len, result.Value)
	}
	return result.Errno
}

func message(cmd abi.CMCommand, body any) []byte {
	b := codec.Encode(body)
	return append(codec.Encode(abi.CMHeader{Cmd: cmd, In: uint16(len(b)), Out: half}), b...)
}

func (f *file) try(cmd abi.CMCommand, body any) syscall.Errno {
	return f.write(f.t.Context(), message(cmd, body))
}

func (f *file) do(cmd abi.CMCommand, body any) (response []byte) {
	f.t.Helper()
	require.Zero(f.t, f.try(cmd, body), "command %d", cmd)
	return f.memory[half:]
}

func (f *file) createID(space cm.PortSpace) uint32 {
	return codec.Decode[uint32](f.do(abi.CMCreateID,
		abi.CMCreateIDCmd{UID: 1, Response: f.response(), PS: uint16(space)}))
}

func (f *file) expect(want cma.EventType) abi.CMEventResp {
	f.t.Helper()
	event := codec.Decode[abi.CMEventResp](f.do(abi.CMGetEvent, abi.CMGetEventCmd{Response: f.response()}))
	require.EqualValues(f.t, want, event.Event)
	return event
}

func (f *file) readable() bool {
	n, err := unix.IoctlGetInt(f.fd(), unix.TIOCINQ)
	require.NoError(f.t, err)
	return n > 0
}

func storage(addr string) (s abi.SockaddrStorage) {
	a := netip.MustParseAddrPort(addr)
	copy(s[:], codec.Encode(abi.SockaddrIn{Family: unix.AF_INET, Port: bigEndian16(a.Port()), Addr: a.Addr().As4()}))
	return s
}

const service = "127.0.0.1:7471"

func (f *file) bound(space cm.PortSpace) uint32 {
	id := f.createID(space)
	f.do(abi.CMBind, abi.CMBindCmd{ID: id, Addr: storage(service)})
	return id
}

func (f *file) routed() uint32 {
	id := f.createID(cm.SpaceTCP)
	f.do(abi.CMResolveAddr, abi.CMResolveAddrCmd{ID: id, DstAddr: storage(service)})
	f.expect(cma.AddrResolved)
	f.do(abi.CMResolveRoute, abi.CMResolveRouteCmd{ID: id})
	f.expect(cma.RouteResolved)
	return id
}

// requested returns a listener, a client and the server's end of its request.
func (f *file) requested() (listener, client, server uint32) {
	listener, client = f.bound(cm.SpaceTCP), f.routed()
	f.do(abi.CMListen, abi.CMListenCmd{ID: listener})
	f.do(abi.CMConnect, abi.CMConnectCmd{ID: client, ConnParam: abi.CMConnParam{QPNum: 0x77, Valid: true}})
	return listener, client, f.expect(cma.ConnectRequest).ID
}

// The stock library sends these only from a thread that races its start-up.
func TestNewerCommandsAgreeWithTheOlder(t *testing.T) {
	f := newProgram(t).open()
	_, _, server := f.requested()
	ask := func(cmd abi.CMCommand, option uint32) []byte {
		return f.do(cmd, abi.CMQueryCmd{Response: f.response(), ID: server, Option: option})
	}
	route := codec.Decode[abi.CMQueryRouteResp](ask(abi.CMQueryRoute, 0))

	addr, want := codec.Decode[abi.CMQueryAddrResp](ask(abi.CMQuery, abi.CMQueryAddr)), storage(service)
	assert.Equal(t, want, addr.SrcAddr)
	assert.EqualValues(t, abi.SockaddrInLen, addr.SrcSize)
	assert.Equal(t, route.DstAddr[:], addr.DstAddr[:abi.SockaddrIn6Len])
	assert.Equal(t, route.NodeGUID, addr.NodeGUID)

	gids := codec.Decode[abi.CMQueryAddrResp](ask(abi.CMQuery, abi.CMQueryGID))
	assert.Equal(t, "127.0.0.1", roce.GID(codec.Decode[abi.SockaddrIB](gids.DstAddr[:]).GID).String())

	paths := codec.Decode[struct {
		abi.CMQueryPathResp
		First abi.PathData
	}](ask(abi.CMQuery, abi.CMQueryPath))
	path := pathOf(&paths.First)
	assert.EqualValues(t, 1, paths.NumPaths)
	assert.Equal(t, roce.MTU4096, path.MTU)
	assert.Equal(t, route.Route[0].FlowLabel, userPathRec(path).FlowLabel)
	assert.Equal(t, route.Route[0].Lifetime, lifetime(path))
}

func TestChannelCannotNameAnothersID(t *testing.T) {
	p := newProgram(t)
	owner, other := p.open(), p.open()
	id := owner.createID(cm.SpaceTCP)
	assert.Equal(t, syscall.ENOENT, other.try(abi.CMListen, abi.CMListenCmd{ID: id}))
	assert.Equal(t, syscall.ENOENT, other.try(abi.CMDestroyID, abi.CMDestroyIDCmd{Response: p.response(), ID: id}))
	assert.Equal(t, syscall.ENOENT,
		other.try(abi.CMMigrateID, abi.CMMigrateIDCmd{Response: p.response(), ID: id, FD: int32(other.fd())}))
	assert.Equal(t, syscall.EINVAL,
		other.try(abi.CMMigrateID, abi.CMMigrateIDCmd{Response: p.response(), ID: id, FD: -1}))
	owner.do(abi.CMListen, abi.CMListenCmd{ID: id})
}

func TestBadCommandsAreRefusedAndLoseNothing(t *testing.T) {
	f := newProgram(t).open()
	id := f.createID(cm.SpaceTCP)
	f.do(abi.CMWriteEvent, abi.CMWriteEventCmd{ID: id, Event: abi.CMEventUser, Arg: [8]byte{42}})

	whole := message(abi.CMGetEvent, abi.CMGetEventCmd{Response: f.response()})
	for name, c := range map[string]struct {
		command []byte
		want    syscall.Errno
	}{
		"half a header": {whole[:4], syscall.EINVAL},
		"cut short":     {whole[:12], syscall.EINVAL},
		"too little":    {message(abi.CMGetEvent, uint32(0)), syscall.EINVAL},
		"no room": {
			append(codec.Encode(abi.CMHeader{Cmd: abi.CMGetEvent, In: 8, Out: 100}), whole[headerSize:]...),
			syscall.ENOSPC,
		},
		"null response": {message(abi.CMGetEvent, abi.CMGetEventCmd{}), syscall.EFAULT},
		"null option":   {message(abi.CMSetOption, abi.CMSetOptionCmd{ID: id, Len: 1}), syscall.EFAULT},
		"huge path": {message(abi.CMSetOption,
			abi.CMSetOptionCmd{ID: id, Level: abi.CMLevelIB, Name: abi.CMOptionPath, Len: 72 << 24}), syscall.EINVAL},
		"unknown command":  {message(99, uint32(0)), syscall.ENOSYS},
		"unknown space":    {message(abi.CMCreateID, abi.CMCreateIDCmd{Response: f.response(), PS: 7}), syscall.EINVAL},
		"unknown family":   {message(abi.CMBind, abi.CMBindCmd{ID: id}), syscall.EAFNOSUPPORT},
		"the card's event": {message(abi.CMWriteEvent, abi.CMWriteEventCmd{ID: id}), syscall.EINVAL},
	} {
		assert.Equal(t, c.want, f.write(t.Context(), c.command), name)
	}
	assert.EqualValues(t, 42, f.expect(abi.CMEventUser).Param[0])
	assert.False(t, f.readable())
}

// The library waits for as many acknowledgements as it is told of.
func TestOnlyEventsThatWereReadAreCounted(t *testing.T) {
	p := newProgram(t)
	f, next := p.open(), p.open()
	id := f.bound(cm.SpaceUDP)
	var groups [2]uint32
	for i := range groups {
		groups[i] = codec.Decode[uint32](f.do(abi.CMJoinMcast,
			abi.CMJoinMcastCmd{Response: p.response(), UID: 5, ID: id, Addr: storage("233.252.0.1:0")}))
	}
	assert.Equal(t, groups[0], f.expect(cma.MulticastJoin).ID)

	assert.EqualValues(t, 1, codec.Decode[uint32](next.do(abi.CMMigrateID,
		abi.CMMigrateIDCmd{Response: p.response(), ID: id, FD: int32(f.fd())})))
	assert.False(t, f.readable())
	for i, read := range []uint32{1, 0} {
		assert.True(t, next.readable())
		assert.Equal(t, read,
			codec.Decode[uint32](next.do(abi.CMLeaveMcast, abi.CMDestroyIDCmd{Response: p.response(), ID: groups[i]})))
	}
	assert.False(t, next.readable())
	assert.EqualValues(t, 1,
		codec.Decode[uint32](next.do(abi.CMDestroyID, abi.CMDestroyIDCmd{Response: p.response(), ID: id})))
}

func TestAProgramThatPollsHearsOfADisconnectionFromItsNextCall(t *testing.T) {
	for name, c := range map[string]struct {
		polls    int
		withheld bool
		then     func(*file)
	}{
		"it seldom polls": {pollsInVain - 1, false, func(*file) {}},
		"it polls again":  {pollsInVain, true, (*file).pollInVain},
		"it sleeps on the descriptor": {pollsInVain, true, func(f *file) {
			require.NoError(t, f.host.Sleep(t.Context(), longestWithheld+1))
		}},
	} {
		f := newProgram(t).open()
		_, client, server := f.requested()
		f.do(abi.CMAccept, abi.CMAcceptCmd{UID: 2, ID: server, ConnParam: abi.CMConnParam{QPNum: 0x78, Valid: true}})
		f.expect(cma.ConnectResponse)
		f.do(abi.CMAccept, abi.CMAcceptCmd{ID: client})
		f.expect(cma.Established)

		require.NoError(t, unix.SetNonblock(f.fd(), true))
		for range c.polls {
			f.pollInVain()
		}
		f.do(abi.CMDisconnect, client)
		require.NoError(t, f.host.Sleep(t.Context(), time.Millisecond))
		assert.Equal(t, !c.withheld, f.readable(), name)
		c.then(f)
		assert.True(t, f.readable(), name)
		assert.Equal(t, server, f.expect(cma.Disconnected).ID, name)
	}
}

func (f *file) pollInVain() {
	f.t.Helper()
	require.Equal(f.t, syscall.EAGAIN, f.try(abi.CMGetEvent, abi.CMGetEventCmd{Response: f.response()}))
}

func TestWaitOutlastsTheDescriptorButNotTheDevice(t *testing.T) {
	p := newProgram(t)
	getEvent := message(abi.CMGetEvent, abi.CMGetEventCmd{Response: p.response()})
	signalled, cancel := context.WithCancel(t.Context())
	cancel()

	closed := p.open()
	require.NoError(t, closed.handle.Close())
	<-closed.Released()
	closed.Close()
	assert.Equal(t, syscall.EINTR, closed.write(signalled, getEvent))

	failed := p.open()
	result := make(chan syscall.Errno)
	go func() { result <- failed.write(t.Context(), getEvent) }()
	failed.Close()
	assert.Equal(t, syscall.EIO, <-result)
}

// FuzzCommands writes any three commands to a channel with IDs in many states.
func FuzzCommands(f *testing.F) {
	const listener, client, server, datagram = 1, 2, 3, 4
	accept := abi.CMAcceptCmd{ID: server, UID: 1, ConnParam: abi.CMConnParam{Valid: true}}
	for cmd, body := range map[abi.CMCommand]any{
		abi.CMCreateID:    abi.CMCreateIDCmd{PS: uint16(cm.SpaceIB), QPType: 3},
		abi.CMDestroyID:   abi.CMDestroyIDCmd{ID: listener},
		abi.CMMigrateID:   abi.CMMigrateIDCmd{ID: client},
		abi.CMSetOption:   abi.CMSetOptionCmd{ID: server, Len: 1},
		abi.CMResolveAddr: abi.CMResolveAddrCmd{ID: datagram, DstAddr: storage(service)},
		abi.CMQuery:       abi.CMQueryCmd{ID: client, Option: abi.CMQueryPath},
		abi.CMQueryRoute:  abi.CMQueryCmd{ID: server},
		abi.CMInitQPAttr:  abi.CMInitQPAttrCmd{ID: server, QPState: 2},
		abi.CMReject:      abi.CMRejectCmd{ID: server},
		abi.CMAccept:      abi.CMAcceptCmd{ID: client},
		abi.CMNotify:      abi.CMNotifyCmd{ID: server, Event: abi.CMNotifyEstablished},
		abi.CMDisconnect:  abi.CMDisconnectCmd{ID: client},
		abi.CMJoinMcast:   abi.CMJoinMcastCmd{ID: datagram, Addr: storage("233.252.0.1:0")},
		abi.CMWriteEvent:  abi.CMWriteEventCmd{ID: client, Event: abi.CMEventUser},
	} {
		f.Add(message(abi.CMAccept, accept), message(cmd, body), message(abi.CMGetEvent, abi.CMGetEventCmd{}))
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		p := newProgram(t)
		subject := p.open()
		subject.requested()
		require.EqualValues(t, datagram, subject.bound(cm.SpaceUDP))
		signalled, cancel := context.WithCancel(t.Context())
		cancel()
		for _, command := range [][]byte{first, second, third} {
			_ = subject.write(signalled, p.aim(command)) // any errno will do
			require.NoError(t, p.host.Sleep(t.Context(), 1))
			require.Equal(t, subject.File.(*channel).events.Len() > 0, subject.readable())
		}
		subject.Close()
		p.open().requested()
	})
}

// aim keeps a command's pointer to the program's memory, which is our own.
func (p *program) aim(command []byte) []byte {
	command = append([]byte(nil), command...)
	at := headerSize
	switch codec.Decode[abi.CMHeader](command).Cmd {
	case abi.CMCreateID:
		at += int(unsafe.Offsetof(abi.CMCreateIDCmd{}.Response))
	case abi.CMDestroyID, abi.CMMigrateID, abi.CMSetOption, abi.CMGetEvent, abi.CMQuery, abi.CMQueryRoute,
		abi.CMInitQPAttr, abi.CMJoinIPMcast, abi.CMJoinMcast, abi.CMLeaveMcast:
	default:
		return command
	}
	copy(command[min(at, len(command)):], codec.Encode(p.response()))
	return command
}
