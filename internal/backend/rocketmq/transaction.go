package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// transactionProperty holds the caller's ID of the transaction.
const transactionProperty = "GATEWAY_TRANSACTION"

// missingRemarks are how a broker says that no half message of the group is at the offsets.
var missingRemarks = []string{"Find prepared transaction", "producer group wrong", "offset wrong", "can not find message by the offset"}

// A halfPlace is where a half message is. As text it is a Handle, which sidecars share through Redis:
// its fields in this order, with spaces between them. More may be added at the end.
type halfPlace struct {
	queueOffset, logOffset int64
	// seenAt, in milliseconds since the epoch, is when the broker at address had the message there.
	seenAt         int64
	group, address string
}

func (p halfPlace) String() string {
	return fmt.Sprintf("%d %d %d %s %s", p.queueOffset, p.logOffset, p.seenAt, p.group, escapeAddress(p.address))
}

func parseHalfPlace(handle string) (p halfPlace, err error) {
	parts := strings.Split(handle, " ")
	if len(parts) < 5 {
		return p, fmt.Errorf("%.200q does not name a half message", handle)
	}
	for i, number := range [...]*int64{&p.queueOffset, &p.logOffset, &p.seenAt} {
		if *number, err = strconv.ParseInt(parts[i], 10, 64); err != nil {
			return p, fmt.Errorf("%.200q does not name a half message", handle)
		}
	}
	p.group, p.address = parts[3], parts[4]
	return p, nil
}

// halfHandle reads the reply to the send of a half message.
func (c *Client) halfHandle(broker routecache.Broker, reply response) (string, error) {
	queueOffset, queueErr := reply.Fields.Int("queueOffset")
	logOffset, logErr := wire.LogOffsetOf(reply.Fields.Get("msgId"))
	return halfPlace{queueOffset, logOffset, time.Now().UnixMilli(), c.transactionGroup, broker.Address}.String(), errors.Join(queueErr, logErr)
}

// TransactionalID is the same on every sidecar.
func (c *Client) TransactionalID(topic, transaction string) string {
	return backend.TransactionalID(topic, transaction)
}

// refusedBehindProxy is the verdict on a half message. A Proxy confirms a commit before it passes it on,
// and only if it was the one that passed the half message on.
func (c *Client) refusedBehindProxy(broker routecache.Broker) producerpool.Verdict {
	return notStored(producerpool.CodeUnsupportedByBroker, c.describe(broker)+
		" is behind a Proxy, which does not tell whether a commit was stored; transactions need --nameserver to name the NameServers")
}

// Commit makes the broker copy the half message into its topic.
func (c *Client) Commit(ctx context.Context, broker routecache.Broker, half backend.Half) producerpool.Verdict {
	return c.endTransaction(ctx, broker, half, wire.SysFlagCommitted)
}

// Rollback marks the half message as done.
func (c *Client) Rollback(ctx context.Context, broker routecache.Broker, half backend.Half) error {
	if verdict := c.endTransaction(ctx, broker, half, wire.SysFlagRolledBack); verdict.Outcome != producerpool.Stored {
		return verdict.Err
	}
	return nil
}

// endTransaction waits for the broker's reply, which the official clients do not.
func (c *Client) endTransaction(ctx context.Context, broker routecache.Broker, half backend.Half, decision int) producerpool.Verdict {
	place, err := parseHalfPlace(half.Handle)
	if err != nil {
		return notStored(backend.CodeHalfMissing, err.Error())
	}
	sc, err := c.brokerConns.connect(ctx, c.dialAddress(broker))
	if err != nil {
		return c.notSent(broker, err)
	}
	// A broker that has lost the end of its log gives the offsets out again, and would commit another message.
	if place.seenAt < sc.since.UnixMilli() || place.address != escapeAddress(broker.Address) {
		if refusal, refused := sc.confirmPlace(ctx, broker, half, place); refused {
			return refusal
		}
	}
	reply, err := sc.call(ctx, wire.RequestEndTransaction, wire.Fields{
		{Name: wire.EndGroup, Value: place.group},
		{Name: wire.EndQueueOffset, Value: strconv.FormatInt(place.queueOffset, 10)},
		{Name: wire.EndLogOffset, Value: strconv.FormatInt(place.logOffset, 10)},
		{Name: wire.EndDecision, Value: strconv.Itoa(decision)},
		{Name: "fromTransactionCheck", Value: "false"},
		{Name: "msgId", Value: half.ID},
		{Name: "topic", Value: c.prefix + half.Topic},
		{Name: wire.FieldBroker, Value: broker.Name},
	}, nil)
	switch {
	case errors.Is(err, wire.ErrNotWritten):
		return c.notSent(broker, err)
	case err != nil:
		return producerpool.Verdict{StaleRoute: true, Err: unanswered("%s did not answer: %v", c.describe(broker), err)}
	default:
		return c.judgeEnd(broker, reply)
	}
}

func unanswered(format string, args ...any) *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeOutcomeUnknown, Detail: fmt.Sprintf(format, args...)}
}

func (c *Client) judgeEnd(broker routecache.Broker, reply response) producerpool.Verdict {
	m := meaningOf(reply, false, unknownReplication)
	switch {
	case reply.Code == wire.ReplySuccess:
		return producerpool.Verdict{Outcome: producerpool.Stored}
	case lacksHalf(reply):
		return notStored(backend.CodeHalfMissing, c.describe(broker)+" "+answered(reply))
	case reply.Code == wire.ReplySlaveNotAvailable: // Here it means that the broker is a slave.
		m = moved(producerpool.CodePartitionUnavailable, "It is no longer the master")
	case m.outcome != producerpool.NotStored:
		return producerpool.Verdict{Err: unanswered("%s %s", c.describe(broker), answered(reply))}
	}
	verdict := notStored(m.code, fmt.Sprintf("%s %s. %s", c.describe(broker), answered(reply), m.advice))
	verdict.Retry, verdict.StaleRoute = m.retry, m.staleRoute
	return verdict
}

func lacksHalf(reply response) bool {
	return reply.Code == wire.ReplySystemError && slices.ContainsFunc(missingRemarks, func(remark string) bool { return strings.Contains(reply.Remark, remark) })
}

// confirmPlace reads the record at the place. Where ACL forbids that, the place is taken on trust.
func (sc *sharedConn) confirmPlace(ctx context.Context, broker routecache.Broker, half backend.Half, place halfPlace) (refusal producerpool.Verdict, refused bool) {
	c := sc.client
	reply, err := sc.call(ctx, wire.RequestViewMessage, wire.Fields{
		{Name: "topic", Value: c.prefix + half.Topic}, {Name: "offset", Value: strconv.FormatInt(place.logOffset, 10)},
	}, nil)
	switch {
	case err != nil:
		return c.notSent(broker, err), true
	case reply.Code == wire.ReplySystemBusy, reply.Code == wire.ReplyGoAway:
		return c.notSent(broker, errors.New("it "+answered(reply))), true
	case reply.Code == wire.ReplySuccess:
		records, _ := wire.ParseRecords(reply.Body) // An offset in the middle of a record gives none.
		if len(records) == 1 && records[0].Topic != c.prefix+half.Topic && wire.ParseProperties(records[0].Properties)[wire.PropertyID] == half.ID {
			return refusal, false
		}
	case !lacksHalf(reply):
		return refusal, false
	}
	return notStored(backend.CodeHalfMissing, c.describe(broker)+" has lost the half message, or deleted it as too old"), true
}
