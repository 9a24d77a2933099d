package tests

import (
	_ "embed"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

//go:embed testdata/icrc.py
var icrcScript string

// dissected is what tshark made of a packet.
type dissected struct {
	opcode   int
	qpn, psn string
}

// dissect reads a capture with tshark, which must find it whole and well formed.
func dissect(t *testing.T, h *harness.Host, file string) (packets []dissected) {
	t.Helper()
	out := h.Run("tshark", "-n", "-r", file, "--disable-protocol", "rpcordma",
		"-o", "ip.check_checksum:TRUE", "-T", "fields",
		"-e", "infiniband.bth.opcode", "-e", "infiniband.bth.destqp", "-e", "infiniband.bth.psn",
		"-e", "_ws.malformed", "-e", "ip.checksum_bad.expert")
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		require.Len(t, fields, 3, "packet %d of %s: %s", len(packets)+1, file, line)
		opcode, err := strconv.Atoi(fields[0])
		require.NoError(t, err)
		packets = append(packets, dissected{opcode, fields[1], fields[2]})
	}
	require.NotEmpty(t, packets)
	return packets
}

// checkICRCs has scapy recompute the ICRCs of a capture that holds count packets.
func checkICRCs(t *testing.T, h *harness.Host, file string, count int) {
	t.Helper()
	assert.Equal(t, strconv.Itoa(count)+"\n", h.Run("/usr/bin/python3", "-c", icrcScript, file))
}

// sends counts the RC SEND packets, and how many of them differ.
func sends(packets []dissected) (all, distinct int) {
	const sendOnlyWithImmediate = 5
	seen := map[dissected]bool{}
	for _, p := range packets {
		if p.opcode <= sendOnlyWithImmediate {
			all++
			seen[p] = true
		}
	}
	return all, len(seen)
}

// paddedPingpong makes 60 SEND packets: ten messages each way, of three packets.
func paddedPingpong(server, client *harness.Session) {
	harness.Pingpong(server.Side(3), client.Side(3), 10, "ibv_rc_pingpong", "-m", "1024", "-s", "2501")
}

func TestCaptureHoldsEveryRCOpcode(t *testing.T) {
	s := harness.NewSession(t, "--pcap=all.pcap")
	s.Run(harness.Compile(t, "testdata/rc_data.c"), "one_of_each_packet")
	s.Close()

	packets := dissect(t, s.Host, "all.pcap")
	const fetchAdd = 0x14
	for opcode := range fetchAdd + 1 {
		found := slices.ContainsFunc(packets, func(p dissected) bool { return p.opcode == opcode })
		assert.True(t, found, "opcode %#x", opcode)
	}
	checkICRCs(t, s.Host, "all.pcap", len(packets))
}

func TestCaptureHoldsEachPacketOnce(t *testing.T) {
	s := harness.NewSession(t, "--pcap=once.pcap")
	paddedPingpong(s, s)
	s.Close()

	all, distinct := sends(dissect(t, s.Host, "once.pcap"))
	assert.Equal(t, 60, all)
	assert.Equal(t, 60, distinct)
}

// A UDP socket hides the IP header that the ICRC covers, so rxed has to rebuild it.
func TestCaptureHoldsBothDirectionsOfUDP(t *testing.T) {
	h := harness.NewHost(t)
	server, client := h.Session("--udp=127.0.0.2", "--pcap=udp.pcap"), h.Session("--udp=127.0.0.3")
	paddedPingpong(server, client)
	server.Close()

	packets := dissect(t, h, "udp.pcap")
	_, distinct := sends(packets) // a busy machine may cause retransmissions
	assert.Equal(t, 60, distinct)
	checkICRCs(t, h, "udp.pcap", len(packets))
}

func TestCaptureIsWholeHoweverTheCommandEnds(t *testing.T) {
	program := harness.Compile(t, "testdata/rc_data.c")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			h := harness.NewHost(t)
			run := h.Start("rxed", "run", "--pcap=cut.pcap", "--",
				"sh", "-c", `"$0" one_of_each_packet && echo pid $$ && exec sleep 60`, program)
			run.UntilOutput("pid ")
			if signal == syscall.SIGKILL { // the command; rxed passes the others on
				_, pid, _ := strings.Cut(run.State().Stdout, "pid ")
				h.Run("sh", "-c", "kill -KILL "+pid)
			} else {
				run.Signal(signal)
			}
			assert.Equal(t, 128+int(signal), run.Wait().Code)

			const atomicAcknowledge = 0x12
			packets := dissect(t, h, "cut.pcap")
			assert.Equal(t, atomicAcknowledge, packets[len(packets)-1].opcode)
		})
	}
}

type shownCapture struct {
	State, Error string
	Lost         int `json:"lost_packets"`
}

func captureStatus(t *testing.T, h *harness.Host) shownCapture {
	var status struct{ Capture shownCapture }
	require.NoError(t, json.Unmarshal([]byte(h.Probe("rxed", "status", "--json").Stdout), &status))
	return status.Capture
}

func TestFailedCaptureIsToldAtOnce(t *testing.T) {
	for file, why := range map[string]string{"/dev/full": "no space left on device", "small.pcap": "file too large"} {
		h := harness.NewHost(t)
		daemon := startDaemon(h, "--pcap", file)
		events := h.Start("rxed", "events")
		events.UntilOutput("following")
		s := h.Session("--attach")
		client := startBusy(t, s.Shell)
		h.Run("prlimit", "--pid", strconv.Itoa(daemon.PID), "--fsize=4096")

		daemon.UntilOutput("reason=capture_failed")
		events.UntilOutput(why)
		assert.Regexp(t, `capture ".*": failed \(.*`+why, h.Run("rxed", "status"))
		finishBusy(client)
		assert.NotZero(t, captureStatus(t, h).Lost)
		s.Close()
		daemon.Signal(syscall.SIGTERM)
		assert.Equal(t, 1, daemon.Wait().Code)
	}
}

// bulkWrites is more traffic than may wait for the reader of a pipe.
func bulkWrites(s *harness.Session) {
	harness.Perftest(s.Side(3), s.Side(3), 24, "ib_write_bw", "-s", "1048576")
}

func TestStalledCaptureHoldsUpNothingForLong(t *testing.T) {
	t.Parallel()
	h := harness.NewHost(t)
	h.Run("mkfifo", "pipe")
	daemon := startDaemon(h, "--pcap=pipe")
	s := h.Session("--attach")
	startClient(t, s.Shell, "rests")
	assert.Equal(t, "recording", captureStatus(t, h).State)

	client := startBusy(t, s.Shell)
	daemon.UntilOutput("reason=capture_stalled")
	assert.Equal(t, "stalled", captureStatus(t, h).State)
	finishBusy(client)
	bulkWrites(s)
	daemon.UntilOutput("reason=capture_lost_packets")
	assert.NotZero(t, captureStatus(t, h).Lost)
	s.Close()

	daemon.Signal(syscall.SIGTERM)
	result := daemon.Wait()
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "rxed: capture is incomplete")
}

func TestSlowReaderGetsTheWholeCapture(t *testing.T) {
	// It reads a page at a time until the card has to wait for it, and counts the packets.
	const reader = `import json, os, struct, subprocess, time
pipe, data = os.open("pipe", os.O_RDONLY), bytearray()
while json.loads(subprocess.check_output(["rxed", "status", "--json"]))["capture"]["waiting_bytes"] < 15 << 20:
    data += os.read(pipe, 4096)
for _ in range(10):
    data += os.read(pipe, 4096)
    time.sleep(0.1)
data += open(pipe, "rb").read()
at, packets = 24, 0
while at < len(data):
    at, packets = at + 16 + struct.unpack_from("<I", data, at + 8)[0], packets + 1
print(packets, at - len(data))`
	t.Parallel()
	h := harness.NewHost(t)
	h.Run("mkfifo", "pipe")
	daemon := startDaemon(h, "--pcap=pipe")
	counter := h.Start("/usr/bin/python3", "-c", reader)
	s := h.Session("--attach")
	bulkWrites(s)
	s.Close()
	sent := deviceStatus(t, h.Shell).Counters["port_xmit_packets"]
	daemon.Signal(syscall.SIGTERM)
	daemon.Succeed()
	assert.Equal(t, strconv.FormatUint(sent, 10)+" 0\n", counter.Succeed())
}
