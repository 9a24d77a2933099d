package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/tests/internal/harness"
)

func TestAFailedRequestHarmsNoOther(t *testing.T) {
	mistaken(t, "testdata/unmapped.c", "--fault=drop,opcode=read_response")
}

func TestSmallMessagesAtFullRate(t *testing.T) { healthy(t, "testdata/full_rate.c") }

const pinningSource = "testdata/pinning.c"

func TestWhatStandsInForPinning(t *testing.T) {
	harness.Cases(t, pinningSource, func(t *testing.T, argv ...string) {
		h, run := harness.NewHost(t), append([]string{"rxed", "run", "--"}, argv...)
		switch argv[1] {
		case "full_tmpfs":
			harness.NeedUserNamespaces(t)
			const mount = `mkdir small && mount -t tmpfs -o size=64k none small && exec "$@"`
			checkExplained(t, h.Start(append([]string{"unshare", "-rm", "sh", "-c", mount, "sh"}, run...)...))
		case "slow_page_holds_up_nobody":
			// As a rule, only root's userfaultfd may hold up the kernel.
			said := h.Admin(append([]string{"timeout", "--signal=KILL", "60"}, run...)...)
			if strings.HasPrefix(said, "no userfaultfd") {
				t.Skip("it takes root, or vm.unprivileged_userfaultfd=1")
			}
			assert.Empty(t, said)
		default:
			checkExplained(t, h.Start(run...))
		}
	})
}

func TestAnAttachedRunIsToldOfItsLostWrites(t *testing.T) {
	h := harness.NewHost(t)
	startDaemon(h)
	for _, name := range []string{"lost_write", "lost_receive", "lost_read_response"} {
		checkExplained(t, h.Start("rxed", "run", "--attach", "--", harness.Compile(t, pinningSource), name))
	}
}
