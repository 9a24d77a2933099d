package service

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/internal/nic"
)

const opStatus = "status"

// Status is what "rxed status --json" prints: fields may be added, but never changed.
type Status struct {
	// PID is that of the daemon, or of the run.
	PID int `json:"pid"`
	// RefusedRequests counts the malformed and forbidden control messages.
	RefusedRequests uint64         `json:"refused_requests"`
	Devices         []DeviceStatus `json:"devices"`
	// Capture is that of --pcap, if any.
	Capture *host.CaptureStatus `json:"capture,omitempty"`
}

// DeviceStatus is a card, and what the kernel keeps on it.
type DeviceStatus struct {
	nic.Status
	Clients   []ClientStatus       `json:"clients"`
	Listeners []cma.ListenerStatus `json:"listeners"`
}

// ClientStatus is an open context, and the name of the program that opened it.
type ClientStatus struct {
	nic.ClientStatus
	Program string `json:"program"`
}

// AskStatus returns the status of the server at socket.
func AskStatus(ctx context.Context, socket string) (Status, error) {
	return daemon.Ask[Status](ctx, socket, opStatus, nil)
}

func (s *Service) serveStatus(_ context.Context, r *daemon.Request) error {
	status := s.status()
	for i := range status.Devices {
		d := &status.Devices[i]
		d.Clients = make([]ClientStatus, len(d.Status.Clients))
		for j, c := range d.Status.Clients {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", c.PID)) // it may have just ended
			d.Clients[j] = ClientStatus{c, strings.TrimSuffix(string(name), "\n")}
		}
	}
	return r.Send(status)
}

func (s *Service) status() Status {
	status := Status{PID: os.Getpid(), RefusedRequests: s.Server.Refused()}
	s.host.Lock()
	defer s.host.Unlock()
	for _, d := range s.host.Devices() {
		status.Devices = append(status.Devices, DeviceStatus{Status: d.Status(), Listeners: s.host.CM.Listeners(d)})
	}
	status.Capture = s.host.CaptureStatus()
	return status
}
