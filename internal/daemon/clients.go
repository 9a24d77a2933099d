package daemon

import (
	"fmt"
	"os"
	"sync"

	"github.com/rxed/rxed/internal/kernel/quota"
)

const maxConnections = 1024

// A client is a process that has connections to the server.
type client struct {
	connections int
	descriptors quota.Descriptors
}

// clients decides which connections the server takes on.
type clients struct {
	mu          sync.Mutex
	connections int
	byPID       map[int32]*client
}

// add counts a new connection against its client's share, or says why it is refused.
func (cs *clients) add(c *conn) (*client, error) {
	if int(c.peer.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("this socket serves uid %d alone, not uid %d", os.Geteuid(), c.peer.Uid)
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.connections == maxConnections {
		return nil, fmt.Errorf("the daemon has reached its limit of %d connections", maxConnections)
	}
	owner := cs.byPID[c.peer.Pid]
	if owner == nil {
		owner = new(client)
	}
	if err := owner.descriptors.Take(1); err != nil {
		return nil, fmt.Errorf("the daemon cannot take another connection: %w", err)
	}
	cs.connections++
	owner.connections++
	// All processes outside our PID namespace have PID 0, and must not share one quota.
	if c.peer.Pid != 0 {
		cs.byPID[c.peer.Pid] = owner
	}
	return owner, nil
}

func (cs *clients) remove(c *conn, owner *client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	owner.descriptors.Return(1)
	cs.connections--
	owner.connections--
	if owner.connections == 0 {
		delete(cs.byPID, c.peer.Pid)
	}
}
