// Package report writes a run's failures as one HTML page that needs no other
// file and runs no script. Each failure has a ladder diagram: time runs down the
// page, and each arrow is a verb, a queue entry or a packet.
//
// Start with Report.Add, and then page.html.
package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"time"

	"github.com/rxed/rxed/internal/explain"
)

// maxFailures is how many a page tells in full. The rest are counted.
const maxFailures = 200

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
)

// Run is what a page says of the run as a whole.
type Run struct {
	Command string
	// Ending says how the command ended, as in "exit status 1".
	Ending     string
	Version    string
	Start, End time.Time
}

// A Report collects failures. The zero value is ready.
type Report struct {
	folder   explain.Folder
	failures []*failure
	byKey    map[string]*failure
	total    int
	leftOut  int
}

type failure struct {
	*explain.Record
	Again explain.Summary
}

// Add takes the next record.
func (rep *Report) Add(r *explain.Record) {
	if r.Type != explain.Failure {
		rep.total += r.Count
		rep.leftOut += r.Count
		return
	}
	n, key := r.Repeats+1, r.Key()
	rep.total += n
	if len(rep.failures) < maxFailures && rep.folder.Add(r) {
		if rep.byKey == nil {
			rep.byKey = map[string]*failure{}
		}
		rep.byKey[key] = &failure{Record: r}
		rep.failures = append(rep.failures, rep.byKey[key])
		n--
	}
	if first := rep.byKey[key]; first == nil {
		rep.leftOut += n
	} else if n > 0 {
		first.Again.Add(r, n)
	}
}

// Write writes the page.
func (rep *Report) Write(w io.Writer, run Run) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"text":    explain.Printable,
		"count":   explain.Count,
		"diagram": diagramOf,
		"inc":     func(i int) int { return i + 1 },
		"since":   func(t time.Time) string { return fmt.Sprintf("%.3f s", t.Sub(run.Start).Seconds()) },
	}).Parse(pageHTML)
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		Run
		Style          template.CSS
		Failures       []*failure
		Total, LeftOut int
	}{run, template.CSS(pageCSS), rep.failures, rep.total, rep.leftOut})
}
