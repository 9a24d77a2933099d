package cma

// Remembered counts all that the manager and its agents still hold.
func (m *Manager) Remembered() int {
	n := len(m.ids) + len(m.listening) + len(m.holders) + len(m.early) + len(m.dialing)
	n += len(m.byQP) + len(m.requests) + len(m.held)
	for _, p := range m.ports {
		n += p.agent.Len()
	}
	return n
}
