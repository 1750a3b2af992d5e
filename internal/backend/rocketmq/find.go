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

	"mqgateway/internal/backend"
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

type noLookupError struct{ error }

func (noLookupError) Unwrap() error { return backend.ErrNoLookup }

// Find asks the broker's index. A broker indexes a message a moment after storing it, and a delayed
// one only when it is due.
func (c *Client) Find(ctx context.Context, broker routecache.Broker, q backend.Query) (matches []backend.StoredMessage, err error) {
	topic := q.Topic.Name
	// The RocksDB index keeps ids apart from look-up keys. Other indexes ignore this field.
	indexType := "K"
	if q.ByID {
		indexType = "U"
	}
	reply, err := c.callBroker(ctx, broker, wire.RequestQueryMessage, wire.Fields{
		{Name: "indexType", Value: indexType},
		{Name: "topic", Value: c.prefix + topic},
		{Name: "key", Value: q.Key},
		{Name: "maxNum", Value: strconv.Itoa(queryLimit)},
		{Name: "beginTimestamp", Value: strconv.FormatInt(max(0, q.Since.Add(-indexPrecision).UnixMilli()), 10)},
		{Name: "endTimestamp", Value: strconv.FormatInt(math.MaxInt64, 10)},
	}, nil)
	switch {
	case err != nil:
		return nil, err
	case reply.Code == wire.ReplyQueryNotFound:
		return nil, c.checkComplete(ctx, broker, topic, 0)
	case reply.Code == wire.ReplyNotSupported:
		return nil, noLookupError{fmt.Errorf("%s is behind a Proxy, which cannot look messages up; that needs --nameserver to name the NameServers", c.describe(broker))}
	case isDenial(reply):
		return nil, noLookupError{c.refusal(broker, reply)}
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

	room, count := maxQueryBytes, len(records)
	// The index holds only hashes, and lists a message twice if it has one key twice.
	records = slices.CompactFunc(records, func(a, b wire.Record) bool { return a.LogOffset == b.LogOffset })
	for _, record := range records {
		if record.Topic == c.prefix+topic && hasKey(wire.ParseProperties(record.Properties), q) {
			message := decode(broker.Name, &record, q.Topic.KeyProperty, min(room, maxPayloadBytes))
			room = max(0, room-len(message.Body))
			matches = append(matches, message)
		}
	}
	if q.ByID && len(matches) > 0 {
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
		return noLookupError{fmt.Errorf("%s keeps no index in which to look; set its %s to true", c.describe(broker), settings.noIndex)}
	case records >= settings.queryLimit:
		return fmt.Errorf("%s returns at most %d messages for a query: it may have others", c.describe(broker), settings.queryLimit)
	default:
		return nil
	}
}

// ParallelFinds is few, because each takes one of the broker's query threads.
func (c *Client) ParallelFinds() int { return 8 }

// IndexLag is 0 unless a broker has the RocksDB index.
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

func hasKey(properties map[string]string, q backend.Query) bool {
	if q.ByID {
		return q.Key != "" && properties[wire.PropertyID] == q.Key
	}
	return q.Key != "" && slices.Contains(strings.Split(properties[wire.PropertyKeys], " "), q.Key)
}

// decode is the reverse of Encode. The limit bounds the decompressed body.
func decode(broker string, record *wire.Record, keyProperty string, limit int) backend.StoredMessage {
	m := backend.StoredMessage{
		Broker: broker, Queue: record.Queue, Offset: record.QueueOffset, StoredAt: time.UnixMilli(record.StoredAt),
		Properties: map[string]string{}, SystemProperties: map[string]string{},
	}
	for name, value := range wire.ParseProperties(record.Properties) {
		switch {
		case name == wire.PropertyID:
			m.ID = value
		case name == wire.PropertyTags:
			m.Tag = value
		case name == wire.PropertyKeys:
			m.LookupKeys = strings.FieldsFunc(value, func(r rune) bool { return r == ' ' })
		case name == keyProperty:
			m.Key = value
		case reservedAdvice(name) != "":
			m.SystemProperties[name] = value
		default:
			m.Properties[name] = value
		}
	}
	if m.Body, m.Undecodable = wire.Decompress(record.SysFlag, record.Body, limit); m.Undecodable != nil {
		m.Body = record.Body
	}
	return m
}
