//go:build !amd64

package check

var legacyWaitCalls map[int]string
