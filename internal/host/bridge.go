package host

import (
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/internal/nic/mem"
)

// These look behind an *rxe.Fabric, for rxetest and our own tests. Package rxe
// sets them, and so exports nothing for them.
var (
	// Of returns the fabric's host.
	Of func(fabric any) *Host
	// ContextsOf returns what owns the objects of its Go API, one for each device.
	ContextsOf func(fabric any) []*ibcore.Context
	// WrapMemory puts something between each device and the memory of its new objects.
	WrapMemory func(fabric any, wrap func(mem.Space) mem.Space)
)
