package pci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/pci/vfio"
)

// sharedRAM is how QEMU is told to keep a guest's memory in a file that rxed can map.
const sharedRAM = "-machine q35,memory-backend=ram -object memory-backend-memfd,id=ram,size=1G,share=on"

// QEMUArguments returns what gives a guest the function at a socket, as a shell takes it.
func QEMUArguments(socket string) string {
	path, _ := json.Marshal(socket) // a string always can be
	device := fmt.Sprintf(`{"driver":"vfio-user-pci","socket":{"type":"unix","path":%s}}`, path)
	return sharedRAM + " -device '" + strings.ReplaceAll(device, "'", `'\''`) + "'"
}

// Serve gives the function to each monitor that connects, one at a time. When ctx ends
// it closes l, and returns once the guest is gone. It takes the fabric's lock.
func (fn *Function) Serve(ctx context.Context, l *net.UnixListener, log *slog.Logger) {
	const afterShortage = 100 * time.Millisecond
	defer context.AfterFunc(ctx, func() { l.Close() })()
	var serving sync.WaitGroup
	defer serving.Wait()
	log, turn := log.With("device", fn.Name), make(chan struct{}, 1)
	for {
		conn, err := l.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			log.Warn("cannot accept a guest", "error", err)
			time.Sleep(afterShortage)
			continue
		}
		pid, err := admit(conn, turn)
		if err != nil {
			log.Warn("refused a guest", "pid", pid, "error", err)
			conn.Close()
			continue
		}
		serving.Go(func() {
			defer func() { <-turn }()
			fn.serveGuest(ctx, conn, pid, log.With("pid", pid))
		})
	}
}

// admit takes the turn for a monitor that may have it, and returns its process.
func admit(conn *net.UnixConn, turn chan<- struct{}) (pid int, err error) {
	const forLastToLeave = time.Second
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err = errors.Join(err, controlErr); err != nil {
		return 0, err
	}
	if int(peer.Uid) != os.Geteuid() && peer.Uid != 0 {
		return int(peer.Pid), fmt.Errorf("it is of user %d, and the socket serves only user %d", peer.Uid, os.Geteuid())
	}
	select {
	case turn <- struct{}{}:
		return int(peer.Pid), nil
	case <-time.After(forLastToLeave):
		return int(peer.Pid), errors.New("another guest has the function; give each its own --vfio-user")
	}
}

func (fn *Function) serveGuest(ctx context.Context, conn *net.UnixConn, pid int, log *slog.Logger) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	log.Info("a guest has connected")
	g := fn.connect(pid)
	err := vfio.Serve(conn, g)
	g.disconnect()
	if err != nil && ctx.Err() == nil {
		log.Warn("dropped a guest", "error", err)
	} else {
		log.Info("a guest has left")
	}
}
