// Package pulsarconformance holds what the gateway assumes about a Pulsar broker. It runs on real brokers, and on the fake one.
package pulsarconformance

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/internal/wait"
)

const (
	prefix  = "persistent://public/default/"
	timeout = time.Minute
)

// A Target is one broker that creates no topics by itself. A policy may take a moment to apply.
type Target struct {
	Address string
	// CreateTopic makes one without partitions for 0.
	CreateTopic         func(t *testing.T, partitions int) string
	Deduplicate, Unload func(t *testing.T, topic string)
	// Trim returns once the topic's entries have been deleted.
	Trim  func(t *testing.T, topic string)
	Limit func(t *testing.T, topic string, maxBytes int)
}

// Run checks every assumption.
func Run(t *testing.T, target Target) {
	for name, test := range map[string]func(*session){
		"topics": topics, "sends": sends, "names": names, "deduplication": deduplication, "size limit": sizeLimit,
		"closing": closing, "unloading": unloading, "reading": reading, "seeking": seeking, "trimming": trimming,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			s := &session{T: t, Target: target, ctx: ctx, topic: target.CreateTopic(t, 0)}
			socket, err := new(net.Dialer).DialContext(ctx, "tcp", target.Address)
			s.check(err)
			s.conn, err = wire.Open(ctx, socket, wire.Greeting{})
			s.check(err)
			defer s.conn.Close()
			s.ask(wire.Lookup, s.about(s.topic))
			test(s)
		})
	}
}

type session struct {
	*testing.T
	Target
	ctx   context.Context
	conn  *wire.Conn
	topic string
}

func (s *session) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func expect[T comparable](s *session, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func (s *session) about(topic string) wire.Fields {
	return wire.Fields{}.WithText(wire.Topic, prefix+topic)
}

func (s *session) ask(t wire.Type, fields wire.Fields) *wire.Frame {
	s.Helper()
	reply, err := s.conn.Ask(s.ctx, t, fields)
	s.check(err)
	return reply
}

func (s *session) refused(t wire.Type, fields wire.Fields, want wire.Code) {
	s.Helper()
	_, err := s.conn.Ask(s.ctx, t, fields)
	if refusal, _ := errors.AsType[*wire.Refusal](err); refusal == nil || refusal.Code != want {
		s.Errorf("command %d gave %v, want error %d", t, err, want)
	}
}

func (s *session) await(done func() bool) {
	s.Helper()
	for !done() {
		s.check(wait.For(s.ctx, 100*time.Millisecond))
	}
}

// A stream is a producer or a consumer.
type stream struct {
	*session
	id     int64
	frames chan *wire.Frame
	// opened is the reply to its opening.
	opened *wire.Frame
}

func (s *session) stream() *stream {
	st := &stream{session: s, frames: make(chan *wire.Frame, 1000)}
	st.id, _ = s.conn.Listen(func(frame *wire.Frame) { st.frames <- frame.Clone() })
	return st
}

func (st *stream) identity() wire.Fields { return wire.Fields{}.WithInt(wire.Stream, st.id) }

func (st *stream) next(want wire.Type) *wire.Frame {
	st.Helper()
	select {
	case frame := <-st.frames:
		if frame.Type != want {
			st.Fatalf("got command %d (%v), want %d", frame.Type, frame.Refusal(), want)
		}
		return frame
	case <-st.ctx.Done():
		st.Fatalf("command %d did not come", want)
		return nil
	}
}

func (st *stream) opening(topic string) wire.Fields {
	return st.about(topic).WithInt(wire.ProducerID, st.id).WithText(wire.ProducerName, "p")
}

func (s *session) producer() *stream {
	st := s.stream()
	s.await(func() bool { // A topic that is being unloaded refuses for a moment.
		reply, err := s.conn.Ask(s.ctx, wire.Producer, st.opening(s.topic))
		st.opened = reply
		return err == nil
	})
	return st
}

func (st *stream) frame(sequence int64, publishedAt time.Time, payload string) []byte {
	metadata := wire.Fields{}.WithText(wire.EntryProducer, "p").WithInt(wire.EntrySequence, sequence).WithInt(wire.EntryPublishTime, publishedAt.UnixMilli())
	return wire.AppendWithEntry(nil, wire.Send, st.identity().WithInt(wire.SendSequence, sequence), metadata, func(dst []byte) []byte { return append(dst, payload...) })
}

func (st *stream) write(frame []byte) {
	st.check(st.conn.Write(st.ctx, func(frames []byte, _ int64) []byte { return append(frames, frame...) }))
}

func (st *stream) store(sequence int64) wire.Position { return st.storeAt(sequence, time.Now()) }

func (st *stream) storeAt(sequence int64, publishedAt time.Time) wire.Position {
	st.Helper()
	st.write(st.frame(sequence, publishedAt, "x"))
	receipt := st.next(wire.SendReceipt)
	expect(st.session, "the receipt's sequence id", receipt.Int(wire.SendSequence), sequence)
	return wire.PositionOf(receipt.Bytes(wire.ReceiptPosition))
}

func (st *stream) close() { st.ask(wire.CloseProducer, st.identity()) }

func (st *stream) mark() int64 { return st.opened.IntOr(wire.ProducerLastSequence, -1) }

var nowhere = wire.Position{Ledger: -1, Entry: -1}

func topics(s *session) {
	quietly := func(topic string) wire.Fields { return s.about(topic).WithBool(wire.MetadataCreates, false) }
	expect(s, "the flag for asking without creating", s.conn.Discreet, true)
	expect(s, "the size limit", s.conn.MaxBytes, wire.StockMaxBytes)
	expect(s, "a plain topic's count", s.ask(wire.Metadata, quietly(s.topic)).Int(wire.MetadataPartitions), 0)
	expect(s, "the count", s.ask(wire.Metadata, quietly(s.CreateTopic(s.T, 3))).Int(wire.MetadataPartitions), 3)
	s.refused(wire.Metadata, quietly("absent"), wire.CodeTopicNotFound)
	s.refused(wire.Metadata, s.about("absent"), wire.CodeTopicNotFound)
	owner := s.ask(wire.Lookup, s.about("absent"))
	expect(s, "an absent topic's owner", owner.Text(wire.OwnerURL), "pulsar://"+s.Address)
	expect(s, "the kind of answer", owner.Int(wire.OwnerKind), wire.OwnerFound)
	s.refused(wire.Producer, s.stream().opening("absent"), wire.CodeTopicNotFound)
	s.refused(wire.Lookup, s.about(s.topic).WithText(wire.LookupListener, "absent"), wire.CodeNotReady)
}

func sends(s *session) {
	p := s.producer()
	first := p.store(7)
	expect(s, "a repeat's position without deduplication", p.store(7), wire.Position{Ledger: first.Ledger, Entry: first.Entry + 1})
	damaged := p.frame(8, time.Now(), "x")
	damaged[len(damaged)-1]++
	p.write(damaged)
	expect(s, "the code for a damaged entry", p.next(wire.SendError).Refusal().Code, wire.CodeChecksum)
	p.close()
	expect(s, "the mark without deduplication", s.producer().mark(), -1)

	s.stream().write(s.stream().frame(1, time.Now(), "from an unknown producer"))
	s.await(func() bool { return s.conn.Err() != nil })
}

func names(s *session) {
	p := s.producer()
	s.refused(wire.Producer, s.stream().opening(s.topic), wire.CodeProducerBusy)
	p.close()
	s.ask(wire.Producer, s.stream().opening(s.topic))
}

func deduplication(s *session) {
	s.Deduplicate(s.T, s.topic)
	sequence := int64(1) << 49
	s.await(func() bool {
		p := s.producer()
		defer p.close()
		sequence++
		return p.store(sequence) != nowhere && p.mark() >= 0
	})
	p := s.producer()
	expect(s, "the mark", p.mark(), sequence)
	expect(s, "a repeat's position", p.store(sequence), nowhere)
	expect(s, "whether ids may have gaps", p.store(sequence+10) != nowhere, true)
	expect(s, "the position of a new entry below the mark", p.store(sequence+5), nowhere)
	s.Unload(s.T, s.topic)
	p.next(wire.CloseProducer)
	p = s.producer()
	expect(s, "the mark after an unload", p.mark(), sequence+10)
	expect(s, "a repeat's position then", p.store(sequence+10), nowhere)
}

func sizeLimit(s *session) {
	s.Limit(s.T, s.topic, 1000)
	p, sequence := s.producer(), int64(0)
	var answer *wire.Frame
	s.await(func() bool {
		sequence++
		p.write(p.frame(sequence, time.Now(), strings.Repeat("x", 1001)))
		answer = <-p.frames
		return answer.Type == wire.SendError
	})
	expect(s, "the code", answer.Refusal().Code, wire.CodeNotAllowed)
	expect(s, "whether the text names the size", strings.Contains(answer.Refusal().Text, "size"), true)
	expect(s, "the error's sequence id", answer.Int(wire.SendSequence), sequence)
	p.store(sequence + 1)
}

func closing(s *session) {
	const count = 200
	p := s.producer()
	for sequence := range int64(count) {
		p.write(p.frame(sequence, time.Now(), "x"))
	}
	p.close()
	expect(s, "the receipts before the closing was confirmed", len(p.frames), count)
}

func unloading(s *session) {
	p := s.producer()
	before := p.store(1)
	s.Unload(s.T, s.topic)
	p.next(wire.CloseProducer)
	p.write(p.frame(2, time.Now(), "ignored"))
	p.close()
	after := s.producer().store(3)
	expect(s, "whether there is a newer ledger, with nothing before", after.Ledger > before.Ledger && after.Entry == 0, true)
	expect(s, "the answers to the closed producer", len(p.frames), 0)
}

func (s *session) consumer(name string, more wire.Fields) *stream {
	st := s.stream()
	s.ask(wire.Subscribe, append(s.about(s.topic), more...).WithText(wire.SubscribeName, name).WithInt(wire.SubscribeKind, 0).
		WithInt(wire.SubscribeID, st.id).WithBool(wire.SubscribeDurable, false).WithBool(wire.SubscribeCreates, false))
	return st
}

func (st *stream) bounds() (before, last wire.Position) {
	reply := st.ask(wire.LastID, st.identity())
	return wire.PositionOf(reply.Bytes(wire.LastIDCursor)), wire.PositionOf(reply.Bytes(wire.LastIDPosition))
}

func (st *stream) take() wire.Position {
	st.conn.Tell(wire.Flow, st.identity().WithInt(wire.FlowPermits, 1))
	return wire.PositionOf(st.next(wire.Message).Bytes(wire.MessagePosition))
}

func reading(s *session) {
	fromOldest := wire.Fields{}.WithBool(wire.SubscribeFromOldest, true)
	_, last := s.consumer("a", fromOldest).bounds()
	emptyNewest, _ := s.consumer("b", nil).bounds()
	expect(s, "an empty topic's last entry", last.Entry, -1)
	p := s.producer()
	first, second, third := p.store(1), p.store(2), p.store(3)
	expect(s, "an empty topic's newest place", emptyNewest, wire.Position{Ledger: first.Ledger, Entry: -1})

	before, last := s.consumer("c", nil).bounds()
	expect(s, "the newest place, and the last entry", [2]wire.Position{before, last}, [2]wire.Position{third, third})
	expect(s, "the oldest entry", s.consumer("d", fromOldest).take(), first)
	inMiddle := s.consumer("e", wire.Fields{}.WithBytes(wire.SubscribeStart, second.Fields()))
	before, _ = inMiddle.bounds()
	expect(s, "the place before a start, and the first entry", [2]wire.Position{before, inMiddle.take()}, [2]wire.Position{first, second})

	s.Unload(s.T, s.topic)
	inMiddle.next(wire.CloseConsumer)
	fourth := s.producer().store(4)
	third.Entry++
	expect(s, "the entry after a ledger's end", s.consumer("f", wire.Fields{}.WithBytes(wire.SubscribeStart, third.Fields())).take(), fourth)
}

func seeking(s *session) {
	p, now := s.producer(), time.Now()
	p.storeAt(1, now.Add(-3*time.Hour))
	wanted, last := p.storeAt(2, now.Add(-time.Hour)), p.storeAt(3, now)
	seek := func(name string, to time.Time) *stream {
		fromOldest := wire.Fields{}.WithBool(wire.SubscribeFromOldest, true)
		c := s.consumer(name, fromOldest)
		s.ask(wire.Seek, c.identity().WithInt(wire.SeekTime, to.UnixMilli()))
		c.next(wire.CloseConsumer)
		return s.consumer(name, fromOldest)
	}
	expect(s, "the entry after a seek", seek("a", now.Add(-2*time.Hour)).take(), wanted)
	before, _ := seek("b", now.Add(time.Hour)).bounds()
	expect(s, "the place after a seek beyond the end", before, last)
}

func trimming(s *session) {
	stored := s.producer().store(1)
	s.Trim(s.T, s.topic)
	end, last := s.consumer("a", nil).bounds()
	expect(s, "the newest place, and the last entry", [2]wire.Position{end, last}, [2]wire.Position{stored, nowhere})
}
