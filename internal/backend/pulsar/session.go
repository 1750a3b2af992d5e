package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	// After receiptTime the producer is closed. A broker confirms that only after its last receipt,
	// so a slow one loses nothing, and a lost receipt is noticed.
	receiptTime = 2 * time.Second
	// lateReceiptTime is how long receipts may follow a broker's own closing of the producer.
	lateReceiptTime = 200 * time.Millisecond
)

// A session is a producer that is open at one broker. After any doubt it ends, and sends nothing more.
type session struct {
	conn   *wire.Conn
	id     int64
	stop   func()
	broker routecache.Broker
	token  string
	// remembered is set if the broker knew a sequence id of ours, which proves that it deduplicates.
	remembered bool
	// largest is the size of the largest entry that the broker has stored.
	largest int
	timer   *time.Timer

	ended atomic.Bool
	// changed gets a value when the last answer has come, or the session has ended.
	changed chan struct{}

	mu sync.Mutex
	// awaited are the entries on the wire, by sequence id. open counts those without an answer.
	awaited        []*entry
	open           int
	closedByBroker bool
}

// errGone means that the topic does not have the partition any more.
var errGone = errors.New("the topic has been deleted, or has other partitions now")

// openSession first asks whether the partition exists, because a broker may create any topic that a producer names.
func (c *Client) openSession(ctx context.Context, conn *wire.Conn, broker routecache.Broker) (*session, error) {
	ctx, cancel := backend.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topic, index := splitPartition(broker.Name)
	switch count, err := c.partitions(ctx, conn, topic, false); {
	case hasCode(err, wire.CodeTopicNotFound) && broker.Template:
	case err != nil:
		return nil, err
	case index >= count || index < 0 && count > 0:
		return nil, errGone
	}
	s := &session{conn: conn, broker: broker, token: c.presentToken(), changed: make(chan struct{}, 1)}
	s.id, s.stop = conn.Listen(s.handle)
	reply, err := conn.Ask(ctx, wire.Producer,
		wire.Fields{}.WithText(wire.Topic, c.prefix+broker.Name).WithInt(wire.ProducerID, s.id).WithText(wire.ProducerName, c.name))
	if err != nil {
		s.abandon() // The broker may still open it.
		return nil, err
	}
	s.remembered = reply.IntOr(wire.ProducerLastSequence, -1) >= firstSequence
	s.timer = time.NewTimer(receiptTime)
	s.timer.Stop()
	return s, nil
}

func (s *session) usable() bool { return s != nil && !s.ended.Load() && s.conn.Err() == nil }

func (s *session) identity() wire.Fields { return wire.Fields{}.WithInt(wire.Stream, s.id) }

// abandon does not wait for the broker.
func (s *session) abandon() {
	s.ended.Store(true)
	s.conn.Tell(wire.CloseProducer, s.identity())
	s.stop()
}

// close returns when the broker has finished with the producer, so that its name is free.
func (s *session) close(ctx context.Context, limit time.Duration) {
	s.ended.Store(true)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// If it fails, entries stay unanswered, and the next producer reports a name that is still in use.
	_, _ = s.conn.Ask(ctx, wire.CloseProducer, s.identity())
}

// handle matches answers by sequence id, because errors overtake receipts.
func (s *session) handle(frame *wire.Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if frame.Type == wire.CloseProducer {
		s.closedByBroker = true
		s.ended.Store(true)
	} else if at, ok := slices.BinarySearchFunc(s.awaited, frame.Int(wire.SendSequence), func(e *entry, sequence int64) int {
		return cmp.Compare(e.sequence, sequence)
	}); ok && s.awaited[at].state == unanswered {
		e := s.awaited[at]
		e.answer = answerOf(frame)
		if s.open--; e.state == refused && e.refusal.Code != wire.CodeNotAllowed {
			s.ended.Store(true)
		}
	}
	if s.open == 0 || s.ended.Load() {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

func answerOf(frame *wire.Frame) answer {
	position := wire.PositionOf(frame.Bytes(wire.ReceiptPosition))
	switch {
	case frame.Type == wire.SendError:
		return answer{state: refused, refusal: frame.Refusal()}
	case frame.Type != wire.SendReceipt || frame.Bytes(wire.ReceiptPosition) == nil:
		return answer{state: refused, refusal: &wire.Refusal{Text: fmt.Sprintf("command %d without a position", frame.Type)}}
	case position.Ledger < 0:
		return answer{state: dropped}
	default:
		return answer{state: stored, position: position}
	}
}

// exchange sends the entries at once, and waits for their answers. If one has none, the session has ended.
func (s *session) exchange(ctx context.Context, a *attempt, entries []*entry) {
	err := s.conn.Write(ctx, func(frames []byte, base int64) []byte {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ended.Load() { // A send for a producer that the broker has forgotten closes the whole connection.
			return frames
		}
		for _, e := range entries {
			frames = a.appendFrame(frames, s.id, e)
			e.state, e.end, e.owner = unanswered, base+int64(len(frames)), s.broker.Address
		}
		s.awaited, s.open = entries, len(entries)
		return frames
	})
	if err != nil {
		s.ended.Store(true)
		return
	}
	s.await(ctx)

	written := int64(-1)
	if s.conn.Err() != nil {
		<-s.conn.Done()
		written = s.conn.Written()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.awaited {
		if e.state == unanswered && written >= 0 && e.end > written {
			e.state = unsent
		} else if e.state == stored {
			s.largest = max(s.largest, e.size)
		}
	}
	s.awaited, s.open = nil, 0
}

func (s *session) await(ctx context.Context) {
	s.timer.Reset(receiptTime)
	defer s.timer.Stop()
	for {
		s.mu.Lock()
		open, closedByBroker := s.open, s.closedByBroker
		s.mu.Unlock()
		switch {
		case open == 0:
			return
		case closedByBroker:
			_ = wait.For(ctx, lateReceiptTime)
			return
		case s.ended.Load():
			s.close(ctx, wire.Silence)
			return
		}
		select {
		case <-s.changed:
		case <-s.timer.C:
			s.ended.Store(true)
		case <-s.conn.Done():
			s.ended.Store(true)
		case <-ctx.Done():
			s.ended.Store(true)
		}
	}
}
