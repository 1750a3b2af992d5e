package spool

import (
	"context"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/wait"
	"mqgateway/producerpool"
)

const (
	// routeWait is how long a topic's first message waits to learn whether the topic exists.
	routeWait = 40 * time.Millisecond
	// roomPoll is how often a request that waits for room looks again.
	roomPoll = 20 * time.Millisecond
)

// A write is one request on its way to disk.
type write struct {
	messages []producerpool.Message
	accepted time.Time
	bytes    int64
	// memory is the request's. The append frees it, because that may outlast the request.
	memory producerpool.Reservation
	// err is set before done is closed.
	err  *producerpool.Error
	done chan struct{}
}

func (w *write) record(m *producerpool.Message) Record {
	return Record{ID: m.ID(), Accepted: w.accepted}
}

func (s *Spool) deadline(request *producerpool.Request) time.Time {
	if request.Deadline.IsZero() {
		return time.Now().Add(s.config.Pool.Settings(request.Topic).SendTimeout)
	}
	return request.Deadline
}

func (s *Spool) accept(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	deadline := s.deadline(request)
	w, err := s.newWrite(ctx, request, deadline)
	if err != nil {
		return nil, err
	}
	q, err := s.enqueue(request, w)
	for err != nil && err.Code == codeFull && s.waitsForRoom(request) && time.Until(deadline) > 2*roomPoll {
		_ = wait.For(s.accepting, roomPoll) // enqueue reports the shutdown.
		q, err = s.enqueue(request, w)
	}
	if err == nil {
		err = s.awaitWrite(q, w, deadline)
	}
	if err != nil && err.Code != producerpool.CodeOutcomeUnknown {
		return nil, err
	}

	results := make([]producerpool.Result, len(w.messages))
	for i := range results {
		if results[i] = (producerpool.Result{ID: w.messages[i].ID(), Err: err}); err == nil {
			results[i].Outcome = producerpool.Spooled
		}
	}
	if err != nil {
		s.config.OnUnknown(producerpool.Report{Topic: request.Topic, Results: results})
	}
	return results, nil
}

func (s *Spool) waitsForRoom(request *producerpool.Request) bool {
	return request.Wait || s.config.Pool.Settings(request.Topic).WhenFull == producerpool.WhenFullWait
}

func (s *Spool) newWrite(ctx context.Context, request *producerpool.Request, deadline time.Time) (*write, *producerpool.Error) {
	w := &write{messages: request.Messages, accepted: time.Now(), done: make(chan struct{})}
	if err := s.checkExists(ctx, request.Topic, deadline); err != nil {
		return nil, err
	}
	for i := range w.messages {
		m := &w.messages[i]
		if m.ID() == "" {
			if err := s.config.Pool.Prepare(request.Topic, m); err != nil {
				return nil, producerpool.RouteError(err)
			}
		}
		record := w.record(m)
		w.bytes += recordBytes(&record, m)
	}
	if w.bytes+2*cursorBytes > s.store.maxBytes {
		return nil, refusal(producerpool.CodeTooLarge, "the request needs %d bytes on disk, and the spool has %d in all; "+
			"send less at once, or raise --spool-max-bytes", w.bytes+2*cursorBytes, s.store.maxBytes)
	}
	return w, nil
}

// checkExists refuses a topic only if it is known not to exist. While the topic
// has a backlog, its delivery keeps asking, and no request waits.
func (s *Spool) checkExists(ctx context.Context, topic string, deadline time.Time) *producerpool.Error {
	if s.config.Routes.Current(topic) != nil {
		return nil
	}
	s.mu.Lock()
	q := s.queues[topic]
	var cause *producerpool.Error
	hasBacklog := q != nil && q.shown.next < q.end()
	if hasBacklog {
		cause = q.shown.failure
	}
	s.mu.Unlock()
	if !hasBacklog {
		ctx, cancel := context.WithTimeout(ctx, min(routeWait, time.Until(deadline)/2))
		defer cancel()
		_, err := s.config.Routes.Get(ctx, topic)
		cause = producerpool.RouteError(err)
	}
	if cause != nil && cause.Code == producerpool.CodeTopicNotFound {
		return cause
	}
	return nil
}

// enqueue gives the write its space, and its place in the topic's order.
func (s *Spool) enqueue(request *producerpool.Request, w *write) (*queue, *producerpool.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[request.Topic]
	var l *topicLog
	switch {
	case s.accepting.Err() != nil:
		return nil, shuttingDown()
	case q != nil:
		l = q.topicLog
	case len(s.queues) >= s.config.MaxTopics:
		return nil, refusal(producerpool.CodeTooManyTopics, "the spool holds %d topics; retry once it has drained, or raise --max-topics", len(s.queues))
	case len(url.QueryEscape(request.Topic)) > maxEscapedTopic:
		return nil, &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: "topic", Detail: "it is too long for the name of a " +
			"spool file, where a sign such as % or | takes three bytes; use a shorter name, or another ack"}
	default:
		l = s.store.newLog(strings.Clone(request.Topic)) // It may be a slice of a large request.
	}
	if !l.usage.takeShare(w.bytes) {
		return nil, s.store.full(l)
	}
	if q == nil {
		q = s.addQueue(l)
	}
	if request.Reservation != nil {
		w.memory, *request.Reservation = *request.Reservation, producerpool.Reservation{}
	}
	if q.waiting = append(q.waiting, w); !q.writing {
		q.writing = true
		s.startDelivery(q)
		s.workers.Go(func() { s.appendWaiting(q) })
	}
	return q, nil
}

func (s *Spool) awaitWrite(q *queue, w *write, deadline time.Time) *producerpool.Error {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-w.done:
		return w.err
	case <-timer.C:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(q.waiting, w)
	if at < 0 {
		return refusal(producerpool.CodeOutcomeUnknown, "the spool's disk had not confirmed the write by the deadline; "+
			"the message may still be delivered, so sending it again may duplicate it")
	}
	q.waiting = slices.Delete(q.waiting, at, at+1)
	q.usage.add(-w.bytes)
	w.memory.Release()
	return refusal(codeUnavailable, "the spool's disk was still busy with earlier writes at the deadline; retry, allow a longer timeout, or check the disk")
}

// appendWaiting writes all waiting requests with one sync, until none is left.
func (s *Spool) appendWaiting(q *queue) {
	for more := true; more; {
		runtime.Gosched() // Callers that are ready to run join the group.
		s.writeSlots <- struct{}{}
		s.mu.Lock()
		group := q.waiting
		q.waiting = nil
		s.mu.Unlock()
		err := q.appendGroup(group)
		<-s.writeSlots

		s.mu.Lock()
		if err != nil {
			s.troubleAt = time.Now()
		} else if len(group) > 0 && q.shown.oldest.IsZero() {
			q.shown.oldest, q.shown.movedAt = group[0].accepted, time.Now()
		}
		q.writing = len(q.waiting) > 0
		more = q.writing
		s.mu.Unlock()
		for _, w := range group {
			w.memory.Release()
			w.err = err
			close(w.done)
		}
		select {
		case q.appended <- struct{}{}:
		default:
		}
	}
}

func (q *queue) appendGroup(group []*write) *producerpool.Error {
	var size int64
	for _, w := range group {
		size += w.bytes
	}
	if size == 0 { // All were withdrawn.
		return nil
	}
	err := q.append(size, func(out *recordWriter) {
		for _, w := range group {
			for i := range w.messages {
				record := w.record(&w.messages[i])
				out.write(&record, &w.messages[i])
			}
		}
	})
	if err != nil {
		return writeFailed(err)
	}
	return nil
}
