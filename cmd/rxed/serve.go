package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/explain"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/service"
)

func newServeCommand() *cobra.Command {
	var (
		devices deviceFlags
		socket  socketFlag
		metrics metricsFlag
		guests  guestFlag
	)
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Keep devices for the programs that attach to them",
		Long: `Keep devices, in the foreground, until SIGTERM, SIGINT or SIGHUP. Programs use them
through "rxed run --attach", and so reach each other from different terminals.
Each --vfio-user adds a device for the kernel of a virtual machine.`,
		Example: "  rxed serve &\n  rxed run --attach -- ibv_devinfo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, release := signal.NotifyContext(cmd.Context(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
			defer release()
			signal.Ignore(unix.SIGPIPE) // the devices outlive whoever reads the log
			log := slog.New(slog.NewTextHandler(os.Stderr, nil))
			if err := guests.listen(&devices); err != nil {
				return err
			}
			defer guests.close()
			s, err := startServer(&devices, log, socket.path())
			if err != nil {
				return err
			}
			defer logFailures(s.host.Fabric, log)()
			stopMetrics, err := metrics.serve(s.host.Fabric, log)
			if err != nil {
				return errors.Join(err, s.stop())
			}
			for _, d := range s.Devices() {
				log.Info("device", "name", d.Name, "address", d.Address())
			}
			awaitGuests := guests.serve(ctx, s.host, cmd.OutOrStdout(), log)
			log.Info("serving", "socket", socket.path(), "version", version())
			if err := notifyReady(); err != nil {
				log.Warn("cannot tell the service manager", "error", err)
			}
			<-ctx.Done()
			release() // a second signal need not wait for the reader of a capture
			log.Info("shutting down", "cause", context.Cause(ctx))
			awaitGuests()
			return errors.Join(stopMetrics(), s.stop())
		},
	}
	devices.addTo(cmd)
	socket.addTo(cmd)
	metrics.addTo(cmd)
	guests.addTo(cmd)
	return cmd
}

// notifyReady is sd_notify(3): it lets "systemctl start" return only once
// programs can attach.
func notifyReady() error {
	manager := os.Getenv("NOTIFY_SOCKET")
	if manager == "" {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: manager})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte("READY=1"))
	return err
}

// A server is running devices and their control socket. A plain run has one too.
type server struct {
	*service.Service
	host *host.Host
	stop func() error
}

func startServer(devices *deviceFlags, log *slog.Logger, sockets ...string) (*server, error) {
	// The sockets come first: a second daemon must not empty the first one's capture.
	var listeners []*net.UnixListener
	fail := func(err error) (*server, error) {
		for _, l := range listeners {
			l.Close()
		}
		return nil, err
	}
	for _, socket := range sockets {
		l, err := daemon.Listen(socket)
		if err != nil {
			return fail(err)
		}
		listeners = append(listeners, l)
	}
	h, stopHost, err := devices.start()
	if err != nil {
		return fail(err)
	}
	s := &server{Service: service.New(h, log), host: h}
	explain.Serve(s.Server, h.Fabric)
	serveFaults(s.Server, h)

	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	for _, l := range listeners {
		serving.Go(func() { s.Server.Serve(ctx, l) })
	}
	s.stop = func() error {
		cancel()
		serving.Wait()
		return stopHost()
	}
	return s, nil
}
