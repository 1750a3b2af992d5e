package producerpool

import "time"

// leastPendingSample bounds the partitions that advanceCursor compares, so that its cost is constant.
const leastPendingSample = 16

// A readiness says how soon a partition could send a keyless message. Lower is better.
type readiness uint8

const (
	// ready can send what it is given at once.
	ready readiness = iota
	// gathering sends after the next reply, together with whatever else arrives until then.
	gathering
	// backlogged has a whole batch waiting already.
	backlogged
	failing
	full
)

func (t *topic) readinessOf(p *partition, now time.Time) readiness {
	switch {
	case p.pending >= t.settings.MaxPending:
		return full
	case t.failing(p, now):
		return failing
	case t.settings.Routing == RoutingSingle:
		return ready
	case p.hasFullBatch():
		return backlogged
	case p.state == connecting, p.state == idle && p.broker.window.hasRoom():
		return ready
	default:
		return gathering
	}
}

func (t *topic) failing(p *partition, now time.Time) bool {
	return !p.writable || p.stalled || p.broker.silent || now.Before(p.retryAt()) || t.isDown(p.broker)
}

// pick chooses a keyless message's partition, or nil if all are full. Messages go to the cursor's partition
// until its batch is sent, unless one of the next partitions, on another broker, could send sooner.
func (t *topic) pick(now time.Time) (*partition, readiness) {
	best, bestReadiness := 0, full
	for i := range t.rotation {
		at := (t.cursor + i) % len(t.rotation)
		if f := t.readinessOf(t.rotation[at], now); f < bestReadiness {
			best, bestReadiness = at, f
		}
		if bestReadiness == ready || bestReadiness < failing && i >= len(t.windows) {
			break
		}
	}
	if bestReadiness == full {
		return nil, full
	}
	t.cursor = best
	return t.rotation[best], bestReadiness
}

// advanceCursor moves the cursor on, if the batch that is being sent is from the cursor's partition.
func (t *topic) advanceCursor(from *partition) {
	n := len(t.rotation)
	if n == 0 || t.rotation[t.cursor] != from || t.settings.Routing == RoutingSingle {
		return
	}
	next := (t.cursor + 1) % n
	if t.settings.Routing == RoutingLeastPending {
		for i := range min(n, leastPendingSample) {
			if at := (t.cursor + 1 + i) % n; t.rotation[at].pending < t.rotation[next].pending {
				next = at
			}
		}
	}
	t.cursor = next
}

// moveKeyless moves queued keyless messages off partitions that are failing or no longer writable.
func (t *topic) moveKeyless(now time.Time) {
	for _, p := range t.partitions {
		for p.keyless.head != nil && t.failing(p, now) {
			to, f := t.pick(now)
			if to == nil {
				return
			}
			if f == failing && (p.writable || !to.writable) {
				break
			}
			p.move(p.keyless.head, to)
			t.dispatch(to, now)
		}
	}
}
