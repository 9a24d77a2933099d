package cma_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/internal/kernel/cma"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

// TestSimulation connects real QPs over a link with every packet fault, and has
// them echo a message. RXED_SIM_SEEDS sets the number of runs.
func TestSimulation(t *testing.T) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("RXED_SIM_SEEDS"), "100"), 10, 64)
	require.NoError(t, err, "RXED_SIM_SEEDS")
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed) })
	}
}

func TestSimulationReplaysExactly(t *testing.T) {
	first := simulate(t, 1)
	require.True(t, bytes.Equal(first, simulate(t, 1)))
	require.False(t, bytes.Equal(first, simulate(t, 2)))
}

// plan is what becomes of one connection.
type plan int

const (
	echoes           plan = iota
	echoesWithoutRTU      // only the data tells the server
	isRejected
	clientDies // at any moment
	serverDies
	plans
)

// outcomes is what each plan may give the client and the server: a letter for each
// event, in which a message is M and a death is X.
var outcomes = [plans][2]string{
	echoes:           {"PMD", "(EM|ME)D"},
	echoesWithoutRTU: {"PMD", "(EM|ME)D"},
	isRejected:       {"J", ""},
	clientDies:       {"P?M?D?X", "J?|(EM?|ME)D"},
	serverDies:       {"P?J|PM?D", "(EM?|ME?)?D?X"},
}

var letters = map[cma.EventType]string{
	cma.ConnectResponse: "P", cma.Established: "E", cma.Rejected: "J", cma.Unreachable: "U", cma.Disconnected: "D",
}

type simulation struct {
	*world
	rand     *rand.Rand
	listener *end
	programs []*program
	plans    [12]plan
}

// A program is one end of a connection, which takes a step when it gets a turn.
type program struct {
	*end
	*simulation
	index, side int
	q           *rxe.QP
	cq          *rxe.CQ
	inbox       *rxe.MR
	history     string
	done        bool
}

// simulate returns the capture of a run.
func simulate(t *testing.T, seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	var capture bytes.Buffer
	config := rxe.Config{Seed: seed, Capture: &capture}
	for _, spec := range []string{
		"drop,rate=%f", "duplicate,rate=%f", "reorder,rate=%f", "corrupt,rate=%f", "delay,time=30ms,rate=%f",
	} {
		fault, err := rxe.ParseFault(fmt.Sprintf(spec, 0.001+0.06*random.Float64()))
		require.NoError(t, err)
		config.Faults = append(config.Faults, fault)
	}
	s := &simulation{world: newWorld(t, config), rand: random}
	s.listener = s.listen(cm.SpaceTCP, qp.RC, 1+random.IntN(len(s.plans)))
	for i := range s.plans {
		s.plans[i] = plan(random.IntN(int(plans)))
		p := s.start(s.route(cm.SpaceTCP, qp.RC), i, 0)
		require.NoError(t, p.Connect(p.params()))
	}

	for slices.ContainsFunc(s.programs, func(p *program) bool { return !p.done }) {
		require.Less(t, s.Timers.Now(), 5*time.Minute, "stuck: %v", s.programs)
		s.sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond >> random.IntN(10)))))
		if len(s.listener.events) > 0 {
			s.serve()
		}
		for _, p := range s.programs {
			if !p.done && random.IntN(2) == 0 {
				p.step()
			}
		}
	}
	for _, p := range s.programs {
		require.Regexp(t, "^("+outcomes[p.plan()][p.side]+")$", p.history, "%v", p)
	}
	s.listener.Handle = nil
	s.requireForgotten()
	require.NoError(t, s.fabric.Close())
	return capture.Bytes()
}

func (s *simulation) start(e *end, index, side int) *program {
	d := s.fabric.Device(side)
	p := &program{end: e, simulation: s, index: index, side: side}
	pd, err := d.AllocPD()
	require.NoError(s.t, err)
	p.cq, err = d.CreateCQ(4)
	require.NoError(s.t, err)
	p.inbox, err = pd.Register(make([]byte, 1), qp.LocalWrite)
	require.NoError(s.t, err)
	p.q, err = pd.CreateQP(rxe.QPConfig{SendCQ: p.cq, Caps: qp.Caps{SendWRs: 1, RecvWRs: 1, RecvSGEs: 1, Inline: 1}})
	require.NoError(s.t, err)
	require.True(s.t, p.move(qp.Init))
	require.NoError(s.t, p.q.PostRecv(qp.RecvWR{SGEs: []qp.SGE{p.inbox.SGE(0, 1)}}))
	s.programs = append(s.programs, p)
	return p
}

func (s *simulation) serve() {
	index := int(s.listener.events[0].Params.PrivateData[0])
	p := s.start(s.claim(s.listener), index, 1)
	if p.plan() == isRejected {
		require.NoError(s.t, p.Reject(cm.RejectConsumer, nil))
		p.finish()
	} else if !p.move(qp.RTR, qp.RTS) || p.Accept(p.params()) != nil {
		require.Equal(s.t, clientDies, p.plan())
		p.finish()
	}
}

func (p *program) plan() plan { return p.plans[p.index] }

func (p *program) String() string {
	return fmt.Sprintf("side %d of connection %d, with plan %d, has had %q", p.side, p.index, p.plan(), p.history)
}

func (p *program) params() cm.Params {
	return cm.Params{QPN: p.q.Number(), RetryCount: 7, RNRRetryCount: 7, PrivateData: []byte{byte(p.index)}}
}

// move reports false if the peer has given up.
func (p *program) move(states ...qp.State) bool {
	for _, state := range states {
		attr, mask, err := p.QPAttr(state)
		if err != nil {
			return false
		}
		require.NoError(p.t, p.q.Modify(attr, mask))
	}
	return true
}

func (p *program) send() {
	require.NoError(p.t, p.q.PostSend(qp.SendWR{Opcode: qp.Send, Inline: []byte{byte(p.index)}}))
}

func (p *program) step() {
	var done [1]cq.Completion
	n, _ := p.cq.Poll(done[:])
	switch {
	case n > 0 && done[0].Status == cq.Success:
		p.receive()
	case p.doomed() && p.rand.IntN(4) == 0:
		p.finish()
	case len(p.events) > 0:
		event := p.events[0]
		p.events = p.events[1:]
		p.hear(event)
	}
}

func (p *program) doomed() bool { return p.plan() == clientDies+plan(p.side) }

func (p *program) receive() {
	require.EqualValues(p.t, p.index, p.inbox.Bytes()[0])
	p.history += "M"
	if p.side == 1 {
		p.send()
		return
	}
	if p.plan() == echoesWithoutRTU {
		require.NoError(p.t, p.Establish())
	}
	require.NoError(p.t, p.Disconnect())
}

func (p *program) hear(event cma.Event) {
	require.Zero(p.t, min(event.Status, 0), "%v: %v", p, event.Failure)
	p.history += letters[event.Type]
	switch event.Type {
	case cma.ConnectResponse:
		if p.move(qp.RTR, qp.RTS) && (p.plan() == echoesWithoutRTU || p.Establish() == nil) {
			p.send()
		}
	case cma.Rejected, cma.Disconnected:
		p.finish()
	}
}

func (p *program) finish() {
	p.done = true
	if p.doomed() {
		p.history += "X"
	}
	p.Close()
	require.NoError(p.t, p.q.Close())
}
