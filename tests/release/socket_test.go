package release

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

func start(h *harness.Host, ready string, argv ...string) *harness.Process {
	p := h.Start(argv...)
	p.UntilOutput(ready)
	return p
}

func TestReleasedClientsUseTodaysDaemon(t *testing.T) {
	old := released(t)
	harness.InBothModes(t, func(t *testing.T, files string) {
		h := harness.NewHost(t)
		daemon := start(h, "msg=serving", "rxed", "serve")
		events := start(h, "following", old.rxed, "events")
		attach := []string{old.rxed, "run", "--attach", files, "--"}

		today := h.Session("--attach")
		harness.Pingpong(today.Side(3), harness.Side{Shell: h.Shell, GID: 3, Prefix: attach}, 20,
			"ibv_rc_pingpong", "-c", "-e")
		server := today.StartCMServer(7174, "rping", "-s", "-C", "5", "-V")
		assert.Regexp(t, `(?s)mlx5_0: ACTIVE.*:7174.*port_xmit_packets`, h.Run(old.rxed, "status"))
		h.Run(append(attach, "rping", "-c", "-a", "127.0.0.1", "-C", "5", "-V")...)
		server.Succeed()
		today.Close()

		assert.Equal(t, "1\n", h.Run(old.rxed, "fault", "add", "fail,verb=alloc_pd,errno=ENOMEM"))
		assert.Contains(t, h.Try(append(attach, "ibv_rc_pingpong")...).Stderr, "ibv_alloc_pd failed with ENOMEM")
		events.UntilOutput("ibv_alloc_pd failed with ENOMEM")
		assert.Contains(t, h.Run(old.rxed, "fault", "list"), "alloc_pd")
		h.Run(old.rxed, "fault", "remove", "1")

		// Its programs still learn that the daemon has gone.
		survivor := start(h, "ready", append(attach, old.program(t, "clients"), "survives")...)
		assert.NotContains(t, daemon.State().Stderr, "refused a client")
		daemon.Signal(syscall.SIGKILL)
		survivor.Succeed()
	})
}

// addJSON adds the path and the type of every field in some JSON values.
func (s surface) addJSON(t *testing.T, name, text string) {
	require.NotEmpty(t, text, name)
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value any
		require.NoError(t, decoder.Decode(&value), name)
		s.addValue(name+" ", value)
	}
}

func (s surface) addValue(path string, value any) {
	s[fmt.Sprintf("%s is %T", path, value)] = true
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			s.addValue(path+"."+key, field)
		}
	case []any:
		for _, element := range value {
			s.addValue(path+"[]", element)
		}
	}
}

// askSocket sends a request as a script would, and prints the responses. It ends one
// that streams as soon as that has begun.
const askSocket = `import socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect("rxed.sock")
s.sendall(sys.argv[1].encode() + b"\n")
responses = s.makefile()
print(responses.readline())
s.shutdown(socket.SHUT_WR)
print(responses.read())`

// jsonOf puts one rxed through the same work as the other, and collects what it prints.
func jsonOf(t *testing.T, old release, rxed string) surface {
	h, s := harness.NewHost(t), surface{}
	start(h, "msg=serving", rxed, "serve")
	events := start(h, "following", rxed, "events", "--json", "--trace")
	attach := []string{rxed, "run", "--attach", "--"}
	start(h, "ready", append(attach, old.program(t, "clients"), "rests")...)
	start(h, "local address", append(attach, "stdbuf", "-oL", "ibv_srq_pingpong", "-q", "1", "-g", "3")...)
	h.Start(append(attach, "rping", "-s")...)
	h.Until("the listener", func() bool { return strings.Contains(h.Probe(rxed, "status").Stdout, "LISTENER") })
	h.Run(append(attach, old.program(t, "clients"), "unmaps")...)
	s.addJSON(t, "status", h.Run(rxed, "status", "--json"))

	for _, request := range []string{
		`"op":"status"`, `"op":"devices"`, `"op":"attach"`, `"op":"unheard of"`,
		`"op":"events","args":{"routine":true,"echoes":true}`,
		`"op":"fault.add","args":{"specs":["port-down","drop"]}`,
		`"op":"fault.list"`, `"op":"fault.remove","args":{"ids":[2]}`,
	} {
		s.addJSON(t, request, h.Run("/usr/bin/python3", "-c", askSocket, `{"version":1,`+request+`}`))
	}
	s.addJSON(t, "fault list", h.Run(rxed, "fault", "list", "--json"))
	events.Signal(syscall.SIGTERM)
	s.addJSON(t, "events", events.Succeed())

	for flag, pattern := range map[string]string{
		"--json": "roce/testdata/*.pcap", "--wqe": "internal/decode/testdata/*.wqe",
		"--cqe": "internal/decode/testdata/*.cqe",
	} {
		files, _ := filepath.Glob(filepath.Join(old.dir, pattern))
		require.NotEmpty(t, files)
		for _, file := range files {
			s.addJSON(t, "decode "+filepath.Base(file), h.Run(rxed, "decode", "--json", flag, file))
		}
	}
	return s
}

func TestJSONAndTheControlSocket(t *testing.T) {
	old := released(t)
	was, is := jsonOf(t, old, old.rxed), jsonOf(t, old, harness.Rxed(t))
	// These show only when the reader happens to fall behind.
	delete(was, "events .repeats is float64")
	delete(was, "events .count is float64")
	assertKept(t, was, is, "status .devices[].qps[].peer_qpn is float64")
}
