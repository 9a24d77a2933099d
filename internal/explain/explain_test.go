package explain

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/ibcore"
	"github.com/rxed/rxed/roce"
)

var (
	errValue = &diag.Reason{Name: "bad_value", Fix: "lower it"}
	errOther = &diag.Reason{Name: "other"}
)

func refusal(pid int, field string, value int) diag.Event {
	return diag.Event{
		Kind: diag.VerbRefused, Device: "mlx5_0", PID: pid, QPN: 0x11a, What: "ibv_modify_qp", Outcome: "EINVAL",
		Failure: errValue.Because("%s is %d", field, value),
	}
}

func TestText(t *testing.T) {
	why := errOther.Because("why")
	for want, e := range map[string]diag.Event{
		"pid 7 QP 0x11a: ibv_modify_qp failed with EINVAL\n  port_num is 2\n  fix: lower it": refusal(
			7, "port_num", 2),
		"pid 7 QP 0x11a: ibv_modify_qp failed with EINVAL\n  \\x1b[2J\\n\\u202eé is 2\n  fix: lower it": refusal(
			7, "\x1b[2J\n\u202eé", 2),

		"pid 7 mlx5_1: CQ 0x1 failed with X\n  why": {
			Kind: diag.AsyncError, Device: "mlx5_1", PID: 7, What: "CQ 0x1", Outcome: "X", Failure: why,
		},
		"mlx5_0: the device failed with X\n  why": {
			Kind: diag.AsyncError, Device: "mlx5_0", What: "mlx5_0", Outcome: "X", Failure: why,
		},
		"mlx5_0 QP 0x5: SEND was dropped\n  why": {
			Kind: diag.PacketDrop, Device: "mlx5_0", QPN: 5, What: "SEND", Outcome: "dropped", Failure: why,
		},
		"warning: a send will fail with ENOMEM\n  why": {
			Kind: diag.Warning, What: "a send", Outcome: "ENOMEM", Failure: why,
		},
	} {
		assert.Equal(t, want, Text(e))
	}
}

func TestPrinterFoldsRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said []string
		p := NewPrinter(func(r *Record) { said = append(said, r.Why) },
			func(s *Summary) { said = append(said, s.Extent()) })
		fail := func(pid int, field string, value int) {
			r := failureRecord(new(refusal(pid, field, value)))
			r.Time = time.Now()
			p.Add(r)
		}
		after := func(d time.Duration) []string {
			time.Sleep(d)
			synctest.Wait()
			defer func() { said = nil }()
			return said
		}

		for value := range 100 {
			fail(7, "sl", value)
		}
		fail(7, "port_num", 2)
		assert.Equal(t, []string{"sl is 0", "port_num is 2"}, after(0))
		assert.Equal(t, []string{"99 more times, in pid 7 QP 0x11a"}, after(firstSummary))

		for pid := 8; pid < 20; pid++ {
			fail(pid, "sl", pid)
		}
		assert.Equal(t, []string{"sl is 8", "sl is 9"}, after(firstSummary))
		assert.Equal(t, []string{"10 more times, in 10 processes"}, after(forgetAfter))

		fail(7, "sl", 1)
		fail(7, "sl", 2)
		p.Close()
		assert.Equal(t, []string{"sl is 1", "1 more time, in pid 7 QP 0x11a"}, after(forgetAfter))
	})
}

func TestLeaksFoldOnlyIfTheirCountsAgree(t *testing.T) {
	var f Folder
	shown := func(regions int) bool {
		return f.Add(failureRecord(&diag.Event{PID: 7, Failure: diag.ErrLeaked.Because("regions (%d)", regions)}))
	}
	assert.Equal(t, []bool{true, true, false}, []bool{shown(1), shown(3), shown(1)})
}

// during returns what a reader gets that does not read until act has ended.
func during(t *testing.T, options Options, act func(*fabric.Fabric)) []*Record {
	h, err := host.Start(host.Config{Config: ibcore.Config{Virtual: true}})
	require.NoError(t, err)
	defer h.Close()
	s := Subscribe(h.Fabric, options)
	h.Lock()
	act(h.Fabric)
	h.Unlock()
	ended, end := context.WithCancel(t.Context())
	end()
	records := slices.Collect(s.Records(ended))
	assert.False(t, h.Traces.Active())
	return records
}

func TestFloodsAreCountedAndHideNothing(t *testing.T) {
	const flood = 2 * maxTraces
	records := during(t, Options{Traces: true}, func(f *fabric.Fabric) {
		for range flood {
			f.Publish(refusal(7, "sl", 99))
			f.Traces.Publish(diag.Trace{Kind: diag.TraceVerb})
		}
		f.Publish(diag.Event{Failure: errOther.Because("the one that matters")})
	})
	counts := map[Type]int{}
	for _, r := range records {
		counts[r.Type] += max(r.Count, 1+r.Repeats)
	}
	assert.Equal(t, map[Type]int{Failure: flood + 1, Trace: maxTraces, Missed: flood - maxTraces}, counts)
	assert.Equal(t, "the one that matters", records[len(records)-1].Why)
}

func TestMissedFailuresAreCounted(t *testing.T) {
	records := during(t, Options{}, func(f *fabric.Fabric) {
		for pid := range maxEvents + 5 {
			f.Publish(refusal(pid, "sl", 99))
		}
	})
	require.Len(t, records, maxEvents+1)
	assert.Equal(t, "missed 5 events, which came faster than they could be shown", records[maxEvents].String())
}

func TestJSONIsStable(t *testing.T) {
	gid := roce.GID{0: 0xff, 1: 0x0e, 15: 1}
	records := during(t, Options{Notices: true}, func(f *fabric.Fabric) {
		f.Publish(refusal(7, "sl", 99))
		for kind := fabric.GIDInService; kind <= fabric.GroupDeleted; kind++ {
			f.Notices.Publish(fabric.Notice{Kind: kind, GID: gid, Device: "mlx5_0", PKeys: []roce.PKey{0x8001}})
		}
	})
	const when = `{"time":"0001-01-01T00:00:00Z",`
	const keys = `"pkeys":[32769]}`
	var lines []string
	for _, r := range records {
		r.Time = time.Time{}
		line, err := json.Marshal(r)
		require.NoError(t, err)
		lines = append(lines, string(line))
	}
	assert.Equal(t, []string{
		when + `"type":"failure","kind":"verb","device":"mlx5_0","pid":7,"qpn":282,` +
			`"what":"ibv_modify_qp","outcome":"EINVAL","reason":"bad_value","why":"sl is 99","fix":"lower it"}`,
		when + `"type":"notice","kind":"gid_in_service","device":"mlx5_0","gid":"ff0e::1",` +
			`"what":"GID ff0e::1 is in service, with P_Keys 0x8001","trap":64,` + keys,
		when + `"type":"notice","kind":"gid_out_of_service","device":"mlx5_0","gid":"ff0e::1",` +
			`"what":"GID ff0e::1 is out of service, with P_Keys 0x8001","trap":65,` + keys,
		when + `"type":"notice","kind":"group_created","device":"mlx5_0","gid":"ff0e::1",` +
			`"what":"multicast group ff0e::1 was created, with P_Key 0x8001","trap":66,` + keys,
		when + `"type":"notice","kind":"group_deleted","device":"mlx5_0","gid":"ff0e::1",` +
			`"what":"multicast group ff0e::1 was deleted, with P_Key 0x8001","trap":67,` + keys,
	}, lines)
}
