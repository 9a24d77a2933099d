package ibcm

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/roce"
)

// plan is what the two programs of a simulated connection mean to do.
type plan int

const (
	clientHangsUp plan = iota
	serverHangsUp
	bothHangUp
	serverRejects
	clientIsKilled // at any moment
	serverIsKilled
	resolveSIDR
	plans
)

// outcomes is the events that each plan may give the active and the passive
// end, a letter to each EventKind.
var outcomes = [plans][2]string{
	clientHangsUp:  {"PDT", "EDT"},
	serverHangsUp:  {"PDT", "EDT"},
	bothHangUp:     {"PDT", "EDT"},
	serverRejects:  {"J", ""},
	clientIsKilled: {"P?", "J|EDT"},
	serverIsKilled: {"P?J|PDT", "E?"},
	resolveSIDR:    {"P", ""},
}

func letters(events []EventKind) (s string) {
	for _, kind := range events {
		s += string("PEJUDT"[kind])
	}
	return s
}

// TestSimulation runs many connections at once over a link that loses,
// repeats and reorders. RXED_SIM_SEEDS sets the number of runs.
func TestSimulation(t *testing.T) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("RXED_SIM_SEEDS"), "200"), 10, 64)
	require.NoError(t, err, "RXED_SIM_SEEDS")
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed) })
	}
}

type simulation struct {
	*network
	plans           [32]plan
	active, passive [32]*end
}

func simulate(t *testing.T, seed uint64) {
	s := &simulation{network: newNetwork(t, seed)}
	if seed%4 == 0 {
		s.server = s.client // both ends on one port
	}
	s.lossy = seed%3 == 0
	loss := s.rand.Float64() * 0.15
	s.fate = func(*cm.Message) (delays []time.Duration) {
		for range 1 + s.rand.IntN(8)/7 {
			if s.rand.Float64() >= loss {
				delays = append(delays, s.upTo(20*time.Millisecond))
			}
		}
		return delays
	}
	s.server.incoming = s.serve
	for i := range s.plans {
		s.plans[i] = plan(s.rand.IntN(int(plans)))
		s.soon(func() { s.call(i) })
	}
	s.run(10 * GiveUpAfter())

	for i, plan := range s.plans {
		for side, e := range []*end{s.active[i], s.passive[i]} {
			if e == nil {
				require.Equal(t, clientIsKilled, plan, "request %d never arrived", i)
				continue
			}
			require.Regexp(t, "^("+outcomes[plan][side]+")$", letters(e.events), "plan %d, side %d of connection %d",
				plan, side, i)
			e.Close()
		}
	}
	s.requireForgotten()
}

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.rand.Int64N(int64(d)))
}

// soon runs f after anything from no time to several resends.
func (s *simulation) soon(f func()) { s.clock.After(s.upTo(2*time.Second>>s.rand.IntN(12)), f) }

func (s *simulation) call(i int) {
	plan, r := s.plans[i], s.request(roce.QPN(0x100+i))
	r.PrivateData = []byte{byte(i)}
	if plan == resolveSIDR {
		r.Transport = roce.UD
	}
	e := s.dial(r)
	s.active[i] = e
	e.react = func(event Event) {
		switch {
		case event.Kind == Replied && plan != resolveSIDR:
			s.soon(func() {
				if e.Confirm() == nil && (plan == clientHangsUp || plan == bothHangUp) {
					s.soon(e.Disconnect)
				}
			})
		case event.Kind == Disconnected:
			s.soon(e.Disconnect)
		}
	}
	if plan == clientIsKilled {
		s.soon(e.Close)
	}
}

func (s *simulation) serve(e *end) {
	i := int(e.Request().PrivateData[0])
	plan := s.plans[i]
	// Only a withdrawn request, overtaken by its REJ, may look new twice.
	require.True(s.t, s.passive[i] == nil || plan == clientIsKilled, "request %d was delivered twice", i)
	s.passive[i] = e
	e.react = func(event Event) {
		switch event.Kind {
		case Established:
			mine, theirs := e.terms, s.active[i].terms
			require.Equal(s.t, [2]roce.PSN{mine.SendPSN, mine.RecvPSN}, [2]roce.PSN{theirs.RecvPSN, theirs.SendPSN})
			require.Equal(s.t, [2]roce.QPN{roce.QPN(0x100 + i), roce.QPN(0x200 + i)},
				[2]roce.QPN{mine.PeerQPN, theirs.PeerQPN})
			if plan == serverHangsUp || plan == bothHangUp {
				s.soon(e.Disconnect)
			}
		case Disconnected:
			s.soon(e.Disconnect)
		}
	}
	if plan == serverIsKilled {
		s.soon(e.Close)
	}
	s.soon(func() {
		if plan == serverRejects {
			require.NoError(s.t, e.Reject(cm.RejectConsumer, nil))
			e.Close()
		} else if err := e.Accept(cm.Params{QPN: roce.QPN(0x200 + i)}); err != nil {
			require.Contains(s.t, []any{clientIsKilled, serverIsKilled}, plan, "%v", err)
		}
	})
}
