package service

import (
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/kernel/task"
	"github.com/rxed/rxed/internal/kernel/ucma"
	"github.com/rxed/rxed/internal/kernel/uverbs"
)

func newDrivers(h *host.Host) map[string]task.Driver {
	drivers := map[string]task.Driver{sysfs.CMNode: ucma.NewDriver(h.CM)}
	for i, d := range h.Devices() {
		drivers[sysfs.VerbsNode(i)] = uverbs.NewDriver(d)
	}
	return drivers
}
