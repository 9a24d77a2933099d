//go:build softroce

package softroce

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/tests/internal/harness"
)

// losePackets has the bridge drop 2% of the RoCE packets to and from the guest until the test ends.
func losePackets(t *testing.T, host *harness.Host) {
	const lose = harness.GuestPort + " udp dport 4791 jump lose"
	host.Admin("nft", `table bridge loss {
		chain spare { }
		chain lose { jump spare; numgen random mod 50 0 counter drop; }
		chain from { type filter hook prerouting priority 0; iifname `+lose+`; }
		chain into { type filter hook postrouting priority 0; oifname `+lose+`; }
	}`)
	t.Cleanup(func() {
		assert.Regexp(t, `counter packets [1-9]`, host.Admin("nft", "list chain bridge loss lose"), "nothing was lost")
		host.Admin("nft", "delete table bridge loss")
	})
}

// Fields as nft names them: bits from the start of the UDP header, and their width.
const (
	bthOpcode    = "@th,64,8"
	bthDestQP    = "@th,104,24"
	madAttribute = "@th,352,16"
)

// lastWords match what a program sends as it exits, and so cannot send again.
// On a card too, its peer fails or waits for ever if that is lost.
var lastWords = map[string]string{
	// It destroys its QP on the last completion, with no handshake.
	"rc_pingpong": fmt.Sprintf("%s %d", bthOpcode, roce.RC.Opcode(roce.Ack)),
	// It does not wait for the DREP, and Linux stops repeating a DREQ when the ID is destroyed.
	"rping": fmt.Sprintf("%s 1 %s %d", bthDestQP, madAttribute, cm.DREQ),
}

// spareLastWord exempts a program's last word from losePackets until the test ends.
func spareLastWord(t *testing.T, host *harness.Host, program string) {
	match, ok := lastWords[program]
	if !ok {
		return
	}
	host.Admin("nft", "add rule bridge loss spare "+match+" counter accept")
	t.Cleanup(func() {
		assert.Regexp(t, `counter packets [1-9]`, host.Admin("nft", "list chain bridge loss spare"),
			"nothing was spared")
		host.Admin("nft", "flush chain bridge loss spare")
	})
}
