package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/pci"
)

// guestFlag holds the sockets at which virtual machines find their devices.
type guestFlag struct {
	paths     []string
	listeners []*net.UnixListener
}

func (g *guestFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&g.paths, "vfio-user", nil,
		"add a PCI device for the QEMU guest that connects to `SOCKET`; repeatable")
}

// listen creates the sockets, and asks for a device for each.
func (g *guestFlag) listen(devices *deviceFlags) error {
	for i, given := range g.paths {
		path, err := filepath.Abs(given) // QEMU may start elsewhere
		if err == nil && slices.Contains(g.paths[:i], path) {
			err = fmt.Errorf("%q is given twice, but a socket is one device", given)
		}
		var l *net.UnixListener
		if err == nil {
			l, err = daemon.ListenFor("--vfio-user", path)
		}
		if err != nil {
			g.close()
			return err
		}
		g.paths[i], g.listeners = path, append(g.listeners, l)
	}
	devices.config.Functions = len(g.paths)
	return nil
}

func (g *guestFlag) close() {
	for _, l := range g.listeners {
		l.Close()
	}
}

// serve serves guests until ctx ends. It prints QEMU's arguments apart from the log,
// whose quoting a shell would not take.
func (g *guestFlag) serve(ctx context.Context, h *host.Host, out io.Writer, log *slog.Logger) (wait func()) {
	var serving sync.WaitGroup
	for i, fn := range h.Functions {
		fmt.Fprintf(out, "# QEMU 10.1 or later gets %s with:\n%s\n", fn.Name, pci.QEMUArguments(g.paths[i]))
		serving.Go(func() { fn.Serve(ctx, g.listeners[i], log) })
	}
	return serving.Wait
}
