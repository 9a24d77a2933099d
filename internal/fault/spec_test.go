package fault

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
)

var canonical = map[string]Rule{
	"drop,rate=0.03":                        {Kind: Drop, Rate: 0.03},
	"duplicate,rate=0.02":                   {Kind: Duplicate, Rate: 0.02},
	"reorder,time=3ms,rate=0.02":            {Kind: Reorder, Rate: 0.02, Time: 3 * time.Millisecond},
	"corrupt,rate=0.0007":                   {Kind: Corrupt, Rate: 0.0007},
	"delay,time=5ms":                        {Kind: Delay, Time: 5 * time.Millisecond},
	"drop,opcode=ack,nth=3":                 {Kind: Drop, Opcode: "ack", Nth: 3},
	"drop,device=mlx5_1,qp=0x11a,count=2":   {Kind: Drop, Device: "mlx5_1", QP: 0x11a, Count: 2},
	"drop,cm=sidr_req":                      {Kind: Drop, CM: cm.SIDRReq},
	"fail,verb=reg_mr,nth=2,errno=ENOMEM":   {Kind: Fail, Verb: "reg_mr", Nth: 2, Errno: syscall.ENOMEM},
	"fail,verb=rdma_connect,errno=EAGAIN":   {Kind: Fail, Verb: "rdma_connect", Errno: syscall.EAGAIN},
	"fail,verb=alloc_mw,errno=EOPNOTSUPP":   {Kind: Fail, Verb: "alloc_mw", Errno: syscall.EOPNOTSUPP},
	"complete,status=retry_exc_err,nth=100": {Kind: Complete, Status: cq.RetryExceeded, Nth: 100},
	"port-down,after=2s,for=500ms":          {Kind: PortDown, After: 2 * time.Second, For: 500 * time.Millisecond},
	"partition,device=mlx5_0,peer=::1":      {Kind: Partition, Device: "mlx5_0", Peer: "::1"},
	"qp-error,opcode=recv":                  {Kind: QPError, Opcode: "recv"},
	"cq-overrun":                            {Kind: CQOverrun},
	"device-fatal,nth=7":                    {Kind: DeviceFatal, Nth: 7},
	"gid-change,from=::1,to=192.0.2.9": {
		Kind: GIDChange, From: netip.IPv6Loopback(), To: netip.MustParseAddr("192.0.2.9"),
	},
}

func TestSpecsReadAndPrint(t *testing.T) {
	for spec, want := range canonical {
		got, err := Parse(spec)
		require.NoError(t, err, spec)
		assert.Equal(t, want, got)
		assert.Equal(t, spec, want.String())
	}
}

var asTyped = map[string]string{
	" Drop , Rate = 0.03 ,\r\n":                    "drop,rate=0.03",
	"\ufeffdrop,\u00a0rate=3%":                     "drop,rate=0.03",
	"“drop,rate=.03”":                              "drop,rate=0.03",
	"drop,rate='3e-2'":                             "drop,rate=0.03",
	"corrupt,rate=0.07 %":                          "corrupt,rate=0.0007",
	"delay,time=5 MS":                              "delay,time=5ms",
	"delay,time=5000µs,after=0":                    "delay,time=5ms",
	"drop,nth=03,opcode=ACK":                       "drop,opcode=ack,nth=3",
	"drop,device=MLX5_1,qp=282,count=2":            "drop,device=mlx5_1,qp=0x11a,count=2",
	"drop,device=mlx5_1,qp=0X00011A,count=+2":      "drop,device=mlx5_1,qp=0x11a,count=2",
	"drop,cm=SIDR-REQ":                             "drop,cm=sidr_req",
	"fail,verb=ibv_reg_mr,nth=2,errno=12":          "fail,verb=reg_mr,nth=2,errno=ENOMEM",
	"fail,verb=reg-mr,nth=2,errno=enomem":          "fail,verb=reg_mr,nth=2,errno=ENOMEM",
	"fail,verb=alloc_mw,errno=ENOTSUP":             "fail,verb=alloc_mw,errno=EOPNOTSUPP",
	"fail,verb=rdma_connect,errno=EWOULDBLOCK":     "fail,verb=rdma_connect,errno=EAGAIN",
	"complete,status=IBV_WC_RETRY_EXC_ERR,nth=100": "complete,status=retry_exc_err,nth=100",
	"complete,status=12,nth=100":                   "complete,status=retry_exc_err,nth=100",
	"port_down,for=0.5s,after=2s":                  "port-down,after=2s,for=500ms",
	"gid-change,from=0::0001,to=::ffff:192.0.2.9":  "gid-change,from=::1,to=192.0.2.9",
	"partition,device=mlx5_0,peer=0:0:0:0:0:0:0:1": "partition,device=mlx5_0,peer=::1",
}

func TestSpecsAsPeopleTypeThem(t *testing.T) {
	for typed, clean := range asTyped {
		got, err := Parse(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, canonical[clean], got, typed)
	}
}

var refused = map[string]string{
	"": `unknown fault ""; ` +
		`the valid ones are drop, duplicate, reorder, corrupt, ecn, delay, fail, complete,`,
	"dorp,rate=0.1": `unknown fault "dorp"; the valid ones are drop, `,
	"drop rate=0.1": "commas part it from its keys",
	"rate=0.1,drop": "it comes first",
	"drop,rat=0.1": `unknown key of drop "rat"; ` +
		`the valid ones are device, qp, opcode, cm, rate, nth, count, after, for`,
	"drop,errno=EIO":          `unknown key of drop "errno"`,
	"drop,rate=0.1;nth=2":     `rate="0.1;nth=2" holds another key`,
	"drop,rate=0,03":          `"03" is not KEY=VALUE`,
	"drop,nth=1,000":          `"000" is not KEY=VALUE`,
	"drop,nth=1.000":          `nth must be a whole number from 1, not "1.000"`,
	"drop,nth=0":              "nth must be a whole number from 1",
	"drop,nth=1,NTH=2":        "nth is given twice",
	"drop,rate=3":             `rate must be above 0 and at most 1, such as 0.03 or 3%, not "3"`,
	"drop,rate=0":             "rate must be above 0",
	"drop,rate=NaN":           "rate must be above 0",
	"drop,rate=0.1,nth=2":     "give one",
	"drop,cm=req,opcode=send": "give one",
	"drop,opcode=akc": `unknown opcode of a packet "akc"; ` +
		`the valid ones are send, write, read, read_response, atomic, ack, nak, send_first,`,
	"drop,cm=hello": `unknown CM message "hello"; ` +
		`the valid ones are req, mra, rej, rep, rtu, dreq, drep, sidr_req, sidr_rep`,
	"drop,qp=000104":                         "qp must be a QP number",
	"drop,qp=0x1000000":                      "qp must be a QP number",
	"drop,device=eth0":                       "device must be a device's name",
	"drop,after=-1s":                         "after must be a time",
	"drop,after=2000h":                       "up to 1000h",
	"delay":                                  "delay needs time=: a time with its unit",
	"delay,time=5":                           `time must be a time with its unit`,
	"fail":                                   "fail needs verb=: one of open_device, ",
	"fail,verb=post_send":                    `unknown verb "post_send"; the valid ones are open_device, `,
	"fail,verb=reg_mr,errno=0":               `unknown errno "0"`,
	"complete,nth=2":                         "complete needs status=: one of loc_len_err, ",
	"complete,status=success":                `unknown status "success"; the valid ones are loc_len_err, `,
	"complete,status=rem_op_err,opcode=recv": "no receive ends with rem_op_err",
	"qp-error,opcode=ack": `unknown opcode of a work request "ack"; ` +
		`the valid ones are send, write, read, atomic,`,
	"device-fatal,rate=1":                 `unknown key of device-fatal "rate"`,
	"partition,device=mlx5_0,peer=mlx5_0": "two sides",
	"gid-change,to=224.0.0.1":             "to must be a unicast IP address",
	"drop,\x1b[2J=1":                      `"\x1b[2j"`,
	"drop,\x1b=1,\x1b=2":                  `"\x1b"`,
}

func TestBadSpecsSayWhy(t *testing.T) {
	for spec, want := range refused {
		_, err := Parse(spec)
		assert.ErrorContains(t, err, want, "%q", spec)
	}
}

func TestValuesMeetTheChecksOfSpecs(t *testing.T) {
	for want, rule := range map[string]Rule{
		"unknown fault":                {},
		"rate must be":                 {Kind: Drop, Rate: 1.5},
		"nth must be":                  {Kind: Drop, Nth: -1},
		`unknown key of drop "status"`: {Kind: Drop, Status: cq.Flushed},
		`unknown status "3"`:           {Kind: Complete, Status: 3},
		`unknown errno "268"`:          {Kind: Fail, Verb: "reg_mr", Errno: 256 + syscall.ENOMEM},
		"delay needs time":             {Kind: Delay},
		`"mlx5_0,nth=2" holds another`: {Kind: Drop, Device: "mlx5_0,nth=2"},
	} {
		_, err := rule.checked()
		assert.ErrorContains(t, err, want)
	}
}

// A verb that no driver names would be a rule that cannot fire.
func TestEachVerbIsOneThatADriverExecutes(t *testing.T) {
	files, err := filepath.Glob("../kernel/*/*.go")
	require.NoError(t, err)
	var source strings.Builder
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			source.Write(text)
		}
	}
	for _, verb := range verbs {
		assert.True(t, strings.Contains(source.String(), `"`+verb.value+`"`), verb.value)
	}
}

func FuzzParse(f *testing.F) {
	for spec := range canonical {
		f.Add(spec)
	}
	for _, specs := range []map[string]string{asTyped, refused} {
		for spec := range specs {
			f.Add(spec)
		}
	}
	f.Fuzz(func(t *testing.T, spec string) {
		rule, err := Parse(spec)
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		again, err := Parse(rule.String())
		require.NoError(t, err)
		require.Equal(t, rule, again)
		again, err = rule.checked()
		require.NoError(t, err)
		require.Equal(t, rule, again)
	})
}
