package idempotency

import (
	"slices"
	"time"

	"mqgateway/internal/redisconn"
)

const (
	// Redis answers nobody until it has run a part of every client's commands, so large batches from
	// a whole fleet look like an outage. A request with more than maxWhole commands therefore sends minPart
	// first. It doubles the part after a round trip within quickTrip, and goes back to minPart after a slower one.
	maxWhole, minPart = 128, 16
	quickTrip         = 50 * time.Millisecond
	// Large requests take turns, so that under overload the first ones meet their deadlines.
	largeAtOnce = 2
	// minRedisTime is the time that a request gets for Redis even after its deadline.
	minRedisTime = 250 * time.Millisecond
)

// A redisBatcher keeps large requests from holding up small ones.
type redisBatcher struct{ *redisconn.Batcher[*command] }

func newRedisBatcher(send func([]*command)) redisBatcher {
	return redisBatcher{redisconn.NewBatcher(func(commands []*command) {
		// If Redis is slow, commands that are past their deadline must not delay the later batches.
		now := time.Now()
		due := slices.DeleteFunc(commands, func(cmd *command) bool {
			cmd.sent = !now.After(cmd.deadline)
			return !cmd.sent
		})
		if len(due) > 0 {
			send(due)
		}
	})}
}

// run sends one request's commands, except those whose turn has not come by the deadline. Many commands
// go in parts, so that small requests can pass them. turns is a semaphore of largeAtOnce.
func (b redisBatcher) run(commands []*command, deadline time.Time, turns chan struct{}) {
	if soonest := time.Now().Add(minRedisTime); deadline.Before(soonest) {
		deadline = soonest
	}
	for _, cmd := range commands {
		cmd.bulk, cmd.deadline, cmd.sent = len(commands) > maxWhole, deadline, false
	}
	size := minPart
	if len(commands) <= maxWhole {
		size = maxWhole
	} else if len(commands) > redisconn.MaxBatchSize {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-time.After(time.Until(deadline)):
			return
		}
	}
	for len(commands) > 0 && time.Now().Before(deadline) {
		began, n := time.Now(), min(size, len(commands))
		b.Do(commands[:n]...)
		commands, size = commands[n:], min(2*size, redisconn.MaxBatchSize)
		if time.Since(began) > quickTrip {
			size = minPart
		}
	}
}
