// Package tests runs unmodified RDMA programs, and small C programs from
// testdata, on the rxed command. docs/testing.md describes how.
package tests

import (
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
