// Package cma is rdma_cm: IDs, ports and listeners over the CM of each device.
package cma

import (
	"math/rand/v2"

	"github.com/rxed/rxed/internal/nic"
)

// Manager is the rdma_cm of one fabric.
type Manager struct {
	fabric *nic.Fabric
	rand   *rand.Rand
}

// New serves the devices that f has. The caller holds the fabric's lock.
func New(f *nic.Fabric, random *rand.Rand) *Manager { return &Manager{fabric: f, rand: random} }
