package service

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/cma"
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
	CardStatus
	Clients   []ClientStatus       `json:"clients"`
	Listeners []cma.ListenerStatus `json:"listeners"`
	// ForGuest says that it is a PCI function. Its one client is then the guest's monitor.
	ForGuest bool `json:"for_guest,omitempty"`
}

// ClientStatus is an open context, and the name of the program that opened it.
type ClientStatus struct {
	PID     int    `json:"pid"`
	Objects int    `json:"objects"`
	Program string `json:"program"`
	// UnreadEvents is how many asynchronous events wait for it.
	UnreadEvents int `json:"unread_events"`
}

// AskStatus returns the status of the server at socket.
func AskStatus(ctx context.Context, socket string) (Status, error) {
	return daemon.Ask[Status](ctx, socket, opStatus, nil)
}

func (s *Service) serveStatus(_ context.Context, r *daemon.Request) error {
	status := s.status()
	for _, d := range status.Devices {
		for i, c := range d.Clients {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", c.PID)) // it may have just ended
			d.Clients[i].Program = strings.TrimSuffix(string(name), "\n")
		}
	}
	return r.Send(status)
}

func (s *Service) status() Status {
	status := Status{PID: os.Getpid(), RefusedRequests: s.Server.Refused()}
	s.host.Lock()
	defer s.host.Unlock()
	for _, d := range s.host.Devices() {
		device := DeviceStatus{CardStatus: statusOf(d), Clients: []ClientStatus{}, Listeners: s.host.CM.Listeners(d)}
		for _, c := range d.Contexts() {
			client := ClientStatus{PID: c.PID, Objects: c.Len()}
			if c.Channel != nil {
				client.UnreadEvents = c.Channel.Unread()
			}
			device.Clients = append(device.Clients, client)
		}
		status.Devices = append(status.Devices, device)
	}
	for _, fn := range s.host.Functions {
		device := DeviceStatus{
			CardStatus: functionStatus(s.host.Fabric, fn.Card), Clients: []ClientStatus{},
			Listeners: []cma.ListenerStatus{}, ForGuest: true,
		}
		if pid, objects, ok := fn.Guest(); ok {
			device.Clients = append(device.Clients, ClientStatus{PID: pid, Objects: objects})
		}
		status.Devices = append(status.Devices, device)
	}
	status.Capture = s.host.CaptureStatus()
	return status
}
