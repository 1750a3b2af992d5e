package redisconn

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
)

// A Problem says why the gateway's scripts cannot write.
type Problem struct {
	cause
	Err error
}

func (p *Problem) String() string { return Explain(p.Err) }

// health is what is known of Redis. Any command can report a problem, and only the monitor clears it.
type health struct {
	logger *slog.Logger
	// outages lets connections from before an outage be dropped. reports counts the refusals between two probes.
	outages, reports atomic.Uint64
	current          atomic.Pointer[state]

	mu sync.Mutex // orders the changes of current
}

type state struct {
	up      bool
	problem *Problem
	// usable ends when Redis is to be skipped. Commands wait for a connection under it.
	usable context.Context
	skip   context.CancelFunc
}

func newHealth(logger *slog.Logger) *health {
	h := &health{logger: logger}
	h.current.Store(new(state{}.resumed()))
	return h
}

func (s state) resumed() state {
	if s.usable == nil || s.usable.Err() != nil {
		s.usable, s.skip = context.WithCancel(unguarded(context.Background()))
	}
	return s
}

// probed records a probe's result. If another command was refused meanwhile, one good probe is not
// enough: a Redis at its maxmemory takes some writes and refuses others.
func (h *health) probed(err error, refusedMeanwhile bool) {
	if err != nil {
		h.setProblem(&Problem{causeOf(err), err}, true)
		return
	}
	h.mu.Lock()
	before := *h.current.Load()
	next := before.resumed()
	if !refusedMeanwhile || before.problem == nil || !before.problem.partial {
		next.up, next.problem = true, nil
	}
	h.current.Store(&next)
	h.mu.Unlock()
	if next.up && !before.up {
		h.logger.Info("Redis answers")
	}
}

// report records the failure of any other command.
func (h *health) report(why cause, err error) {
	if why.partial {
		h.reports.Add(1)
	}
	h.setProblem(&Problem{why, err}, false)
}

func (h *health) setProblem(problem *Problem, fromProbe bool) {
	h.mu.Lock()
	next := *h.current.Load()
	before := next.problem
	switch {
	case !problem.partial:
		h.outages.Add(1)
		next.skip()
	case fromProbe:
		next = next.resumed()
	case before != nil: // Commands that are refused for two reasons must not flood the log.
		problem = before
	}
	next.up, next.problem = false, problem
	h.current.Store(&next)
	h.mu.Unlock()

	// Log a problem once, but log again if a silence is followed by a more specific error.
	if before != nil && before.advice == problem.advice && (!errors.Is(before.Err, errSilent) || errors.Is(problem.Err, errSilent)) {
		return
	}
	message := "Redis is unusable; carrying on without it and retrying every second"
	if problem.partial {
		message = "Redis refuses the gateway's commands; carrying on with those that work and retrying every second"
	}
	h.logger.Warn(message, "error", problem.Err, "fix", problem.advice)
}
