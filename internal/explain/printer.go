package explain

import (
	"sync"
	"time"
)

// A Printer shows each new failure at once, and sums up its repeats now and then.
type Printer struct {
	show func(*Record)
	sum  func(*Summary)

	mu     sync.Mutex
	folder Folder
	timer  *time.Timer // runs while the folder remembers anything
}

// NewPrinter returns a printer that calls show and sum, never two at once.
func NewPrinter(show func(*Record), sum func(*Summary)) *Printer {
	return &Printer{show: show, sum: sum}
}

// Add shows r, or counts it.
func (p *Printer) Add(r *Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.folder.Add(r) {
		first := *r
		first.Repeats = 0 // a summary has them
		p.show(&first)
	}
	if p.timer == nil {
		p.timer = time.AfterFunc(time.Second, p.tick)
	}
}

func (p *Printer) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.folder.Due(time.Now()) {
		p.sum(s)
	}
	p.timer = nil
	if len(p.folder.groups) > 0 {
		p.timer = time.AfterFunc(time.Second, p.tick)
	}
}

// Close sums up the repeats that are left.
func (p *Printer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.folder.Flush() {
		p.sum(s)
	}
	p.folder = Folder{}
	if p.timer != nil {
		p.timer.Stop()
	}
}
