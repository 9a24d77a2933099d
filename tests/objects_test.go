package tests

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestObjects(t *testing.T) { mistaken(t, "testdata/objects.c") }

// TestGrants checks the depth that rxed infers for a send queue, on which its
// status and its warnings rest, against what libmlx5 tells the program.
func TestGrants(t *testing.T) {
	out := harness.NewSession(t).Run(harness.Compile(t, "testdata/caps.c"), "rxed status --json")
	start := strings.Index(out, "{")
	require.Positive(t, start, out)
	var status struct {
		Devices []struct {
			QPs []struct {
				Send struct{ Size int } `json:"send_queue"`
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(out[start:]), &status))
	var inferred []string
	for _, q := range status.Devices[0].QPs {
		inferred = append(inferred, strconv.Itoa(q.Send.Size))
	}
	assert.Equal(t, strings.Fields(out[:start]), inferred)
}
