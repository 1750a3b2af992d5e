package spool

import (
	"cmp"
	"slices"
	"time"

	"mqgateway/producerpool"
)

// awaitBacklog keeps a keyed message from overtaking spooled ones.
func (s *Spool) awaitBacklog(request *producerpool.Request) *producerpool.Error {
	if s.delivering.Load() == 0 || !slices.ContainsFunc(request.Messages, func(m producerpool.Message) bool { return m.Keyed() }) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[request.Topic]
	if q == nil {
		return nil
	}
	deadline := s.deadline(request)
	waits := cmp.Or(request.WhenDown, s.config.Pool.Settings(request.Topic).WhenDown) != producerpool.WhenDownReject
	for end := q.end(); q.shown.next < end; {
		switch {
		case s.accepting.Err() != nil:
			return shuttingDown()
		case !waits || !time.Now().Before(deadline):
			return refusal(codeBehind, "the topic has %d spooled messages that must be stored first, to keep each key's order; "+
				"retry once they are, or send this one with ack=spooled too", q.shown.left(end))
		case q.advanced == nil:
			q.advanced = make(chan struct{})
		}
		advanced := q.advanced
		s.mu.Unlock()
		select {
		case <-advanced:
		case <-time.After(time.Until(deadline)):
		case <-s.accepting.Done():
		}
		s.mu.Lock()
	}
	return nil
}
