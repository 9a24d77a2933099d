// Package service offers a host to programs: as the kernel behind a launcher,
// and through the control socket.
package service

import (
	"log/slog"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/task"
)

// Service is a host's task.Kernel.
type Service struct {
	// Server answers the attach, devices and status requests. Others may be
	// added before it serves.
	Server *daemon.Server

	host    *host.Host
	drivers map[string]task.Driver
}

// New returns the service of h. It takes the fabric's lock, as all its methods do.
func New(h *host.Host, log *slog.Logger) *Service {
	s := &Service{host: h, drivers: newDrivers(h)}
	s.Server = daemon.NewServer(s, log)
	s.Server.Handle(opStatus, s.serveStatus)
	return s
}

// Driver implements task.Kernel.
func (s *Service) Driver(node string) task.Driver { return s.drivers[node] }
