package tests

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

const mistakesSource = "testdata/mistakes.c"

// startMistake starts a case of mistakes.c under an `rxed run` of its own.
func startMistake(t *testing.T, h *harness.Host, name string, flags ...string) *harness.Process {
	return h.Start(slices.Concat([]string{"rxed", "run"}, flags,
		[]string{"--", harness.Compile(t, mistakesSource), name})...)
}

// checkExplained waits for a case, and compares what rxed said with what the case
// printed: each first line whole, and the parts of the lines below it.
func checkExplained(t *testing.T, p *harness.Process) string {
	t.Helper()
	explanation := regexp.MustCompile(`(?m)^(\S.*)\n((?:  .*\n)*)`)
	wanted, said := explanation.FindAllStringSubmatch(p.Succeed(), -1), p.Wait().Stderr
	got := explanation.FindAllStringSubmatch(said, -1)
	require.Len(t, got, len(wanted))
	for i, want := range wanted {
		assert.Equal(t, want[1], got[i][1])
		for part := range strings.Lines(want[2]) {
			assert.Contains(t, got[i][2], strings.TrimSpace(part))
		}
	}
	return said
}

func TestMistakesAreExplained(t *testing.T) {
	special := map[string][]string{
		"path_mtu_above_the_ports": {"--mtu=1024"},
		"memlock_for_a_region":     {"--memlock=8M"},
		"memlock_for_a_cq":         {"--memlock=8M"},
		"peer_elsewhere_is_silent": {"--udp=127.0.0.1"},
	}
	harness.Cases(t, mistakesSource, func(t *testing.T, argv ...string) {
		name := argv[1]
		if strings.HasPrefix(name, "apart_") {
			return // they need each other
		}
		if name == "no_receive_ever_posted" {
			t.Parallel() // the warning takes 3 s
		}
		flags, ok := special[name]
		if !ok {
			flags = []string{"--devices=2", "--pkey=0xffff", "--pkey=0x8001"}
		}
		checkExplained(t, startMistake(t, harness.NewHost(t), name, flags...))
	})
}

func TestRemotePeerGetsOnlyWhatIsKnown(t *testing.T) {
	h := harness.NewHost(t)
	responder := startMistake(t, h, "apart_responder", "--udp=127.0.0.2")
	said := checkExplained(t, startMistake(t, h, "apart_requester", "--udp=127.0.0.1"))
	assert.Contains(t, said, "at 127.0.0.2 answered")
	assert.NotContains(t, said, "never issued")
	checkExplained(t, responder)
}

func TestAttachedRunsExplainTheirOwnFailures(t *testing.T) {
	h := harness.NewHost(t)
	daemon, bystander := startDaemon(h), h.Session("--attach")
	responder := startMistake(t, h, "apart_responder", "--attach")
	assert.Contains(t, checkExplained(t, startMistake(t, h, "apart_requester", "--attach", "--report=r.html")),
		"never issued")
	checkExplained(t, responder)
	assert.Contains(t, readPage(t, h), "RC_WRITE_ONLY")
	checkExplained(t, startMistake(t, h, "cq_overrun", "--attach"))
	checkExplained(t, startMistake(t, h, "repeats_are_folded", "--attach"))
	assert.Empty(t, bystander.Complaints())

	daemon.Signal(syscall.SIGTERM)
	log := daemon.Wait().Stderr
	assert.Regexp(t,
		`level=WARN msg="RDMA WRITE failed with remote access error \(10\)" device=mlx5_0 `+
			`pid=\d+ qpn=0x\w+ reason=key_unknown why="rkey 0xbad00`, log)
	assert.Regexp(t, `reason=memory_not_pinnable .* repeats=99\n`, log)
}

// These programs probe for features, and end with flushes.
func TestHealthyRunSaysNothing(t *testing.T) {
	s := harness.NewSession(t, "--report=r.html")
	server := s.StartCMServer(7174, "rping", "-s", "-C", "3")
	s.Run("rping", "-c", "-a", "127.0.0.1", "-C", "3", "-V")
	server.Succeed()
	harness.Perftest(s.Side(3), s.Side(3), 10, "ib_send_bw")
	s.Run("ibv_devinfo", "-v")
	assert.Empty(t, s.Complaints())
	assert.Contains(t, readPage(t, s.Host), "No failures")
}

func TestQuietSaysNothing(t *testing.T) {
	h := harness.NewHost(t)
	p := startMistake(t, h, "no_grh", "--quiet", "--report=r.html")
	assert.NotEmpty(t, p.Succeed())
	assert.Empty(t, p.Wait().Stderr)
	assert.Contains(t, readPage(t, h), "is_global is 0")
}

func readPage(t *testing.T, h *harness.Host) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(h.Dir, "r.html"))
	require.NoError(t, err)
	return string(page)
}

func TestReport(t *testing.T) {
	h := harness.NewHost(t)
	h.Run("rxed", "run", "--report=r.html", "--", "sh", "-c",
		`"$0" rkey_of_another_pd; "$0" server_rejects # <img src=x>`, harness.Compile(t, mistakesSource))
	page := readPage(t, h)
	assert.Regexp(t,
		`(?s)2 failures.*exit status 0.*belongs to protection domain.*ibv_modify_qp.*`+
			`RC_SEND_FIRST.*RC_WRITE_ONLY.*NAK.*REQ_ERR.*CM REQ.*CM REJ`, page)
	assert.Contains(t, page, "&lt;script&gt;alert(1)")
	assert.Contains(t, page, "&lt;img src=x&gt;")
	assert.NotRegexp(t, `<script|<img|<link|url\(|https?:|\x1b`, page)

	startMistake(t, h, "one_bad_write_among_many", "--report=r.html").Succeed()
	blamed := regexp.MustCompile(`<li class="[^"]*blamed.*?</summary>`).FindAllString(readPage(t, h), -1)
	assert.Regexp(t,
		`^.*WQE 20, .* rkey 0xbad00.*\n.*psn=37 .*rkey=0xbad00.*\n.*NAK .*psn=37.*\n.*WQE 20 .*status 10.*$`,
		strings.Join(blamed, "\n"))

	startMistake(t, h, "peer_destroyed", "--report=r.html").Succeed()
	assert.Regexp(t, `(?s)<b>ibv_destroy_qp.*<li class="sent wire right undelivered"`, readPage(t, h))

	refused := h.Try("rxed", "run", "--report=missing/r.html", "--", "echo", "started")
	assert.Equal(t, 125, refused.Code)
	assert.Contains(t, refused.Stderr, "--report: open missing/r.html")
	assert.Empty(t, refused.Stdout)
}

// eventsDuring returns what `rxed events` prints while a command runs.
func eventsDuring(s *harness.Session, flags []string, argv ...string) string {
	events := s.Start(append([]string{"rxed", "events"}, flags...)...)
	events.UntilOutput("following")
	s.Run(argv...)
	events.Signal(syscall.SIGINT)
	return events.Succeed()
}

func parseEvents(t *testing.T, lines string) (events []map[string]any) {
	for line := range strings.Lines(lines) {
		var event map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &event), line)
		events = append(events, event)
	}
	return events
}

func TestEvents(t *testing.T) {
	s, program := harness.NewSession(t, "--quiet"), harness.Compile(t, mistakesSource)

	events := parseEvents(t, eventsDuring(s, []string{"--json"}, program, "rkey_lacks_remote_write"))
	require.Len(t, events, 1)
	assert.Subset(t, events[0], map[string]any{
		"type": "failure", "kind": "completion", "device": "mlx5_0", "qpn": float64(0x101), "what": "RDMA WRITE",
		"status": 10.0, "vendor_err": float64(0x88), "reason": "key_lacks_access",
		"peer": map[string]any{"device": "mlx5_0", "pid": events[0]["pid"], "qpn": float64(0x102), "gid": "127.0.0.1"},
	})

	assert.Regexp(t,
		`(?s)verb +ibv_create_qp qp_type=RC .*result +ibv_create_qp QP 0x.*ibv_modify_qp qp_state=RTR .*`+
			`send_wqe RDMA_WRITE on QP.*sent +RC_WRITE_ONLY .* len=100.*`+
			`received RC_WRITE_ONLY.*`+
			`cqe +REQ_ERR .*RDMA WRITE failed with remote access error \(10\)\n  rkey`,
		eventsDuring(s, []string{"--trace"}, program, "rkey_lacks_remote_write"))

	assert.Empty(t, eventsDuring(s, nil, program, "flushes_and_probes_go_unsaid"))
	assert.Contains(t, eventsDuring(s, []string{"--all"}, program, "flushes_and_probes_go_unsaid"),
		"rxed has no raw packet QPs")
}

func TestMetrics(t *testing.T) {
	h := harness.NewHost(t)
	const addr = "127.0.0.1:9791"
	startDaemon(h, "--metrics="+addr)
	startMistake(t, h, "rkey_of_another_pd", "--attach").Succeed()

	transport := &http.Transport{DisableKeepAlives: true, Dial: func(network, addr string) (conn net.Conn, err error) {
		err = h.Do(func() error {
			conn, err = net.Dial(network, addr)
			return err
		})
		return conn, err
	}}
	response, err := (&http.Client{Transport: transport, Timeout: h.Timeout}).Get("http://" + addr + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Subset(t, strings.Split(string(page), "\n"), []string{
		`rxed_port_up{device="mlx5_0"} 1`,
		`rxed_req_remote_access_errors_total{device="mlx5_0"} 1`,
		`rxed_failures_total{device="mlx5_0",kind="completion",reason="key_wrong_pd"} 1`,
		`rxed_qps{device="mlx5_0",state="RTS"} 0`,
	})

	taken := h.Try("rxed", "serve", "--socket=second", "--metrics="+addr)
	assert.Equal(t, 1, taken.Code)
	assert.Contains(t, taken.Stderr, "address already in use")
}

func TestMetricsAreOffUnlessAskedFor(t *testing.T) {
	h := harness.NewHost(t)
	startDaemon(h)
	assert.Empty(t, h.Run("ss", "--no-header", "--all", "--tcp", "--udp"))
}
