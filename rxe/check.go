package rxe

import (
	"slices"

	"github.com/rxed/rxed/internal/diag"
)

// maxFindings is how many a fabric keeps.
const maxFindings = 1024

// startChecks needs the lock.
func (f *Fabric) startChecks() {
	f.checked = true
	f.host.Checker.WatchAll()
	f.host.Events.Subscribe(func(e diag.Event) {
		if e.Kind == diag.Finding && len(f.findings) < maxFindings {
			f.findings = append(f.findings, public(e.Failure))
		}
	})
}

// Findings returns the first 1024 bugs that Config.Check has found, oldest first. Each is an *Error.
func (f *Fabric) Findings() []error {
	f.host.Lock()
	defer f.host.Unlock()
	return slices.Clone(f.findings)
}

// Reopen opens the card of a device again, once the fault that failed it has ended.
// d and all that was made on it stay dead.
func (d *Device) Reopen() (*Device, error) {
	d.lock()
	defer d.unlock()
	fresh, err := openDevice(d.fabric, d.card)
	return made(fresh, public(err))
}
