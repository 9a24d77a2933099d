package fabric

// step does a bounded amount of all that the cards do: receive, look for new work, time
// out, send. It reports whether it found anything to do. Its time has no bound, since an
// access to a program's memory may wait for a page fault.
//
// Only a caller that will soon step again may let ACKs wait.
func (f *Fabric) step(acksMayWait bool) (busy bool) {
	f.stepping = true
	f.Commit()
	busy = f.receive()
	busy = f.pollDoorbells() || busy
	busy = f.fireTimers() || busy
	f.Transmit()
	if !f.runner.acks.holds(f.Timers.Now(), acksMayWait && f.Out.HasOnlyOutsideAcks()) {
		busy = f.send() || busy
	}
	f.Commit()
	f.noteCounters()
	f.stepping = false
	return busy || f.Busy() && !f.congested()
}

// congested reports whether the link has left packets in the outbox.
func (f *Fabric) congested() bool { return len(f.Out.Packets()) > 0 && !f.runner.acks.holding() }

func (f *Fabric) pollDoorbells() (rung bool) {
	for _, c := range f.cards {
		rung = c.PollDoorbells() || rung
	}
	if rung {
		f.runner.noteDoorbell(f.Timers.Now(), f.DMA.Commits())
	}
	return rung
}

// fireTimers first reads what has arrived: on a busy machine, the answer that a
// timer waits for is often queued already.
func (f *Fabric) fireTimers() bool {
	const maxBatches = 64
	if due, ok := f.Timers.Next(); !ok || due > f.Timers.Now() {
		return false
	}
	for range maxBatches {
		if f.Isolated() || !f.receive() {
			break
		}
	}
	return f.Timers.Fire()
}

// RunPending does what a card would have done by now: it takes posted work as far as
// a short request and its answer go. A driver calls it before a command that must not
// overtake that work. Within a step it does nothing.
func (f *Fabric) RunPending() {
	const thereAndBack = 3
	if f.stepWhileBusy(thereAndBack) > 0 {
		f.NoteActivity()
	}
}

// Work has the caller's own thread take a request that it has just been given there and
// back. That is quicker than waking the runner, which gets only what is then left.
func (f *Fabric) Work() {
	const untilIdle = 5
	if !f.paused() && f.stepWhileBusy(untilIdle) == untilIdle {
		f.NoteActivity()
	}
}

// stepWhileBusy takes up to most steps on the caller's thread, and returns how many found work.
func (f *Fabric) stepWhileBusy(most int) (busy int) {
	for busy < most && !f.stepping && !f.runner.closed && f.step(false) {
		busy++
	}
	return busy
}

func (f *Fabric) paused() bool { return f.Paused != nil && f.Paused() }

// NoteActivity says that a program is at work, so that a doorbell may well follow.
func (f *Fabric) NoteActivity() { f.runner.wakePending = true }
