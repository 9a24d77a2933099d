package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
)

// A fault rule makes a new Reason each time that it fires.
func TestAFloodIsKnownByItsReasonsName(t *testing.T) {
	records := during(t, Options{}, func(f *fabric.Fabric) {
		for range 2 * maxEvents {
			f.Publish(diag.Event{Failure: (&diag.Reason{Name: "injected"}).Because("one of many")})
		}
		f.Publish(diag.Event{Failure: errOther.Because("the one that matters")})
	})
	assert.Len(t, records, maxAlike+1)
	assert.Equal(t, "the one that matters", records[len(records)-1].Why)
}
