// Package rxetest gives a Go test its own RDMA devices, as httptest gives it a server.
//
// A fabric ends with its test. If the test has failed, it logs why each request,
// verb and connection did, and keeps the last packets in a pcap file under
// os.TempDir. If it has not, any object that it left open fails it. So does
// each bug that rxe.Config.Check has found.
//
// Fabrics share nothing, so tests may run in parallel.
package rxetest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/rxe"
)

// TB is what a fabric needs of a testing.TB.
type TB interface {
	Cleanup(func())
	Errorf(format string, args ...any)
	Failed() bool
	Fatalf(format string, args ...any)
	Helper()
	Logf(format string, args ...any)
	Name() string
}

// Fabric is an rxe.Fabric that belongs to a test.
type Fabric struct {
	*rxe.Fabric

	t       TB
	host    *host.Host
	capture tail
	journal *journal
	checked bool

	mu       sync.Mutex
	owned    []io.Closer // what Pair and NewEnd have made, oldest first
	programs *programs
	allowed  []rxe.Reason
}

// New opens a fabric for the test. With no link in config it opens no network socket.
func New(t TB, config rxe.Config) *Fabric {
	t.Helper()
	f := &Fabric{t: t, checked: config.Check}
	if config.Capture == nil {
		config.Capture = &f.capture
	} else {
		config.Capture = io.MultiWriter(&f.capture, config.Capture)
	}
	faults := config.Faults
	config.Faults = nil // until the journal listens

	var err error
	f.Fabric, err = rxe.Open(config)
	f.check(err)
	f.host = host.Of(f.Fabric)
	f.journal = newJournal(f.host)
	t.Cleanup(f.finish)
	f.addFaults(faults)
	return f
}

// Inject adds a rule such as "drop,opcode=ack,nth=3", and returns its ID for
// RemoveFault. A bad spec ends the test.
func (f *Fabric) Inject(spec string) (id int) {
	f.t.Helper()
	rule, err := rxe.ParseFault(spec)
	f.check(err)
	id, err = f.AddFault(rule)
	f.check(err)
	return id
}

// Allow keeps the findings of some reasons from failing the test.
func (f *Fabric) Allow(reasons ...rxe.Reason) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.allowed = append(f.allowed, reasons...)
}

func (f *Fabric) addFaults(faults []rxe.Fault) {
	f.t.Helper()
	for _, rule := range faults {
		_, err := f.AddFault(rule)
		f.check(err)
	}
}

func (f *Fabric) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("rxetest: %v", err)
	}
}

func (f *Fabric) finish() {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.programs.stop()
	f.retireFaults()
	explanations := f.journal.close()
	for i := range f.owned {
		// The test may have closed it, or left open something that uses it.
		_ = f.owned[len(f.owned)-1-i].Close()
	}
	for _, finding := range f.Findings() {
		if e, ok := errors.AsType[*rxe.Error](finding); ok && !slices.Contains(f.allowed, e.Reason) {
			f.t.Errorf("rxetest: found %s: %v", e.Reason, e)
		}
	}
	// A test that ends early skips its own closing.
	if leaks := f.leaks(); len(leaks) > 0 && !f.t.Failed() {
		f.t.Errorf("rxetest: the test did not close:\n%s", strings.Join(leaks, "\n"))
	}
	if err := f.Close(); err != nil {
		f.t.Errorf("rxetest: %v", err)
	}
	if !f.t.Failed() {
		return
	}
	for _, text := range explanations {
		f.t.Logf("rxetest: %s", text)
	}
	if path, err := f.capture.save(f.t.Name()); err != nil {
		f.t.Logf("rxetest: cannot keep the capture: %v", err)
	} else {
		f.t.Logf("rxetest: the packets are in %s", path)
	}
}

// retireFaults says what the rules did, and keeps them from hindering the clean-up.
func (f *Fabric) retireFaults() {
	f.t.Helper()
	f.host.Lock()
	rules := f.host.Faults.List()
	f.host.Faults.Clear()
	f.host.Unlock()
	for _, r := range rules {
		if r.Fired == 0 {
			f.t.Logf("rxetest: %s", r.NeverFired())
		} else if f.t.Failed() {
			f.t.Logf("rxetest: fault rule %d (%s) fired on %d of %d matches, with seed %d",
				r.ID, r.Spec, r.Fired, r.Matched, f.host.Faults.Seed())
		}
	}
}

func (f *Fabric) leaks() (leaks []string) {
	const most = 20
	f.host.Lock()
	defer f.host.Unlock()
	for _, c := range host.ContextsOf(f.Fabric) {
		for _, l := range f.host.CM.Listeners(c.Device) {
			leaks = append(leaks, fmt.Sprintf("the listener at port %d on %s", l.Port, c.Device.Name))
		}
		for _, o := range c.Objects() {
			leaks = append(leaks, fmt.Sprintf("%v on %s", o, c.Device.Name))
		}
	}
	if len(leaks) > most {
		leaks = append(leaks[:most], fmt.Sprintf("and %d more", len(leaks)-most))
	}
	return leaks
}
