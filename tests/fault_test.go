package tests

import (
	"bytes"
	"context"
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
	"github.com/rxed/rxed/tests/internal/harness"
)

var badLink = []string{
	"--seed=1", "--fault=drop,rate=0.03", "--fault=duplicate,rate=0.02",
	"--fault=reorder,rate=0.02", "--fault=corrupt,rate=0.01",
}

type listedRule struct {
	ID             int
	Spec, State    string
	Matched, Fired int
}

func listRules(t *testing.T, s *harness.Shell) []listedRule {
	t.Helper()
	var list struct{ Rules []listedRule }
	require.NoError(t, json.Unmarshal([]byte(s.Run("rxed", "fault", "list", "--json")), &list))
	return list.Rules
}

func rpingOver(server, client *harness.Session, addr string, args ...string) {
	p := server.StartCMServer(7174, append([]string{"rping", "-s", "-a", addr, "-V"}, args...)...)
	client.Run(append([]string{"rping", "-c", "-a", addr, "-V"}, args...)...)
	p.Succeed()
}

// Sessions fail if rxed prints anything, so these also show that each rule fired.
func TestStockProgramsOnABadLink(t *testing.T) {
	run := func(server, client *harness.Session, addr string) {
		rpingOver(server, client, addr, "-S", "20000", "-C", "50")
		for _, program := range []string{"ib_send_bw", "ib_write_bw", "ib_read_bw", "ib_atomic_bw"} {
			harness.Perftest(server.Side(3), client.Side(3), 50, program)
		}
	}
	t.Run("in-process", func(t *testing.T) {
		s := harness.NewSession(t, badLink...)
		run(s, s, "127.0.0.1")
		for _, counter := range []string{
			"out_of_sequence", "packet_seq_err", "duplicate_request", "rx_icrc_encapsulated",
		} {
			s.UntilCounter("mlx5_0", "hw_counters/"+counter, 1)
		}
	})
	t.Run("UDP", func(t *testing.T) {
		h := harness.NewHost(t)
		run(h.Session("--udp=127.0.0.2"), h.Session(append(badLink, "--udp=127.0.0.3")...), "127.0.0.2")
	})
	t.Run("TAP", func(t *testing.T) {
		h := harness.NewHost(t)
		h.AddBridge()
		h.AddTap("t0")
		h.AddTap("t1")
		server := h.Session(append(badLink, "--tap=t0", "--addr=192.0.2.10/24")...)
		rpingOver(server, h.Session("--tap=t1", "--addr=192.0.2.11/24"), "192.0.2.10", "-S", "20000", "-C", "20")
	})
}

func TestEachCMMessageMayBeLost(t *testing.T) {
	s := harness.NewSession(t, "--fault=drop,cm=req,nth=1", "--fault=drop,cm=rep,nth=1", "--fault=drop,cm=rtu,nth=1",
		"--fault=drop,cm=dreq,nth=1", "--fault=delay,time=5ms")
	rpingOver(s, s, "127.0.0.1", "-C", "2")
}

func TestAfterEffectsOfFaults(t *testing.T) {
	harness.Cases(t, "testdata/faults.c", func(t *testing.T, argv ...string) {
		s := harness.NewSession(t, "--devices=2", "--time-scale=0.05")
		s.Run(argv...)
		assert.NotContains(t, s.Complaints(), "never fired")
	})
}

func TestCaptureShowsRecovery(t *testing.T) {
	s := harness.NewSession(t, "--pcap=loss.pcap", "--fault=drop,opcode=send_middle,nth=3")
	paddedPingpong(s, s)
	s.Close()
	all, distinct := sends(dissect(t, s.Host, "loss.pcap"))
	assert.Equal(t, 60, distinct)
	assert.GreaterOrEqual(t, all, 62) // the one that was lost, and the one after it
	naks := s.Host.Run("tshark", "-n", "-r", "loss.pcap", "-Y", "infiniband.aeth.syndrome == 0x60")
	assert.Equal(t, 1, strings.Count(naks, "\n"))
}

// fabricsOverUDP returns a fabric with that configuration, and a plain one that it can reach.
func fabricsOverUDP(t *testing.T, config rxe.Config) (near, far *rxetest.Fabric) {
	t.Helper()
	config.UDP = []netip.Addr{netip.MustParseAddr("127.0.0.2")}
	require.NoError(t, harness.NewHost(t).Do(func() error {
		near = rxetest.New(t, config)
		far = rxetest.New(t, rxe.Config{UDP: []netip.Addr{netip.MustParseAddr("127.0.0.3")}})
		return nil
	}))
	return near, far
}

// The connection was made rightly, so the advice must not be to check how it was made.
func TestAPeerElsewhereThatFallsSilent(t *testing.T) {
	near, far := fabricsOverUDP(t, rxe.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	defer cancel()
	here, there := near.NewEnd(0, qp.RC), far.NewEnd(0, qp.RC)
	require.NoError(t, here.BringUp(here.Device().DefaultAttr(there.Device().GID(), there.Number())))
	require.NoError(t, there.BringUp(there.Device().DefaultAttr(here.Device().GID(), here.Number())))
	write := func() error {
		require.NoError(t, here.PostSend(qp.SendWR{Opcode: qp.Write, Signaled: true}))
		_, err := here.CQ.Wait(ctx)
		return err
	}

	require.NoError(t, write())
	far.Inject("drop")
	err := write()
	require.ErrorIs(t, err, rxe.Reason("peer_fell_silent"))
	assert.ErrorContains(t, err, "at 127.0.0.3 acknowledged all before PSN 1, and then none of 8 tries")
}

// Datagrams are never sent again, so every count is exact.
func TestWhereRulesAndCapturesMeetPackets(t *testing.T) {
	var capture bytes.Buffer
	near, far := fabricsOverUDP(t, rxe.Config{Capture: &capture})
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	defer cancel()
	here, there := near.NewEnd(0, qp.UD), far.NewEnd(0, qp.UD)
	for _, e := range []*rxetest.End{here, there} {
		require.NoError(t, e.BringUp(e.Device().DefaultAttr(e.Device().GID(), 0)))
	}
	near.Inject("duplicate")

	routes := [][2]*rxetest.End{{here, here}, {here, there}, {there, here}}
	for i, route := range routes {
		from, to := route[0], route[1]
		recv := qp.RecvWR{SGEs: []qp.SGE{to.MR.SGE(0, 64)}}
		require.NoError(t, to.PostRecv(recv, recv))
		dst := qp.Destination{
			Address: from.Device().AddressTo(to.Device().GID()), QPN: to.Number(), QKey: rxe.DefaultQKey,
		}
		require.NoError(t, from.PostSend(qp.SendWR{Opcode: qp.Send, To: dst, Inline: []byte{'a' + byte(i)}}))
		for range 2 {
			_, err := to.CQ.Wait(ctx)
			require.NoError(t, err)
		}
		assert.Equal(t, i+1, near.Faults()[0].Matched)
	}

	require.NoError(t, near.Close())
	reader, err := pcapgo.NewReader(&capture)
	require.NoError(t, err)
	var letters []byte
	for raw, _, err := reader.ReadPacketData(); err == nil; raw, _, err = reader.ReadPacketData() {
		var p roce.Packet
		require.NoError(t, p.Decode(raw))
		letters = append(letters, p.Payload...)
	}
	assert.Equal(t, "abcc", string(letters))
}

func TestPartitionFromAnotherHost(t *testing.T) {
	h := harness.NewHost(t)
	server := h.Session("--udp=127.0.0.2", "--fault=partition,peer=127.0.0.3")
	server.StartCMServer(7174, "rping", "-s", "-P", "-C", "1")
	severed := h.Session("--udp=127.0.0.3", "--time-scale=0.002", "--quiet")
	assert.Contains(t, severed.Try("rping", "-c", "-a", "127.0.0.2", "-C", "1").Stderr, "RDMA_CM_EVENT_UNREACHABLE")
	h.Session("--udp=127.0.0.4").Run("rping", "-c", "-a", "127.0.0.2", "-C", "1", "-V")
}

func TestNthCountsAcrossProcesses(t *testing.T) {
	s := harness.NewSession(t, "--fault=fail,verb=open_device,nth=2,errno=ENOMEM")
	s.Run("ibv_devinfo")
	assert.Contains(t, s.Try("ibv_devinfo").Stderr, "Failed to open device")
	s.Run("ibv_devinfo")
	assert.Regexp(t, `ibv_open_device failed with ENOMEM\n +fault rule 1 \(fail,verb=open_device,nth=2,errno=ENOMEM\)`,
		s.Complaints())
}

func TestRulesOfALiveDaemon(t *testing.T) {
	h := harness.NewHost(t)
	startDaemon(h, "--seed=9", "--fault=delay,time=1ms,after=1h")
	added := h.Try("rxed", "fault", "add", "Port_Down", "drop, rate=3%")
	assert.Equal(t, "2\n3\n", added.Stdout)
	assert.Equal(t, "rxed: the random faults follow --seed 9\n", added.Stderr)
	assert.Equal(t, `ID  STATE    MATCHED  FIRED  SPEC
1   waiting  0        0      delay,time=1ms,after=1h0m0s
2   holding  1        1      port-down
3   armed    0        0      drop,rate=0.03
`, h.Run("rxed", "fault", "list"))
	assert.Contains(t, h.Run("rxed", "run", "--attach", "--", "ibv_devinfo"), "PORT_DOWN")

	for args, want := range map[string]string{
		"add drop drop,device=mlx5_1": `unknown device "mlx5_1"; the valid ones are mlx5_0`,
		"add drop dorp":               `unknown fault "dorp"`,
		"remove 2 7":                  "there is no fault rule 7",
		"remove drop":                 `"drop" is not the ID of a rule`,
		"remove":                      "or else --all",
		"clear":                       `unknown command "clear"`,
	} {
		result := h.Try(append([]string{"rxed", "fault"}, strings.Fields(args)...)...)
		assert.Equal(t, 1, result.Code, args)
		assert.Contains(t, result.Stderr, want)
	}
	require.Len(t, listRules(t, h.Shell), 3)

	h.Run("rxed", "fault", "remove", "2")
	assert.Contains(t, h.Run("rxed", "run", "--attach", "--", "ibv_devinfo"), "PORT_ACTIVE")
	assert.Equal(t, listedRule{ID: 3, Spec: "drop,rate=0.03", State: "armed"}, listRules(t, h.Shell)[1])
	h.Run("rxed", "fault", "remove", "--all")
	assert.Empty(t, listRules(t, h.Shell))
}

func TestThePrintedSeedRepeatsTheChoices(t *testing.T) {
	h := harness.NewHost(t)
	run := func(flags ...string) harness.Result {
		return h.Try(slices.Concat([]string{"rxed", "run", "--quiet", "--fault=fail,verb=open_device,rate=0.5"}, flags,
			[]string{"--", "sh", "-c", "for i in $(seq 32); do ibv_devinfo >/dev/null 2>&1; printf %.1s $?; done"})...)
	}
	first := run()
	seed := regexp.MustCompile(`^rxed: the random faults follow --seed (\d+)\n$`).FindStringSubmatch(first.Stderr)
	require.NotNil(t, seed, first.Stderr)
	again := run("--seed", seed[1])
	assert.Equal(t, first.Stdout, again.Stdout)
	assert.Empty(t, again.Stderr)
	assert.NotEqual(t, first.Stdout, run("--seed", seed[1]+"1").Stdout)
}

func TestRulesThatNeverFiredAreNamed(t *testing.T) {
	s := harness.NewSession(t, "--fault=fail,verb=open_device,nth=2",
		"--fault=device-fatal,after=1h", "--fault=drop,opcode=ack,nth=3")
	s.Run("ibv_devinfo")
	assert.Equal(t, `rxed: fault rule 1 (fail,verb=open_device,nth=2) never fired: 1 call matched
rxed: fault rule 2 (device-fatal,after=1h0m0s) never fired: its time had not come
rxed: fault rule 3 (drop,opcode=ack,nth=3) never fired: 0 packets matched
`, s.Complaints())
}

func TestBadFaultFlagsStopTheRun(t *testing.T) {
	h := harness.NewHost(t)
	for flag, want := range map[string]string{
		"--fault=dorp,rate=0.1":      `unknown fault "dorp"; the valid ones are drop, duplicate, `,
		"--fault=drop,rat=0.1":       `"rat"; the valid ones are device, `,
		"--fault=drop,device=mlx5_1": `unknown device "mlx5_1"`,
		"--seed=-1":                  "--seed",
		"--time-scale=0":             "above 0",
		"--time-scale=NaN":           "time scale must be from",
		"--memlock=64":               "a bare number is bytes",
		"--memlock=lots":             "such as 64K or 8M",
	} {
		result := h.Try("rxed", "run", flag, "--", "echo", "ran")
		assert.Equal(t, 125, result.Code, flag)
		assert.Contains(t, result.Stderr, want)
		assert.Empty(t, result.Stdout, flag)
	}
}

func TestTimeScaleHastensAnUnansweredConnect(t *testing.T) {
	s := harness.NewSession(t, "--time-scale=0.001", "--fault=drop,cm=req")
	// At its true speed, the connect would outlast the session's timeout.
	assert.Contains(t, s.Try("rping", "-c", "-a", "127.0.0.1").Stderr, "RDMA_CM_EVENT_UNREACHABLE")
	s.ExpectComplaints()
}

func TestMemlock(t *testing.T) {
	s := harness.NewSession(t, "--memlock=1M")
	// Each process has a limit of its own, and gets back what it frees.
	for range 2 {
		harness.Pingpong(s.Side(3), s.Side(3), 2, "ibv_rc_pingpong", "-s", "800000")
	}
	assert.Contains(t, s.Try("ibv_rc_pingpong", "-s", "1048577").Stderr, "Couldn't register MR")
	assert.Regexp(t, `ibv_reg_mr failed with ENOMEM\n.* 1052672 more would pass RLIMIT_MEMLOCK, which is 1048576`,
		s.Complaints())
}

func TestRecoveryExample(t *testing.T) {
	const rule = "--fault=drop,opcode=atomic_ack,nth=5,count=20"
	ledger := harness.Compile(t, "../examples/recovery/ledger.c")
	assert.Equal(t, "10 deposits, balance 10\n", harness.NewSession(t).Run(ledger))

	exposed := harness.NewSession(t, rule, "--time-scale=0.1")
	result := exposed.Try(ledger)
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, `(?s)^deposit 5: transport retry counter exceeded; reconnecting\n.*10 deposits, balance 1[1-3]\n$`,
		result.Stdout)
	assert.Contains(t, exposed.Complaints(), "fetch-and-add failed")

	fixed := harness.NewSession(t, rule, "--time-scale=0.1")
	assert.Contains(t, fixed.Run(ledger, "--fixed"), "reconnecting\n10 deposits, balance 10\n")
	assert.Contains(t, fixed.Complaints(), "compare-and-swap failed")
}
