// Package service offers a host to programs, as Linux offers its cards through
// /dev/infiniband and /sys/class/infiniband. A Service has a driver for each device
// node and says what the files show. A launcher calls it directly in a plain run, and
// through the control socket when it is attached. Start at New.
package service

import (
	"log/slog"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/diag"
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
	s.Server = daemon.NewServer(s, log, s.publish)
	s.Server.Handle(opStatus, s.serveStatus)
	s.serveChecks()
	return s
}

func (s *Service) publish(e diag.Event) {
	s.host.Lock()
	defer s.host.Unlock()
	s.host.Publish(e)
}

// Driver implements task.Kernel.
func (s *Service) Driver(node string) task.Driver { return s.drivers[node] }
