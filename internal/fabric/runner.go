package fabric

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/tap"
)

var errShutDown = &diag.Reason{Name: "device_shut_down", Errno: syscall.EIO, Routine: true}

// runner is the state of the goroutine that steps a fabric in real time.
type runner struct {
	linkFD  int
	sleeper *sleeper
	done    chan struct{}
	closing sync.Once
	closed  bool

	pace

	// changed is closed by the next Unlock, for those who wait on a virtual clock.
	changed chan struct{}
}

// Start connects the fabric to link, which it closes in the end, and sets the
// card going. It comes before any other use of the lock.
func (f *Fabric) Start(link tap.Link) error {
	r, info := &f.runner, link.Info()
	f.link, f.Window, r.linkFD = link, info.Window, info.FD
	if f.virtual {
		return nil
	}
	var err error
	if r.sleeper, err = newSleeper(r.linkFD); err != nil {
		return errors.Join(err, link.Close())
	}
	r.done, r.yielder.paidAt = make(chan struct{}), -yieldCredit
	go f.run()
	return nil
}

// Close sends the acknowledgements that are due, fails every device and closes the link. It
// takes the lock. A second call waits for the first.
func (f *Fabric) Close() (err error) {
	f.runner.closing.Do(func() { err = f.close() })
	return err
}

func (f *Fabric) close() (err error) {
	r := &f.runner
	f.Lock()
	f.RunPending()
	for _, c := range f.cards {
		c.Halt(errShutDown.Because("%s has been shut down", c.Name))
	}
	r.closed, r.wakePending = true, true
	f.Unlock()
	f.endLifetime(errShutDown.Because("the fabric has been shut down"))
	if r.done != nil {
		<-r.done
		err = r.sleeper.close()
	}
	f.Lock() // verbs that leave a multicast group use the link too
	defer f.Unlock()
	return errors.Join(err, f.link.Close())
}

func (f *Fabric) run() {
	r := &f.runner
	defer close(r.done)
	for {
		f.mu.Lock()
		r.asleepUntil = 0
		if r.closed {
			f.mu.Unlock()
			return
		}
		if f.paused() {
			f.mu.Unlock()
			time.Sleep(time.Millisecond)
			continue
		}
		f.tick()
		nap := f.planNap(f.step(true))
		now := f.Timers.Now()
		f.mu.Unlock()
		r.sleeper.tendRuntime(now, nap)
		switch {
		case nap == justYield:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			r.yielder.noteYield(now, time.Since(f.epoch))
		case nap > 0:
			r.sleeper.sleep(nap)
		}
	}
}

// wakeRunner wakes whoever steps the fabric, if the holder of the lock has left work.
func (f *Fabric) wakeRunner() {
	r := &f.runner
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
	if r.asleepUntil == 0 {
		return
	}
	if due, ok := f.Timers.Next(); r.wakePending || f.Busy() || f.congested() || ok && due < r.asleepUntil {
		r.sleeper.wake()
		r.asleepUntil = 0
	}
}
