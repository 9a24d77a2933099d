package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestDC(t *testing.T) {
	const source = "testdata/dc.c"
	mistaken(t, source, "--devices=2")
	t.Run("bad link", func(t *testing.T) {
		mistaken(t, source, "--devices=2", "--seed=1",
			"--fault=drop,rate=0.05", "--fault=duplicate,rate=0.05", "--fault=reorder,rate=0.02")
	})
	t.Run("explained", func(t *testing.T) {
		s := harness.NewSession(t)
		s.ExpectComplaints()
		s.Run(harness.Compile(t, source), "a_refusal_fails_the_initiator_and_not_the_target")
		said := s.Complaints()
		assert.Contains(t, said, "differs in its low byte")
		assert.Contains(t, said, "has another access key than 0x1122334455667789")
	})
}
