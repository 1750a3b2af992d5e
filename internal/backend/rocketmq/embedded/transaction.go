package embedded

import (
	"encoding/json"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
)

// registrationLife is how long a connection gets checks after its last heartbeat.
const registrationLife = 2 * time.Minute

// A half is one copy of a half message. Its record has the real topic and queue, and the offsets of the copy.
type half struct {
	record
	group  string
	checks int
	// settled is set once the copy gets no more checks. It can still be committed, as often as that is asked for.
	settled bool
}

// halves are a broker's half messages, and the producers to ask about them. Cluster.mu guards them.
type halves struct {
	byLogOffset map[int64]*half
	bytes       int64
	// next is the offset of the next copy in the half topic.
	next int64
	// producers take turns, the first one next.
	producers []producer
}

type producer struct {
	group  string
	conn   net.Conn
	seenAt time.Time
}

// putHalf gives the copy its offsets. The brokers' copies take at most a quarter of MaxBytes, beside it.
// Settled copies are dropped to make room.
func (b *Broker) putHalf(h *half) bool {
	room := b.cluster.config.MaxBytes/4/int64(len(b.cluster.brokers)) - h.cost()
	if b.halves.bytes > room {
		maps.DeleteFunc(b.halves.byLogOffset, func(_ int64, old *half) bool {
			if old.settled {
				b.halves.bytes -= old.cost()
			}
			return old.settled
		})
	}
	if b.halves.bytes > room && h.checks == 0 {
		return false
	}
	h.LogOffset, h.QueueOffset, h.StoredAt = b.advance(&h.record), b.halves.next, time.Now().UnixMilli()
	b.halves.byLogOffset[h.LogOffset] = h
	b.halves.next, b.halves.bytes = b.halves.next+1, b.halves.bytes+h.cost()
	return true
}

func (b *Broker) sendHalf(r *Request, message *record, properties map[string]string) *wire.Frame {
	h := &half{record: *message, group: properties[wire.PropertyGroup]}
	h.SysFlag &^= sysFlagTransaction
	switch {
	case b.cluster.settings.is(wire.SettingRejectTransactions, "true"):
		return refusal(wire.ReplyNoPermission, "the broker[%s] sending transaction message is forbidden", r.to.Addr())
	case !message.due.IsZero() || h.group == "":
		return b.damaged("a half message with a delay, or without %s", wire.PropertyGroup)
	case !b.putHalf(h):
		return refusal(wire.ReplySystemError, "half messages are under flow control: undecided ones fill the embedded cluster's memory")
	}
	return b.acknowledge(wire.OffsetID(r.to, h.LogOffset), h.Queue, h.QueueOffset, properties)
}

// endTransaction returns the reply, and the record that entered a queue.
func (b *Broker) endTransaction(r *Request) (*wire.Frame, []*record) {
	queueOffset, logOffset, decision := r.int64(wire.EndQueueOffset), r.int64(wire.EndLogOffset), r.int(wire.EndDecision)
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	h := b.halves.byLogOffset[logOffset]
	switch {
	case r.badField != nil:
		return r.refuseBadField(), nil
	case decision != wire.SysFlagCommitted && decision != wire.SysFlagRolledBack:
		return nil, nil
	case h == nil:
		return refusal(wire.ReplySystemError, "Find prepared transaction message failed"), nil
	case h.group != r.Fields.Get(wire.EndGroup):
		return refusal(wire.ReplySystemError, "The producer group wrong"), nil
	case h.QueueOffset != queueOffset:
		return refusal(wire.ReplySystemError, "The transaction state table offset wrong"), nil
	case decision == wire.SysFlagCommitted && b.DiskFull.Load():
		return refusal(wire.ReplyServiceNotAvailable, "Service not available now."), nil
	}
	if h.settled = true; decision == wire.SysFlagRolledBack || b.topics[h.Topic] != h.topic {
		return success(), nil
	}
	committed := h.record
	committed.SysFlag |= wire.SysFlagCommitted
	committed.LogOffset = b.advance(&committed)
	b.cluster.store.append(&committed)
	return success(), []*record{&committed}
}

// viewHalf answers RequestViewMessage, for half messages only.
func (b *Broker) viewHalf(r *Request) *wire.Frame {
	h := b.halves.byLogOffset[r.int64("offset")]
	if h == nil {
		return refusal(wire.ReplySystemError, "can not find message by the offset, %s", r.Fields.Get("offset"))
	}
	stored := h.Record
	stored.Topic, stored.Queue = wire.HalfTopic, 0
	return &wire.Frame{Body: wire.AppendRecord(nil, &stored)}
}

func (b *Broker) heartbeat(r *Request) *wire.Frame {
	var beat wire.Heartbeat
	if err := json.Unmarshal(r.Body, &beat); err != nil {
		return refusal(wire.ReplySystemError, "com.alibaba.fastjson.JSONException: %v", err)
	}
	for _, group := range beat.Producers {
		b.halves.producers = append(slices.DeleteFunc(b.halves.producers, func(p producer) bool {
			return p.conn == r.conn && p.group == group.Name || time.Since(p.seenAt) > registrationLife
		}), producer{group.Name, r.conn, time.Now()})
	}
	return success()
}

// checkHalves asks about undecided half messages, until Close.
func (c *Cluster) checkHalves() {
	for wait.For(c.ctx, c.settings.checkInterval) == nil {
		for _, b := range c.brokers {
			for _, h := range b.copyUnsettled() {
				b.check(h)
			}
		}
	}
}

// copyUnsettled writes a new copy for each check. So a decision with older offsets does not end the checks.
func (b *Broker) copyUnsettled() (copies []*half) {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	settings := b.cluster.settings
	for _, offset := range slices.Sorted(maps.Keys(b.halves.byLogOffset)) {
		old := b.halves.byLogOffset[offset]
		if old == nil || old.settled || time.Since(time.UnixMilli(old.BornAt)) < settings.checkAfter {
			continue
		}
		h := &half{record: old.record, group: old.group, checks: old.checks + 1}
		if old.settled = true; h.checks <= settings.maxChecks {
			properties := wire.ParseProperties(h.Properties)
			properties[wire.PropertyCheckCount] = strconv.Itoa(h.checks)
			h.Properties = b.encodeProperties(properties)
			b.putHalf(h)
			copies = append(copies, h)
		}
	}
	return copies
}

// check is lost if nobody listens.
func (b *Broker) check(h *half) {
	id := wire.ParseProperties(h.Properties)[wire.PropertyID]
	frame, err := wire.AppendFrame(nil, &wire.Frame{
		Code: wire.RequestCheckTransaction, Flag: wire.FlagOneWay, Version: b.cluster.config.Version, Body: wire.AppendRecord(nil, &h.Record),
		Fields: wire.Fields{numberField(wire.EndQueueOffset, h.QueueOffset), numberField(wire.EndLogOffset, h.LogOffset), {Name: "msgId", Value: id}},
	})
	for err == nil {
		conn := b.nextProducer(h.group)
		if conn == nil {
			return
		}
		if _, err := conn.Write(frame); err == nil {
			return
		}
		b.cluster.mu.Lock()
		b.halves.producers = slices.DeleteFunc(b.halves.producers, func(p producer) bool { return p.conn == conn })
		b.cluster.mu.Unlock()
	}
}

func (b *Broker) nextProducer(group string) net.Conn {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	i := slices.IndexFunc(b.halves.producers, func(p producer) bool { return p.group == group && time.Since(p.seenAt) <= registrationLife })
	if i < 0 {
		return nil
	}
	next := b.halves.producers[i]
	b.halves.producers = append(slices.Delete(b.halves.producers, i, i+1), next)
	return next.conn
}

// LoseHalves makes the broker forget its half messages and give their offsets out again, as a
// new master does that has not copied the end of the log.
func (b *Broker) LoseHalves() {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	for _, h := range b.halves.byLogOffset {
		b.logEnd, b.halves.next = min(b.logEnd, h.LogOffset), min(b.halves.next, h.QueueOffset)
	}
	clear(b.halves.byLogOffset)
	b.halves.bytes = 0
}
