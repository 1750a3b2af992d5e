package transaction_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mqgateway/api"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/internal/transaction"
	"mqgateway/producerpool"
)

const topic = "orders"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is one broker, which checks every 30 s, and an application.
type rig struct {
	*simtest.World
	broker *testcluster.Broker
	t      *testing.T

	mu        sync.Mutex
	answer    func(transaction.Question) transaction.Decision
	questions []transaction.Question
}

func run(t *testing.T, test func(*testing.T, *rig)) { runOn(t, testcluster.Config{Brokers: 1}, test) }

func runOn(t *testing.T, config testcluster.Config, test func(*testing.T, *rig)) {
	t.Helper()
	config.NoAutoCreate = true
	simtest.Run(t, config, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(topic, 2)
		r := &rig{World: w, broker: w.Brokers()[0], t: t}
		r.answers(transaction.Unknown)
		test(t, r)
	})
}

// answers makes the application give these in turn, and then keep to the last.
func (r *rig) answers(decisions ...transaction.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	given := len(r.questions)
	r.answer = func(transaction.Question) transaction.Decision {
		return decisions[min(len(r.asked())-given, len(decisions))-1]
	}
}

func (r *rig) asked() []transaction.Question {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.questions)
}

func (r *rig) ask(_ context.Context, q transaction.Question) (transaction.Decision, error) {
	r.mu.Lock()
	r.questions = append(r.questions, q)
	answer := r.answer
	r.mu.Unlock()
	return answer(q), nil
}

// pass moves Redis's expiry times too.
func (r *rig) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		r.Pass(min(d, time.Second))
		r.Redis.FastForward(min(d, time.Second))
	}
}

func (r *rig) wantBodies(want string) {
	r.t.Helper()
	var bodies []string
	for _, m := range r.Messages(topic) {
		bodies = append(bodies, string(m.Body))
	}
	if got := strings.Join(bodies, " "); got != want {
		r.t.Errorf("consumers get %q, want %q", got, want)
	}
}

func (r *rig) onEnd(action testcluster.Action) {
	r.broker.Intercept(wire.RequestEndTransaction, testcluster.Times(1, action))
}

func (r *rig) refuseLookups() {
	r.broker.Intercept(wire.RequestQueryMessage, testcluster.Always(testcluster.Reply(wire.ReplyNoPermission, "User:app has no permission to access")))
}

type sidecar struct {
	*simtest.Sidecar
	t *testing.T
}

func (r *rig) sidecar() sidecar { return r.sidecarWith(simtest.Options{}) }

func (r *rig) sidecarWith(o simtest.Options) sidecar {
	change := o.Transactions
	o.Transactions = func(c *transaction.Config) {
		if c.Ask = r.ask; change != nil {
			change(c)
		}
	}
	return sidecar{r.Sidecar(o), r.t}
}

// The steps return a state, or else a code and an outcome, as in "transaction_decided not_stored".

func (s sidecar) prepare(id string) string { return s.preparePayload(id, id) }

func (s sidecar) preparePayload(id, payload string) string {
	result := s.Send(topic, producerpool.Message{Transaction: id, Payload: []byte(payload)})
	if result.Err != nil {
		return string(result.Err.Code) + " " + result.Outcome.String()
	}
	return result.Outcome.String()
}

func (s sidecar) commit(id string) string {
	return describe(s.Transactions.Commit(s.t.Context(), topic, id))
}
func (s sidecar) rollback(id string) string {
	return describe(s.Transactions.Rollback(s.t.Context(), topic, id))
}
func (s sidecar) state(id string) string {
	return describe(s.Transactions.State(s.t.Context(), topic, id))
}

func describe(result api.Result, err error) string {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return string(problem.Code) + " " + string(problem.Outcome)
	}
	return string(result.State)
}

// want takes pairs of what a step returned, and what it should have.
func want(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] != pairs[i+1] {
			t.Errorf("step %d gave %q, want %q", i/2+1, pairs[i], pairs[i+1])
		}
	}
}

const (
	unknown  = "outcome_unknown unknown"
	notFound = "transaction_not_found unknown"
)
