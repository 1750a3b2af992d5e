package pulsar

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/routecache"
)

// maxPayloadBytes bounds one decompressed entry.
const maxPayloadBytes = 64 << 20

// oldest and newest are where a subscription can start, beside the position of an entry.
var oldest, newest = wire.Position{Ledger: -1, Entry: -1}, wire.Position{Ledger: 1<<63 - 1, Entry: 1<<63 - 1}

// A subscription reads one partition. The broker keeps nothing of it, and it creates no topic.
type subscription struct {
	client *Client
	broker routecache.Broker
	conn   *wire.Conn
	name   string
	id     int64
	// frames has no room, so that a broker's entries take no memory before they are wanted.
	frames chan *wire.Frame
	// stop lets the connection go on without this subscription, and dismissed is closed when the broker has closed it.
	stop      func()
	dismissed chan struct{}
}

// subscribe starts at that position, which is included.
func (c *Client) subscribe(ctx context.Context, broker routecache.Broker, start wire.Position) (*subscription, error) {
	conn, err := c.connectTo(ctx, broker, reading)
	if err != nil {
		return nil, err
	}
	s := &subscription{client: c, broker: broker, conn: conn, name: "mqgateway-" + rand.Text()}
	return s, s.open(ctx, start)
}

func (s *subscription) open(ctx context.Context, start wire.Position) error {
	frames, stopped, dismissed := make(chan *wire.Frame), make(chan struct{}), make(chan struct{})
	dismiss := sync.OnceFunc(func() { close(dismissed) })
	id, forget := s.conn.Listen(func(frame *wire.Frame) {
		if frame.Type != wire.Message {
			dismiss()
			return
		}
		select {
		case frames <- frame.Clone():
		case <-stopped:
		}
	})
	s.id, s.frames, s.dismissed = id, frames, dismissed
	s.stop = sync.OnceFunc(func() {
		forget()
		close(stopped)
	})
	fields := wire.Fields{}.WithText(wire.Topic, s.client.prefix+s.broker.Name).WithText(wire.SubscribeName, s.name).WithInt(wire.SubscribeKind, 0).
		WithInt(wire.SubscribeID, id).WithBool(wire.SubscribeDurable, false).WithBool(wire.SubscribeCreates, false).
		WithBool(wire.SubscribeFromOldest, start == oldest)
	if start != oldest && start != newest {
		fields = fields.WithBytes(wire.SubscribeStart, start.Fields())
	}
	if _, err := s.conn.Ask(ctx, wire.Subscribe, fields); err != nil {
		s.close()
		return s.failed(err)
	}
	return nil
}

func (s *subscription) identity() wire.Fields { return wire.Fields{}.WithInt(wire.Stream, s.id) }

func (s *subscription) close() {
	s.stop()
	s.conn.Tell(wire.CloseConsumer, s.identity())
}

func (s *subscription) failed(err error) error {
	if isDenial(err) {
		return fmt.Errorf("%w: for %s, %s %w. %s", backend.ErrNoLookup, s.broker.Name, s.client.describe(s.broker), err, deniedAdvice)
	}
	return fmt.Errorf("reading %s at %s: %w", s.broker.Name, s.client.describe(s.broker), err)
}

// bounds returns the position before the next entry to read, and that of the partition's last. Call it before read.
func (s *subscription) bounds(ctx context.Context) (before, last wire.Position, err error) {
	reply, err := s.conn.Ask(ctx, wire.LastID, s.identity())
	if err != nil {
		return before, last, s.failed(err)
	}
	return wire.PositionOf(reply.Bytes(wire.LastIDCursor)), wire.PositionOf(reply.Bytes(wire.LastIDPosition)), nil
}

// end returns the position of the partition's last entry, even if that has been deleted.
func (c *Client) end(ctx context.Context, broker routecache.Broker) (wire.Position, error) {
	s, err := c.subscribe(ctx, broker, newest)
	if err != nil {
		return oldest, err
	}
	defer s.close()
	end, _, err := s.bounds(ctx)
	return end, err
}

// seek moves to the first entry that was published at that time or later. Call it before read.
func (s *subscription) seek(ctx context.Context, to time.Time) error {
	if _, err := s.conn.Ask(ctx, wire.Seek, s.identity().WithInt(wire.SeekTime, to.UnixMilli())); err != nil {
		return s.failed(err)
	}
	s.stop() // The broker has closed the consumer, and keeps its place under the name.
	return s.open(ctx, oldest)
}

// read visits the entries up to last, for as long as visit returns true. It asks for ahead messages at a time.
// The connection waits for visit, so that must do no I/O. Afterwards the subscription can only be closed.
func (s *subscription) read(ctx context.Context, last wire.Position, ahead int64, visit func(*readEntry) bool) error {
	defer s.stop()
	for permits := int64(0); ; {
		if permits <= ahead/2 {
			s.conn.Tell(wire.Flow, s.identity().WithInt(wire.FlowPermits, ahead-permits))
			permits = ahead
		}
		select {
		case frame := <-s.frames:
			e := &readEntry{broker: s.broker, position: wire.PositionOf(frame.Bytes(wire.MessagePosition)), bytes: len(frame.Entry)}
			e.Entry, e.damage = wire.ParseEntry(frame.Entry)
			if permits -= e.count(); e.position.Compare(last) > 0 || !visit(e) || e.position == last {
				return nil
			}
		case <-s.dismissed:
			return s.failed(errors.New("the partition has moved, or has been deleted"))
		case <-s.conn.Done():
			return s.failed(s.conn.Err())
		case <-ctx.Done():
			return s.failed(context.Cause(ctx))
		}
	}
}

// A readEntry is an entry as a subscription got it.
type readEntry struct {
	wire.Entry
	damage   error
	broker   routecache.Broker
	position wire.Position
	bytes    int
}

func (e *readEntry) count() int64 {
	return min(max(e.Metadata.Int(wire.EntryCount), 1), maxPayloadBytes)
}

// publishedAt is by its producer's clock. It is zero if the metadata is damaged.
func (e *readEntry) publishedAt() time.Time {
	if e.damage != nil {
		return time.Time{}
	}
	return time.UnixMilli(e.Metadata.Int(wire.EntryPublishTime))
}

// unpack returns an entry that cannot be decoded as one message, with the cause.
func (e *readEntry) unpack() ([]wire.Stored, error) {
	if e.damage != nil {
		return []wire.Stored{{Index: -1, Body: e.Payload}}, e.damage
	}
	return e.Messages(maxPayloadBytes)
}

func (e *readEntry) decode(m wire.Stored, undecodable error, keyProperty string) backend.StoredMessage {
	_, partition := splitPartition(e.broker.Name)
	decoded := backend.StoredMessage{
		Broker: e.broker.Name, Queue: max(partition, 0), Offset: -1, Owner: e.broker.Address, Position: messageID(e.position, partition, m.Index),
		StoredAt: e.publishedAt(), Key: m.Key(), Body: m.Body, Undecodable: undecodable,
		Properties: map[string]string{}, SystemProperties: map[string]string{},
	}
	for name, value := range m.Properties {
		switch name, value := string(name), string(value); {
		case name == idProperty:
			decoded.ID = value
		case name == layoutProperty:
			decoded.SystemProperties[name] = value
		case name == tagProperty:
			decoded.Tag = value
		case name == lookupKeysProperty:
			decoded.LookupKeys = strings.Fields(value)
		case name != keyProperty || value != decoded.Key:
			decoded.Properties[name] = value
		}
	}
	if due := e.Metadata.Int(wire.EntryDeliverAt); due > 0 {
		decoded.SystemProperties["deliver_at"] = time.UnixMilli(due).UTC().Format(time.RFC3339Nano)
	}
	return decoded
}
