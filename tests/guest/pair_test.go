//go:build guest

package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// A pair is two guests of one daemon, on mlx5_1 and mlx5_2.
type pair struct {
	host           *harness.Host
	daemon         *harness.Process
	server, client *harness.VM
}

var stages = []struct {
	name  string
	run   func(*testing.T, pair)
	short bool
}{
	{"IP", testIP, true},
	{"verbs", testVerbs, true},
	{"program", testProgram, true},
	{"NVMe", testNVMe, true},
	{"SMC", testSMC, true},
	{"NFS", testNFS, false},
	{"fastreg", testFastRegistration, true},
	{"reload", testReload, true},
}

// TestPair runs the stages with each kernel in each role.
func TestPair(t *testing.T) {
	roles := [][2]string{{"6.12", "6.1"}, {"6.1", "6.12"}}
	if testing.Short() || *ownKernel != "" {
		roles = roles[:1]
	}
	harness.Compile(t, "testdata/smc-echo.c")
	for _, kernels := range roles {
		server, client := kernel(kernels[0]), kernel(kernels[1])
		t.Run(filepath.Base(server)+"+"+filepath.Base(client), func(t *testing.T) {
			h := harness.NewHost(t)
			h.AddEthernet()
			p := pair{host: h, daemon: h.ServeFunctions(2, "--mtu", "1024", "--pcap", "wire.pcap")}
			awaitServer, awaitClient := h.StartVM(0, server, first...), h.StartVM(1, client, second...)
			p.server, p.client = awaitServer(), awaitClient()
			for _, stage := range stages {
				if stage.short || !testing.Short() {
					t.Run(stage.name, func(t *testing.T) {
						stage.run(t, pair{h.For(t), p.daemon, p.server.For(t), p.client.For(t)})
					})
				}
			}
			p.server.Kill()
			p.client.Kill()
			p.daemon.Signal(syscall.SIGTERM)
			p.daemon.Succeed()
			checkCapture(t, h)
		})
	}
}

// TCP needs both offloads, and the kernel checks the card's sums.
func testIP(t *testing.T, p pair) {
	const port, data = 7001, "seq 200000"
	p.client.Run("ping", "-c", "1", "-w", "60", "-s", "4000", p.server.Addr)
	for _, addr := range []string{p.server.Addr, "2001:db8::11"} {
		listener := p.server.StartTCPServer(port, "busybox", "nc", "-l", "-p", fmt.Sprint(port), "-e", "md5sum")
		p.client.Script(`%s >/tmp/want
			exec 3<>/dev/tcp/%s/%d
			cat /tmp/want >&3
			python3 -S -c 'import _socket; _socket.socket(fileno=3).shutdown(1)'
			[[ $(md5sum </tmp/want) == $(cat <&3) ]]`, data, addr, port)
		listener.Succeed()
	}
	assert.Regexp(t, `tx_tso_packets: [1-9]`, p.client.Run("ethtool", "-S", "eth0"))
}

func testVerbs(_ *testing.T, p pair) {
	for _, kind := range []string{"rc", "uc", "ud", "srq"} {
		harness.Pingpong(side(p.server, gidV4), side(p.client, gidV4), 20, "ibv_"+kind+"_pingpong", "-e", "-s", "1000")
	}
	harness.Pingpong(side(p.server, gidV6), side(p.client, gidV6), 20, "ibv_rc_pingpong", "-e", "-c")
	rping(p.server.Guest, p.server.Addr, p.client.Shell)
}

// A guest and a program on the daemon's own device connect to each other.
func testProgram(t *testing.T, p pair) {
	attach := []string{"rxed", "run", "--attach", "--"}
	rping(p.server.Guest, p.server.Addr, p.host.Shell, attach...)

	listener := p.host.Start(append(attach, "rping", "-s", "-a", harness.HostIPv4, "-C", "3", "-V")...)
	listener.Until("a listener", func() bool { return len(status(t, p.host)[0].Listeners) > 0 })
	p.client.Run("rping", "-c", "-a", harness.HostIPv4, "-C", "3", "-V")
	listener.Succeed()
}

// smc-echo fails if SMC falls back to TCP. Version 2 needs an ID that both ends have.
func testSMC(t *testing.T, p pair) {
	echo := func() {
		const port = 7000
		listener := p.server.StartTCPServer(port, "smc-echo", "server", p.server.Addr)
		p.client.Run("smc-echo", "client", p.server.Addr)
		listener.Succeed()
	}
	for _, vm := range []*harness.VM{p.server, p.client} {
		vm.Script("modprobe smc")
	}
	trace := p.host.Start("rxed", "events", "--trace")
	trace.Until("the trace to start", func() bool {
		p.client.Probe("ibv_devinfo")
		return strings.Contains(trace.State().Stdout, "QUERY_NIC_VPORT_CONTEXT")
	})
	echo()
	trace.Signal(syscall.SIGINT)
	assert.Regexp(t, `SEND.* 44 bytes inline`, trace.Succeed())

	p.server.Run("smc-echo", "ueid")
	p.client.Run("smc-echo", "ueid")
	echo()
}

// The server fills the kernel's export caches itself, so it needs no mountd.
func testNFS(_ *testing.T, p pair) {
	p.server.Script(`modprobe -a nfsd rpcrdma
		mkdir /tmp/export
		busybox mount -t tmpfs none /tmp/export
		busybox mount -t nfsd nfsd /proc/fs/nfsd
		cd /proc/fs/nfsd
		echo -3 >versions; echo 10 >nfsv4gracetime; echo rdma 20049 >portlist; echo 2 >threads
		cd /proc/net/rpc
		never=2147483647
		echo nfsd %s $never peer >auth.unix.ip/channel
		echo peer /tmp/export $never $((0x2402)) 65534 65534 0 >nfsd.export/channel
		echo peer 1 '\x00000000' $never /tmp/export >nfsd.fh/channel`, p.client.Addr)
	p.client.Script(`modprobe -a nfsv4 rpcrdma
		mkdir /tmp/nfs
		options=vers=4.2,proto=rdma,port=20049,addr=%[1]s,clientaddr=%[2]s
		mount() { busybox mount -t nfs4 -o $options %[1]s:/ /tmp/nfs; }
		mount; seq 200000 >/tmp/nfs/file; busybox umount /tmp/nfs
		mount; seq 200000 | cmp - /tmp/nfs/file; busybox umount /tmp/nfs`, p.server.Addr, p.client.Addr)
	p.server.Script("seq 200000 | cmp - /tmp/export/file; echo 0 >/proc/fs/nfsd/threads")
}

// This is the example of docs/guests.md.
func testFastRegistration(t *testing.T, p pair) {
	release := strings.TrimSpace(p.client.Run("uname", "-r"))
	headers := filepath.Join("/usr/src", "linux-headers-"+release)
	if *ownKernel != "" {
		headers = filepath.Join(*ownKernel, "lib/modules", release, "build")
	} else if !strings.HasPrefix(release, "6.1.") {
		t.Skip("the module is built once, for the kernel whose headers scripts/setup installs")
	}
	dir := filepath.Join(p.host.Dir, "fastreg")
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../examples/kernel")))
	p.host.Admin("make", "-C", headers, "M="+dir)

	module := filepath.Join(dir, "fastreg.ko")
	p.client.Script("insmod %s invalidate=1; rmmod fastreg", module)
	assert.Contains(t, p.client.Try("insmod", module).Stderr, "Input/output error")
	p.daemon.Until("the explanation", func() bool {
		return strings.Contains(p.daemon.State().Stderr, "reason=key_not_free")
	})
}

// Unloading the drivers leaves nothing on the card, and they load again.
func testReload(t *testing.T, p pair) {
	p.client.Run("rmmod", "mlx5_ib", "mlx5_core")
	card := status(t, p.host)[2]
	assert.Zero(t, card.Clients[0].Objects+len(card.QPs)+len(card.CQs)+len(card.GIDs), "%+v", card)
	p.client.Script("modprobe mlx5_ib; ip link set eth0 up; ip addr add %s dev eth0", second[0])
	p.client.Run("ping", "-c", "1", "-w", "60", p.server.Addr)
	rping(p.server.Guest, p.server.Addr, p.client.Shell)
}

// checkCapture has tshark judge every packet up to the end of its transport headers. Its
// dissectors of NVMe and NFS cannot follow messages that were lost or sent twice.
func checkCapture(t *testing.T, h *harness.Host) {
	tshark := h.Probe("tshark", "-n", "-r", "wire.pcap", "-o", "ip.check_checksum:TRUE",
		"--disable-protocol", "rpcordma", "--disable-protocol", "nvme-rdma", "-T", "fields",
		"-e", "infiniband.bth.opcode", "-e", "_ws.malformed", "-e", "ip.checksum_bad.expert")
	require.Zero(t, tshark.Code, tshark.Stderr)
	packets := 0
	for line := range strings.Lines(tshark.Stdout) {
		packets++
		require.Regexp(t, `^\d+\s*$`, line, "packet %d", packets)
	}
	t.Logf("tshark found %d packets sound", packets)
	assert.Positive(t, packets)
}
