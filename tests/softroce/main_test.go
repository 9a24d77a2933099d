//go:build softroce

// Package softroce tests rxed against Linux's Soft-RoCE, and under a real
// kernel's Yama, in a virtual machine. scripts/softroce runs it.
package softroce

import (
	"testing"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
