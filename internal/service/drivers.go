package service

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/kernel/ucma"
)

func newDrivers(h *host.Host) map[string]task.Driver {
	drivers := map[string]task.Driver{sysfs.CMNode: ucma.NewDriver(h.CM)}
	for i := range h.Devices() {
		drivers[sysfs.VerbsNode(i)] = absent{}
	}
	return drivers
}

// absent is a node with no driver behind it.
type absent struct{}

func (absent) Open(*task.Process) (task.File, *os.File, error) { return nil, nil, unix.ENXIO }
