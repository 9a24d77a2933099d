package nic

import (
	"slices"
	"time"
)

const (
	// sweepStep is how many QPs' records one poll reads for one doorbell. It keeps a busy QP
	// from waiting for thousands of idle ones.
	sweepStep = 32
	// sweepRest follows each step that is only a precaution. It is several times what one takes.
	sweepRest = 100 * time.Microsecond
)

// A write to a doorbell may hide earlier ones, so after it the card sweeps: it reads the records
// of all the doorbell's QPs, a few at each poll. But drivers write a register's two halves in
// turn, so a lone write has seldom hidden any. A long sweep then goes slowly, or every message
// would cost as much as its doorbell has QPs.
type sweep struct {
	at      int // the index of the next QP
	unswept int
	urgent  int // how many of those are read without a rest
}

// startSweep follows some writes, which between them name some of the doorbell's QPs.
func (d *Doorbell) startSweep(writes, named int) {
	d.unswept = len(d.qps)
	if writes > 1 || named == 0 || len(d.qps) <= sweepStep {
		d.urgent = len(d.qps)
	}
}

// restartSweep follows a change in the order of the QPs.
func (d *Doorbell) restartSweep() {
	if d.unswept > 0 {
		d.unswept = len(d.qps)
	}
	if d.urgent > 0 {
		d.urgent = len(d.qps)
	}
}

// sweepOn appends the next few QPs to those that writes have named, unless the sweep must rest.
func (d *Doorbell) sweepOn(named []*QP, rested bool) []*QP {
	if d.unswept == 0 || d.urgent == 0 && !rested {
		return named
	}
	if d.urgent == 0 {
		c := d.card
		c.restUntil = max(c.restUntil, c.engine.Timers.Now()) + sweepRest
	}
	due, step := named, min(d.unswept, sweepStep)
	for range step {
		d.at %= len(d.qps)
		if q := d.qps[d.at]; !slices.Contains(named, q) {
			due = append(due, q)
		}
		d.at++
	}
	d.unswept, d.urgent = d.unswept-step, max(d.urgent-step, 0)
	return due
}
