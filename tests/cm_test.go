package tests

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

// The rdma_cm ports that the stock programs take unless told otherwise.
const (
	rpingPort    = 7174
	ucmatosePort = 7471
	perftestPort = 18515
)

func TestCMCases(t *testing.T) {
	for _, source := range []string{"address", "connect", "channel"} {
		t.Run(source, func(t *testing.T) {
			h := harness.NewHost(t)
			h.AddEthernet()
			harness.Cases(t, "testdata/cm_"+source+".c", func(t *testing.T, argv ...string) {
				s := h.For(t).Session()
				if source != "channel" {
					s.ExpectComplaints()
				}
				s.Run(argv...)
			})
		})
	}
}

// cmPair runs a server until its client has succeeded, and returns what each printed.
func cmPair(server, client *harness.Session, port int, serve, call string) (ofServer, ofClient string) {
	listener := server.StartCMServer(port, strings.Fields(serve)...)
	ofClient = client.Run(strings.Fields(call)...)
	return listener.Succeed(), ofClient
}

func cmRping(t *testing.T, server, client *harness.Session, addr string) {
	t.Helper()
	_, out := cmPair(server, client, rpingPort, "rping -s -V -S 9001 -C 10 -a "+addr,
		"rping -c -v -V -S 9001 -C 10 -a "+addr)
	assert.Contains(t, out, "rdma-ping-9: ")
}

func cmUdaddy(t *testing.T, server, client *harness.Session, addr string) {
	t.Helper()
	ofServer, ofClient := cmPair(server, client, rpingPort, "udaddy -b "+addr, "udaddy -s "+addr)
	assert.Contains(t, ofServer, "data transfers complete")
	assert.Contains(t, ofClient, "data transfers complete")
}

func TestCMStockPrograms(t *testing.T) {
	for _, p := range []struct {
		name, serve, call, want string
		port                    int
	}{
		{"ucmatose", "ucmatose -c 50", "ucmatose -c 50 -s 127.0.0.1", "data transfers complete", ucmatosePort},
		{
			"ucmatose migrating", "ucmatose -m -c 3", "ucmatose -m -c 3 -s 127.0.0.1",
			"data transfers complete", ucmatosePort,
		},
		{"rdma_server", "rdma_server", "rdma_client -s 127.0.0.1", "end 0", ucmatosePort},
		{"rdma_xserver", "rdma_xserver -c x", "rdma_xclient -c x -s 127.0.0.1", "end 0", ucmatosePort},
		{
			"rping with its own QPs", "rping -s -q -V -C 3", "rping -c -q -v -V -C 3 -a 127.0.0.1",
			"rdma-ping-2: ", rpingPort,
		},
		{
			"rstream", "rstream -T v -I 5 -C 4 -S 70000",
			"rstream -T v -I 5 -C 4 -S 70000 -s 127.0.0.1", "custom", ucmatosePort,
		},
		{
			"rstream blocking", "rstream -T b -T v -I 5 -C 4 -S 100",
			"rstream -T b -T v -I 5 -C 4 -S 100 -s 127.0.0.1", "custom", ucmatosePort,
		},
		{"ib_write_bw", "ib_write_bw -R -F -n 77", "ib_write_bw -R -F -n 77 127.0.0.1", " 77 ", perftestPort},
		{"ib_read_lat", "ib_read_lat -R -F -n 77", "ib_read_lat -R -F -n 77 127.0.0.1", " 77 ", perftestPort},
		{"ib_send_bw", "ib_send_bw -R -F -q 2 -n 77", "ib_send_bw -R -F -q 2 -n 77 127.0.0.1", " 154 ", perftestPort},
	} {
		t.Run(p.name, func(t *testing.T) {
			s := harness.NewSession(t)
			_, out := cmPair(s, s, p.port, p.serve, p.call)
			assert.Contains(t, out, p.want)
		})
	}
}

func TestCMOnEveryAddress(t *testing.T) {
	harness.InBothModes(t, func(t *testing.T, files string) {
		h := harness.NewHost(t)
		h.AddEthernet()
		s := h.Session(files, "--devices=2")
		for _, addr := range []string{"127.0.0.1", "::1", harness.HostIPv4, harness.HostIPv6, "127.0.1.1"} {
			cmRping(t, s, s, addr)
			cmUdaddy(t, s, s, addr)
		}
	})
}

func TestCMBetweenHosts(t *testing.T) {
	for _, addrs := range [][2]string{{"127.0.0.2", "127.0.0.3"}, {"2001:db8::2", "2001:db8::3"}} {
		h := harness.NewHost(t)
		h.IP("addr add 2001:db8::2/128 dev lo nodad", "addr add 2001:db8::3/128 dev lo nodad")
		server, client := h.Session("--udp", addrs[0]), h.Session("--udp", addrs[1])
		cmRping(t, server, client, addrs[0])
		cmUdaddy(t, server, client, addrs[0])
	}
}

// A device with a link has only the address that it was given.
func TestCMLoopbackReachesALinkedDevice(t *testing.T) {
	h := harness.NewHost(t)
	h.AddEthernet()
	s := h.Session("--udp", harness.HostIPv4)
	cmRping(t, s, s, "127.0.0.1")
	s.Run(harness.Compile(t, "testdata/loopback_bind.c"))
}

func TestCMMulticast(t *testing.T) {
	for _, c := range []struct{ group, to, from string }{
		{"233.252.0.1", "127.0.0.1", "127.0.1.1"},
		{"ff05::db8:0:1", "::1", "::1"},
	} {
		s := harness.NewSession(t, "--devices=2")
		receiver := s.Start("stdbuf", "-oL", "mckey", "-m", c.group, "-b", c.to)
		receiver.UntilOutput("joined dgid")
		sender := s.Start("mckey", "-m", c.group, "-b", c.from, "-s")
		t.Cleanup(func() { // mckey sleeps for 3 s, so let the two pairs overlap
			sender.Succeed()
			assert.Contains(t, receiver.Succeed(), "data transfers complete")
		})
	}
}

// cmFields has tshark list some fields of the packets that match a filter.
func cmFields(h *harness.Host, file, filter string, fields ...string) []string {
	argv := []string{
		"tshark", "-n", "-r", file, "--disable-protocol", "rpcordma", "-Y", filter, "-T", "fields", "-E", "separator=,",
	}
	for _, field := range fields {
		argv = append(argv, "-e", field)
	}
	return strings.Fields(h.Run(argv...))
}

// cmMessages returns the attribute IDs of a capture's CM messages, as names.
func cmMessages(t *testing.T, h *harness.Host, file string) (names []string) {
	t.Helper()
	for _, line := range cmFields(h, file, "infiniband.mad", "infiniband.mad.attributeid",
		"infiniband.bth.destqp", "_ws.malformed") {
		id, rest, _ := strings.Cut(line, ",")
		require.Equal(t, "0x000001,", rest)
		number, err := strconv.ParseInt(id, 0, 16)
		require.NoError(t, err)
		names = append(names, []string{"REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP"}[number-0x10])
	}
	return names
}

func TestCMIsOnTheWireWithItsTOS(t *testing.T) {
	s := harness.NewSession(t, "--pcap=cm.pcap")
	cmPair(s, s, ucmatosePort, "ucmatose", "ucmatose -t 104 -s 127.0.0.1")
	s.Close()

	var firsts []string // a busy machine may cause resends
	for _, name := range cmMessages(t, s.Host, "cm.pcap") {
		if name != "MRA" && !slices.Contains(firsts, name) {
			firsts = append(firsts, name)
		}
	}
	assert.Equal(t, []string{"REQ", "REP", "RTU", "DREQ", "DREP"}, firsts)
	assert.Equal(t, []string{"0x68,64"}, slices.Compact(cmFields(s.Host, "cm.pcap", "ip", "ip.dsfield", "ip.ttl")))
}

func TestCMPathIsInTheIPv6Header(t *testing.T) {
	s := harness.NewSession(t, "--pcap=path.pcap")
	s.Run(harness.Compile(t, "testdata/cm_connect.c"), "passive_side_keeps_the_path")
	s.Close()
	headers := func(filter string) []string {
		return slices.Compact(cmFields(s.Host, "path.pcap", filter, "ipv6.tclass", "ipv6.flow", "ipv6.hlim"))
	}
	assert.Equal(t, []string{"0x00000020,0x0abcde,9"}, headers("infiniband.bth.destqp == 1"))
	assert.Equal(t, []string{"0x00000020,0x0abcde,64"}, headers("infiniband.bth.destqp != 1"), "the route's hop limit")
}

func TestCMRecoversEachLostMessage(t *testing.T) {
	for _, kind := range []string{"req", "rep", "rtu", "dreq", "drep"} {
		t.Run(kind, func(t *testing.T) {
			s := harness.NewSession(t, "--fault=drop,nth=1,cm="+kind) // a rule that never fired would be a complaint
			cmPair(s, s, ucmatosePort, "ucmatose", "ucmatose -s 127.0.0.1")
		})
	}
}

func TestCMFailuresAreExplained(t *testing.T) {
	const call = "rping -c -C 1 -a "
	for _, c := range []struct{ name, flags, command, want string }{
		{"no listener", "", call + "127.0.0.1 -p 9",
			`rdma_connect failed with RDMA_CM_EVENT_REJECTED: invalid service ID \(8\)\s+nobody listens on ` +
				`127.0.0.1:9 in RDMA_PS_TCP; the listeners are 0.0.0.0:7174 in RDMA_PS_TCP \(pid SERVER\)`},
		{"wrong port space", "", "udaddy -s 127.0.0.1",
			`UNREACHABLE: service not supported \(1\)\s+nobody listens on 127.0.0.1:7174 in RDMA_PS_UDP; ` +
				`the listeners are 0.0.0.0:7174 in RDMA_PS_TCP`},
		{"port taken", "", "rping -s -a 127.0.0.1",
			`rdma_bind_addr failed with EADDRINUSE\s+127.0.0.1:7174 is taken: ` +
				`pid SERVER has an ID at 0.0.0.0:7174, which is listening`},
		{"foreign address", "", "rping -s -a 198.51.100.1",
			`rdma_bind_addr failed with EADDRNOTAVAIL\s+198.51.100.1 is not an address of .*mlx5_0 has .*127.0.0.1`},
		{
			"no link", "", call + "198.51.100.1",
			`ADDR_ERROR\s+no device has the address 198.51.100.1, and this fabric has no link`,
		},
		{"silent host", "--udp=127.0.0.2 --time-scale=0.002", call + "127.0.0.3",
			`UNREACHABLE\s+127.0.0.3:7174 did not answer in 137ms: no RoCEv2 device is at that address`},
		{"port down", "--devices=2 --time-scale=0.002 --fault=port-down,device=mlx5_1", call + "127.0.1.1 -I 127.0.0.1",
			`UNREACHABLE\s+127.0.1.1:7174 did not answer in 137ms: the port of mlx5_1 is down`},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := harness.NewSession(t, strings.Fields(c.flags)...)
			server := s.StartCMServer(rpingPort, "rping", "-s", "-a", "0.0.0.0")
			s.Try(strings.Fields(c.command)...)
			said := s.Complaints()
			want := strings.NewReplacer("SERVER", strconv.Itoa(server.PID), " ", `\s+`).Replace(c.want)
			assert.Regexp(t, want, said)
			assert.Len(t, regexp.MustCompile(`(?m)^rxed: `).FindAllString(said, -1), 1, said)
		})
	}
}

func TestCMRefusesALargerMTUAndSaysSoOnBothSides(t *testing.T) {
	h := harness.NewHost(t)
	server, client := h.Session("--udp=127.0.0.2", "--mtu=1024"), h.Session("--udp=127.0.0.3")
	server.StartCMServer(rpingPort, "rping", "-s")
	assert.Contains(t, client.Try("rping", "-c", "-a", "127.0.0.2").Stderr, "RDMA_CM_EVENT_REJECTED, error 26")
	assert.Regexp(t, `invalid path MTU \(26\)(?s:.*)4096`, client.Complaints())
	assert.Regexp(t, `MTU\s+of\s+4096(?s:.*)active_mtu(?s:.*)1024`, server.Complaints())
}

func TestCMSurvivorHearsOfAKilledPeer(t *testing.T) {
	h := harness.NewHost(t)
	server := h.Session("--udp=127.0.0.2")
	server.ExpectComplaints() // its last request may go unanswered
	survivor := server.StartCMServer(rpingPort, "rping", "-s")

	// The victim is all that its rxed runs, so that has to speak as it goes.
	run := h.Start("rxed", "run", "--udp=127.0.0.3", "--", "sh", "-c",
		"echo pid $$; exec stdbuf -oL rping -c -v -C 100000 -a 127.0.0.2")
	run.UntilOutput("rdma-ping-0")
	var victim int
	_, err := fmt.Sscanf(run.State().Stdout, "pid %d", &victim)
	require.NoError(t, err)
	h.Run("sh", "-c", "kill -KILL "+strconv.Itoa(victim))
	assert.Equal(t, 128+int(syscall.SIGKILL), run.Wait().Code)
	survivor.UntilOutput("DISCONNECT EVENT")
}

func TestCMTellsOfAFatalDevice(t *testing.T) {
	s := harness.NewSession(t)
	s.ExpectComplaints()
	server := s.StartCMServer(rpingPort, "rping", "-s", "-a", "127.0.0.1")
	assert.Regexp(t, fmt.Sprintf(`127\.0\.0\.1:7174 +tcp +%d +0/3\n`, server.PID), s.Run("rxed", "status"))
	s.Run("rxed", "fault", "add", "device-fatal")
	server.UntilOutput("cma detected device removal")
}

func TestCMNeighbourThatNeverAnswers(t *testing.T) {
	h := harness.NewHost(t)
	h.AddBridge()
	h.AddTap("tap0")
	s := h.Session("--tap=tap0", "--addr=192.0.2.2/24")
	assert.Contains(t, s.Try("rping", "-c", "-a", "192.0.2.77").Stderr, "RDMA_CM_EVENT_ADDR_ERROR, error -110")
	assert.Regexp(t, `no neighbour answer\w+ for (dgid )?192.0.2.77`, s.Complaints())
}

func TestCMThroughTheDaemon(t *testing.T) {
	h := harness.NewHost(t)
	daemon := startDaemon(h)
	attached := func(command string) []string { return strings.Fields("rxed run --attach -- " + command) }
	server := h.Start(attached("rping -s -P -C 3")...)
	server.Until("a listener", func() bool { return len(deviceStatus(t, h.Shell).Listeners) == 1 })
	for range 2 {
		assert.Contains(t, h.Run(attached("rping -c -v -V -C 3 -a 127.0.0.1")...), "rdma-ping-2: ")
	}
	daemon.Signal(syscall.SIGKILL)
	server.UntilOutput("rdma_get_cm_event: Input/output error")
}
