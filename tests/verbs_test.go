package tests

import (
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

// healthy runs each case of a C program under an rxed that must stay silent.
func healthy(t *testing.T, source string, flags ...string) {
	harness.Cases(t, source, func(t *testing.T, argv ...string) {
		harness.NewSession(t, flags...).Run(argv...)
	})
}

// mistaken runs each case of a C program that provokes errors.
func mistaken(t *testing.T, source string, flags ...string) {
	harness.Cases(t, source, func(t *testing.T, argv ...string) {
		s := harness.NewSession(t, flags...)
		s.ExpectComplaints()
		s.Run(argv...)
	})
}

func TestRCData(t *testing.T) {
	const source = "testdata/rc_data.c"
	harness.InBothModes(t, func(t *testing.T, files string) { healthy(t, source, files) })
	t.Run("two devices", func(t *testing.T) { healthy(t, source, "--devices=2") })
	t.Run("bad link", func(t *testing.T) {
		mistaken(t, source, "--seed=1", "--fault=drop,rate=0.01", "--fault=duplicate,rate=0.02",
			"--fault=reorder,rate=0.01", "--fault=corrupt,rate=0.01")
	})
}

func TestRCScale(t *testing.T) {
	if testing.Short() {
		t.Skip("moves a gigabyte")
	}
	healthy(t, "testdata/rc_scale.c")
}

func TestRCInline(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) { healthy(t, "testdata/rc_inline.c", files) })
}

func TestRCErrors(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) { mistaken(t, "testdata/rc_errors.c", files) })
}

func TestCQEvents(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) { healthy(t, "testdata/cq_events.c", files) })
}

func TestRefusals(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) { mistaken(t, "testdata/refusals.c", files) })
}

func TestRCExtras(t *testing.T) { mistaken(t, "testdata/rc_extras.c") }

func TestUnreliable(t *testing.T) { mistaken(t, "testdata/unreliable.c", "--devices=2") }

func TestPartitions(t *testing.T) {
	mistaken(t, "testdata/partitions.c", "--devices=2", "--pkey=0x8001", "--pkey=0x0001", "--pkey=0x8002")
}
