package verdict

import (
	"flag"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/internal/explain"
)

var update = flag.Bool("update", false, "record the reasons in reasons.txt")

func TestEveryReasonCanBeNamed(t *testing.T) {
	root, declared := os.DirFS("../.."), regexp.MustCompile(`Reason\{\s*Name:\s*"(\w+)"`)
	var names []string
	require.NoError(t, fs.WalkDir(root, "internal", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		for _, match := range declared.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		return err
	}))
	slices.Sort(names)
	names = slices.Compact(names)
	if *update {
		require.NoError(t, os.WriteFile("reasons.txt", []byte(strings.Join(names, "\n")+"\n"), 0o600))
		return
	}
	assert.Equal(t, names, strings.Fields(reasons), "run: go test ./internal/verdict -update")
}

func TestVerdict(t *testing.T) {
	records := []*explain.Record{
		{Type: explain.Failure, Kind: "finding", Reason: "missing_fence"},
		{Type: explain.Failure, Kind: "completion", Reason: "key_stale", Repeats: 2},
		{Type: explain.Failure, Kind: "warning", Reason: "psn_mismatch"},
		{Type: explain.Failure, Kind: "warning", Reason: "objects_leaked", Routine: true},
		{Type: explain.Missed},
	}
	for _, c := range []struct {
		failOn, allow, grounds string
		shown                  int
	}{
		{"", "", "missing_fence (1)", 5},
		{"", "missing_fence", "", 4},
		{"failures", "", "key_stale (3), missing_fence (1)", 5},
		{"failures", " Key-Stale, missing_fence,", "", 3},
		{"psn_mismatch leaks", "missing_fence", "objects_leaked (1), psn_mismatch (1)", 4},
	} {
		var v Verdict
		require.NoError(t, v.FailOn.Set(c.failOn))
		require.NoError(t, v.Allow.Set(c.allow))
		shown := slices.DeleteFunc(slices.Clone(records), func(r *explain.Record) bool { return !v.Add(r) })
		assert.Len(t, shown, c.shown, c)
		assert.Equal(t, c.grounds, v.Grounds(), c)
	}
	assert.ErrorContains(t, new(List).Set("failures,key_stail"), `"key_stail" is not`)
}
