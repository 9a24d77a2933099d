package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestReleaseOrder(t *testing.T) {
	for r, want := range map[release]bool{
		"5.14.0-570.el9.x86_64": true, "6.17.9": true, "6.2-rc1": true, "odd": true, "6.18.0": false, "7.0.1": false,
	} {
		assert.Equal(t, want, r.isBefore(6, 18), r)
	}
}

func TestHostsThatCannotWorkAreNamed(t *testing.T) {
	assert.NoError(t, checkArchitecture("arm64"))
	assert.ErrorContains(t, checkArchitecture("s390x"), "doorbells")
	assert.ErrorContains(t, checkArchitecture("riscv64"), "riscv64")

	const wsl = "6.6.87.2-microsoft-standard-WSL2"
	assert.Regexp(t, `(?s)^WSL .*networkingMode=nat`, explainFilterFailure(unix.EBUSY, wsl))
}
