package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestKeys(t *testing.T) {
	for name, explained := range map[string]map[string]string{
		"keys": {
			"an_entry_outside_its_region_fails_when_it_is_used": "in entry 1 of KLM key",
			"a_key_of_another_context_cannot_be_configured":     "key configuration (UMR)",
			"a_send_invalidates_only_a_key_that_allows_it":      "lacks en_rinval",
		},
		"signatures": {
			"pipelining_stops_before_the_response_to_bad_data": "ends at byte 3119 in memory has a wrong guard",
		},
	} {
		source := "testdata/" + name + ".c"
		t.Run(name, func(t *testing.T) { mistaken(t, source, "--devices=2") })
		t.Run(name+" on a bad link", func(t *testing.T) {
			mistaken(t, source, "--devices=2", "--seed=1",
				"--fault=drop,rate=0.05", "--fault=duplicate,rate=0.05", "--fault=reorder,rate=0.02")
		})
		for mistake, words := range explained {
			t.Run("explained: "+mistake, func(t *testing.T) {
				s := harness.NewSession(t)
				s.ExpectComplaints()
				s.Run(harness.Compile(t, source), mistake)
				assert.Contains(t, s.Complaints(), words)
			})
		}
	}
}
