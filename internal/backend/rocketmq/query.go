package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

const (
	// maxPayloadBytes bounds one decompressed body, and maxQueryBytes those of one query together.
	maxPayloadBytes = 64 << 20
	maxQueryBytes   = 256 << 20
	// queryLimit is the most that a stock broker returns.
	queryLimit = 64
	// indexPrecision is how much earlier than its store time a broker's index may date a message.
	indexPrecision = time.Second
)

// ErrMoreMatches means that a broker's answer to a query was full, and so may lack some messages.
var ErrMoreMatches = errors.New("it may have others")

// A StoredMessage is a message that was read back from a broker.
type StoredMessage struct {
	Broker     string
	Queue      int
	Offset     int64
	ID         string
	StoredAt   time.Time
	Properties map[string]string
	// Body is the payload, decompressed. If Undecodable is set, it is the bytes as they are stored.
	Body        []byte
	Undecodable error
}

// Query returns the broker's messages that have key as their id, or else among their look-up keys,
// oldest first. It searches from since, by the broker's clock, or through all if that is zero.
// With ErrMoreMatches it returns the matches that it got. A broker indexes a message a moment
// after storing it, and a delayed one only once it is due.
func (c *Client) Query(ctx context.Context, broker routecache.Broker, topic, key string, byID bool, since time.Time) ([]StoredMessage, error) {
	// The RocksDB index keeps ids apart from look-up keys. Other indexes ignore this field.
	indexType := "K"
	if byID {
		indexType = "U"
	}
	reply, err := c.callBroker(ctx, broker, wire.RequestQueryMessage, wire.Fields{
		{Name: "indexType", Value: indexType},
		{Name: "topic", Value: c.prefix + topic},
		{Name: "key", Value: key},
		{Name: "maxNum", Value: strconv.Itoa(queryLimit)},
		{Name: "beginTimestamp", Value: strconv.FormatInt(max(0, since.Add(-indexPrecision).UnixMilli()), 10)},
		{Name: "endTimestamp", Value: strconv.FormatInt(math.MaxInt64, 10)},
	}, nil)
	switch {
	case err != nil:
		return nil, err
	case reply.Code == wire.ReplyQueryNotFound:
		return nil, c.checkComplete(ctx, broker, topic, 0)
	case reply.Code == wire.ReplyNotSupported:
		return nil, fmt.Errorf("%s is behind a Proxy, which cannot look messages up; that needs --nameserver to name the NameServers", c.describe(broker))
	case reply.Code != wire.ReplySuccess:
		return nil, c.refusal(broker, reply)
	}
	records, err := wire.ParseRecords(reply.Body)
	if err == nil && len(records) == 0 {
		err = errors.New("it reports a match, but holds no message")
	}
	if err != nil {
		return nil, fmt.Errorf("%s sent an unusable reply: %w", c.describe(broker), err)
	}

	var matches []StoredMessage
	room, count := maxQueryBytes, len(records)
	// The index holds only hashes, and lists a message twice if it has one key twice.
	records = slices.CompactFunc(records, func(a, b wire.Record) bool { return a.LogOffset == b.LogOffset })
	for _, record := range records {
		if record.Topic == c.prefix+topic && hasKey(wire.ParseProperties(record.Properties), key, byID) {
			message := decode(broker.Name, &record, min(room, maxPayloadBytes))
			room = max(0, room-len(message.Body))
			matches = append(matches, message)
		}
	}
	if byID && len(matches) > 0 {
		return matches, nil
	}
	return matches, c.checkComplete(ctx, broker, topic, count)
}

// checkComplete returns nil if an answer with that many records has all that the broker holds.
func (c *Client) checkComplete(ctx context.Context, broker routecache.Broker, topic string, records int) error {
	switch settings, err := c.settingsOf(ctx, broker, topic); {
	case err != nil:
		return err
	case settings.noIndex != "":
		return fmt.Errorf("%s keeps no index in which to look; set its %s to true", c.describe(broker), settings.noIndex)
	case records >= settings.queryLimit:
		return fmt.Errorf("%s returns at most %d messages for a query: %w", c.describe(broker), settings.queryLimit, ErrMoreMatches)
	default:
		return nil
	}
}

// IndexLag is how long after storing a message one of the route's brokers may still deny having it.
// Most need only a moment, which is not counted. Call it after Query, which has asked them.
func (c *Client) IndexLag(ctx context.Context, topic string, route routecache.Route) (lag time.Duration, err error) {
	for _, broker := range route.Brokers {
		settings, err := c.settingsOf(ctx, broker, topic)
		if err != nil {
			return 0, err
		}
		lag = max(lag, settings.indexLag)
	}
	return lag, nil
}

func hasKey(properties map[string]string, key string, byID bool) bool {
	if byID {
		return key != "" && properties[wire.PropertyID] == key
	}
	return key != "" && slices.Contains(strings.Split(properties[wire.PropertyKeys], " "), key)
}

func decode(broker string, record *wire.Record, limit int) StoredMessage {
	m := StoredMessage{
		Broker: broker, Queue: record.Queue, Offset: record.QueueOffset,
		StoredAt: time.UnixMilli(record.StoredAt), Properties: wire.ParseProperties(record.Properties),
	}
	m.ID = m.Properties[wire.PropertyID]
	if m.Body, m.Undecodable = wire.Decompress(record.SysFlag, record.Body, limit); m.Undecodable != nil {
		m.Body = record.Body
	}
	return m
}

// callBroker makes a request that changes nothing, and so can be repeated on a fresh connection.
func (c *Client) callBroker(ctx context.Context, broker routecache.Broker, code int, fields wire.Fields, body []byte) (response, error) {
	for retried := false; ; retried = true {
		l, err := c.brokerLinks.connect(ctx, c.reach(broker))
		if err != nil {
			return response{}, c.unreachable(broker, err)
		}
		reply, err := l.call(ctx, code, fields, body)
		if err == nil {
			return reply, nil
		}
		if retried || ctx.Err() != nil || errors.Is(err, wire.ErrNoReply) {
			return response{}, fmt.Errorf("%s did not answer: %w", c.describe(broker), err)
		}
	}
}

func (c *Client) refusal(broker routecache.Broker, reply response) error {
	if isDenial(reply) {
		return fmt.Errorf("%s %s. Reading needs a readable topic. %s", c.describe(broker), answered(reply),
			denialMend(reply, "the right to pull from it, as the group "+readerGroup+" (under ACL 2.0, Sub and Get)"))
	}
	return fmt.Errorf("%s %s", c.describe(broker), answered(reply))
}
