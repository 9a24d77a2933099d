//go:build guest

package guest

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// roundTrip writes new data to a disk and reads it back, in requests of two sizes: the
// host sends the small ones inline, and registers memory for the large ones.
const roundTrip = `head -c 2M /dev/urandom >/tmp/want
	dd status=none if=/tmp/want of=$0 oflag=direct bs=4k count=16
	dd status=none if=/tmp/want of=$0 oflag=direct bs=64k skip=1 seek=1
	dd status=none if=$0 iflag=direct bs=256k count=8 | cmp - /tmp/want`

func testNVMe(t *testing.T, p pair) {
	p.server.Script("modprobe brd rd_nr=1 rd_size=8192")
	p.server.ExportNVMe(p.server.Addr, "/dev/ram0")
	controller, disk := p.client.ConnectNVMe(p.server.Addr)
	verify := []string{"bash", "-eo", "pipefail", "-c", roundTrip, disk}
	p.client.Run(verify...)
	assert.Equal(t, p.client.Script("md5sum </tmp/want"), p.server.Script("head -c 2M /dev/ram0 | md5sum"))

	isLive := func() bool { return p.client.Probe("cat", controller+"/state").Stdout == "live\n" }
	reconnects := func() int { return strings.Count(p.client.Probe("dmesg").Stdout, "Successfully reconnected") }
	for _, fault := range []struct {
		spec          string
		breaks, short bool
	}{
		{"drop,rate=0.02", false, true},
		{"qp-error,device=mlx5_2,opcode=send,nth=20", true, true},
		{"qp-error,device=mlx5_1,opcode=read,nth=10", true, false},
		{"port-down,device=mlx5_2,opcode=send,nth=20", true, false},
	} {
		if testing.Short() && !fault.short {
			continue
		}
		t.Log(fault.spec)
		before, rule := reconnects(), strings.TrimSpace(p.host.Run("rxed", "fault", "add", fault.spec))
		io := p.client.Start(verify...)
		if strings.HasPrefix(fault.spec, "port-down") {
			io.Until("the host to give up", func() bool { return !isLive() })
		} else {
			io.Succeed()
		}
		assert.Positive(t, firings(p), fault.spec)
		p.host.Run("rxed", "fault", "remove", rule)
		io.Succeed()
		p.client.Until("the controller to be live", isLive)
		assert.Equal(t, fault.breaks, reconnects() > before, "whether the host reconnected after %s", fault.spec)
	}
	p.client.Script("echo 1 >%s/delete_controller", controller)
	p.server.Script("rm /sys/kernel/config/nvmet/ports/1/subsystems/*")
}

// firings returns how often the one rule has fired.
func firings(p pair) int {
	found := regexp.MustCompile(`"fired": *(\d+)`).FindStringSubmatch(p.host.Run("rxed", "fault", "list", "--json"))
	if found == nil {
		return 0
	}
	n, _ := strconv.Atoi(found[1]) // it is digits
	return n
}
