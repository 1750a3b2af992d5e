package fakepulsar

import (
	"bytes"
	"errors"
	"math"
	"net"
	"slices"
	"strings"

	"mqgateway/internal/backend/pulsar/wire"
)

// framePadding is how far a frame may be above the limit on an entry.
const framePadding = 10 << 10

// A conn is one client. The cluster's mutex guards it.
type conn struct {
	broker *Broker
	socket net.Conn
	out    []byte
	wake   chan struct{}
	// mute drops what is told, and closing ends the connection after the present request.
	mute, closing bool
	token         string
	producers     map[int64]*producer
	consumers     map[int64]*consumer
	// sought holds the places of subscriptions after a Seek.
	sought map[string]wire.Position
}

// A producer has no partition once the broker has closed it.
type producer struct {
	*partition
	name string
}

type consumer struct {
	*partition
	subscription string
	// after is the last entry that it has had.
	after   wire.Position
	permits int64
}

func (c *conn) write() {
	defer c.socket.Close()
	for open := true; open; {
		_, open = <-c.wake
		c.broker.cluster.mu.Lock()
		out := c.out
		c.out = nil
		c.broker.cluster.mu.Unlock()
		if _, err := c.socket.Write(out); err != nil {
			return
		}
	}
}

func (c *conn) send(frame []byte) {
	if !c.mute {
		c.out = append(c.out, frame...)
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

func (c *conn) tell(t wire.Type, fields wire.Fields) { c.send(wire.AppendCommand(nil, t, fields)) }

func (c *conn) reply(request *wire.Frame, t wire.Type, fields wire.Fields) {
	c.tell(t, fields.WithInt(t.RequestField(), request.IntOr(request.Type.RequestField(), -1)))
}

func (c *conn) refuse(request *wire.Frame, code wire.Code, text string) {
	var f wire.Fields
	switch request.Type {
	case wire.Send:
		c.tell(wire.SendError, answerTo(request).WithInt(wire.SendErrorCode, int64(code)).WithText(wire.SendErrorText, text))
	case wire.Metadata:
		c.reply(request, wire.MetadataReply, f.WithBool(wire.MetadataFailed, true).WithInt(wire.MetadataCode, int64(code)).WithText(wire.MetadataText, text))
	case wire.Lookup:
		c.reply(request, wire.LookupReply, f.WithInt(wire.OwnerKind, wire.OwnerFailed).WithInt(wire.OwnerCode, int64(code)).WithText(wire.OwnerText, text))
	default:
		c.reply(request, wire.Failure, f.WithInt(wire.FailureCode, int64(code)).WithText(wire.FailureText, text))
	}
}

func answerTo(send *wire.Frame) wire.Fields {
	return wire.Fields{}.WithInt(wire.Stream, send.Int(wire.Stream)).WithInt(wire.SendSequence, send.Int(wire.SendSequence))
}

func (c *conn) act(request *wire.Frame) {
	var action Action
	if c.broker.intercept != nil {
		action = c.broker.intercept(request)
	}
	if c.mute = action.Mute || action.Refusal != nil; !action.Ignore {
		c.handle(request)
	}
	if c.mute = action.Mute; action.Refusal != nil {
		c.refuse(request, action.Refusal.Code, action.Refusal.Text)
	}
	c.mute, c.closing = false, c.closing || action.HangUp
}

func (c *conn) handle(request *wire.Frame) {
	tokens := c.broker.cluster.tokens
	if slices.Contains([]wire.Type{wire.Metadata, wire.Lookup, wire.Producer, wire.Subscribe}, request.Type) && tokens != nil && !tokens[c.token] {
		c.refuse(request, wire.CodeAuthorization, "Client is not authorized")
		return
	}
	switch id := request.Int(wire.Stream); request.Type {
	case wire.Connect:
		if c.admit(request, request.Text(wire.ConnectAuthData)) {
			c.tell(wire.Connected, wire.Fields{}.WithText(wire.ConnectedServer, "fake").WithInt(wire.ConnectedVersion, wire.ProtocolVersion).
				WithInt(wire.ConnectedMaxBytes, int64(c.broker.cluster.config.MaxBytes)).
				WithBytes(wire.ConnectedFlags, wire.Fields{}.WithBool(wire.FlagMetadataWithoutCreating, true)))
		}
	case wire.AuthResponse:
		c.admit(request, request.Bytes(wire.AuthContent).Text(wire.AuthData))
	case wire.Ping:
		c.tell(wire.Pong, nil)
	case wire.Metadata:
		c.describe(request)
	case wire.Lookup:
		c.lookUp(request)
	case wire.Producer:
		c.openProducer(request)
	case wire.Send:
		c.store(request, c.producers[id])
	case wire.CloseProducer, wire.CloseConsumer:
		delete(c.producers, id)
		delete(c.consumers, id)
		c.reply(request, wire.Success, nil)
	case wire.Subscribe:
		c.subscribe(request)
	case wire.Flow, wire.LastID, wire.Seek:
		c.consume(request, c.consumers[id])
	default:
	}
}

func (c *conn) admit(request *wire.Frame, token string) bool {
	tokens := c.broker.cluster.tokens
	if _, known := tokens[token]; tokens != nil && !known {
		c.refuse(request, wire.CodeAuthentication, "Failed to authenticate")
		c.closing = true
	}
	c.token = token
	return !c.closing
}

func (c *conn) describe(request *wire.Frame) {
	cluster, name, count := c.broker.cluster, strings.TrimPrefix(request.Text(wire.Topic), prefix), 0
	t, creates := cluster.topics[name], cluster.config.AutoCreate && request.IntOr(wire.MetadataCreates, 1) == 1
	if t == nil && creates && cluster.config.AutoPartitions > 0 {
		t = cluster.create(name, cluster.config.AutoPartitions)
	}
	if t == nil && !creates {
		c.refuse(request, wire.CodeTopicNotFound, "")
		return
	} else if t != nil && t.partitioned {
		count = len(t.partitions)
	}
	c.reply(request, wire.MetadataReply, wire.Fields{}.WithInt(wire.MetadataPartitions, int64(count)))
}

// lookUp succeeds for a topic that does not exist. A broker that is not the owner redirects.
func (c *conn) lookUp(request *wire.Frame) {
	owner, kind := c.broker.cluster.Brokers[0], int64(wire.OwnerFound)
	if p := c.broker.cluster.partition(request.Text(wire.Topic)); p != nil {
		owner = p.owner
	}
	if request.Text(wire.LookupListener) != "" {
		c.refuse(request, wire.CodeNotReady, "the broker do not have "+request.Text(wire.LookupListener)+" listener")
		return
	}
	if owner != c.broker && owner.listener != nil && owner.thawed == nil {
		kind = wire.OwnerRedirect
	}
	c.reply(request, wire.LookupReply,
		wire.Fields{}.WithText(wire.OwnerURL, "pulsar://"+owner.address).WithInt(wire.OwnerKind, kind).WithBool(wire.OwnerAuthoritative, true))
}

// owned returns nil after refusing the request.
func (c *conn) owned(request *wire.Frame, mayCreate bool) *partition {
	cluster, name := c.broker.cluster, request.Text(wire.Topic)
	p := cluster.partition(name)
	if p == nil && mayCreate && cluster.config.AutoCreate {
		p = cluster.create(strings.TrimPrefix(name, prefix), 0).partitions[0]
	}
	switch {
	case p == nil:
		c.refuse(request, wire.CodeTopicNotFound, "Topic not found")
	case p.owner != c.broker:
		c.refuse(request, wire.CodeNotReady, "Namespace bundle for topic not served by this instance")
	default:
		return p
	}
	return nil
}

func (c *conn) openProducer(request *wire.Frame) {
	p, name := c.owned(request, true), request.Text(wire.ProducerName)
	if p == nil {
		return
	} else if refusal := p.topic.policies.Refusal; refusal != nil {
		c.refuse(request, refusal.Code, refusal.Text)
		return
	}
	for other := range c.broker.conns {
		for _, open := range other.producers {
			if *open == (producer{p, name}) {
				c.refuse(request, wire.CodeProducerBusy, "Producer with name '"+name+"' is already connected to topic")
				return
			}
		}
	}
	mark, known := p.marks[name]
	if !known {
		mark = -1
	}
	c.producers[request.Int(wire.ProducerID)] = &producer{p, name}
	c.reply(request, wire.ProducerSuccess, wire.Fields{}.WithText(wire.ProducerSuccessName, name).WithInt(wire.ProducerLastSequence, mark))
}

func (c *conn) store(request *wire.Frame, from *producer) {
	if c.closing = from == nil || len(request.Entry) > c.broker.cluster.config.MaxBytes+framePadding; c.closing || from.partition == nil {
		return
	}
	p, sequence, at := from.partition, request.Int(wire.SendSequence), wire.Position{Ledger: -1, Entry: -1}
	mark, known := p.marks[from.name]
	switch _, err := wire.ParseEntry(request.Entry); {
	case errors.Is(err, wire.ErrChecksum):
		c.refuse(request, wire.CodeChecksum, "Checksum failed on the broker")
		return
	case p.topic.policies.MaxBytes > 0 && len(request.Entry) > p.topic.policies.MaxBytes:
		c.refuse(request, wire.CodeNotAllowed, "Exceed maximum message size")
		return
	case !known || sequence > mark:
		if at = p.next; p.topic.policies.Deduplication {
			p.marks[from.name] = sequence
		}
		p.entries, p.next.Entry = append(p.entries, entry{at, bytes.Clone(request.Entry)}), at.Entry+1
	}
	c.tell(wire.SendReceipt, answerTo(request).WithBytes(wire.ReceiptPosition, at.Fields()))
	for other := range c.broker.conns {
		for id, reader := range other.consumers {
			other.deliver(id, reader)
		}
	}
}

func (c *conn) dismiss(p *partition) {
	closed := func(t wire.Type, id int64) {
		c.tell(t, wire.Fields{}.WithInt(wire.Stream, id).WithInt(t.RequestField(), -1))
	}
	for id, open := range c.producers {
		if open.partition == p {
			open.partition = nil
			closed(wire.CloseProducer, id)
		}
	}
	for id, open := range c.consumers {
		if open.partition == p {
			delete(c.consumers, id)
			closed(wire.CloseConsumer, id)
		}
	}
}

// before returns the position before the first entry that is wanted, or else before the next.
func (p *partition) before(wanted func(entry) bool) wire.Position {
	at := p.next
	if i := slices.IndexFunc(p.entries, wanted); i >= 0 {
		at = p.entries[i].Position
	} else if len(p.entries) == 0 && p.trimmed != nil {
		return *p.trimmed
	}
	return wire.Position{Ledger: at.Ledger, Entry: at.Entry - 1}
}

func (c *conn) subscribe(request *wire.Frame) {
	p, name := c.owned(request, request.IntOr(wire.SubscribeCreates, 1) == 1), request.Text(wire.SubscribeName)
	if p == nil {
		return
	}
	start := wire.Position{Ledger: math.MaxInt64}
	if given := request.Bytes(wire.SubscribeStart); given != nil || request.Bool(wire.SubscribeFromOldest) {
		start = wire.PositionOf(given)
	}
	after, sought := c.sought[name]
	if delete(c.sought, name); !sought {
		after = p.before(func(e entry) bool { return e.Compare(start) >= 0 })
	}
	c.consumers[request.Int(wire.SubscribeID)] = &consumer{partition: p, subscription: name, after: after}
	c.reply(request, wire.Success, nil)
}

func (c *conn) consume(request *wire.Frame, reader *consumer) {
	switch id := request.Int(wire.Stream); {
	case reader == nil && request.Type != wire.Flow:
		c.refuse(request, wire.CodeMetadata, "Consumer not found")
	case reader == nil:
	case request.Type == wire.Flow:
		reader.permits += request.Int(wire.FlowPermits)
		c.deliver(id, reader)
	case request.Type == wire.LastID:
		last := wire.Position{Ledger: -1, Entry: -1}
		if n := len(reader.entries); n > 0 {
			last = reader.entries[n-1].Position
		}
		c.reply(request, wire.LastIDReply, wire.Fields{}.WithBytes(wire.LastIDPosition, last.Fields()).WithBytes(wire.LastIDCursor, reader.after.Fields()))
	default:
		c.sought[reader.subscription] = reader.before(func(e entry) bool {
			parsed, _ := wire.ParseEntry(e.data)
			return parsed.Metadata.Int(wire.EntryPublishTime) >= request.Int(wire.SeekTime)
		})
		delete(c.consumers, id)
		c.tell(wire.CloseConsumer, wire.Fields{}.WithInt(wire.Stream, id).WithInt(wire.CloseConsumer.RequestField(), -1))
		c.reply(request, wire.Success, nil)
	}
}

func (c *conn) deliver(id int64, reader *consumer) {
	next, found := slices.BinarySearchFunc(reader.entries, reader.after, entry.Compare)
	if found {
		next++
	}
	for _, e := range reader.entries[next:] {
		if reader.permits <= 0 {
			return
		}
		parsed, _ := wire.ParseEntry(e.data)
		reader.after, reader.permits = e.Position, reader.permits-max(parsed.Metadata.Int(wire.EntryCount), 1)
		c.send(wire.AppendWithEntry(nil, wire.Message, wire.Fields{}.WithInt(wire.Stream, id).WithBytes(wire.MessagePosition, e.Fields()),
			parsed.Metadata, func(dst []byte) []byte { return append(dst, parsed.Payload...) }))
	}
}
