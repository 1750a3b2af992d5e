package embedded

import (
	"slices"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

const (
	pullCarriesSubscription = 4
	maxPullMessages         = 32
	maxPullBytes            = 256 << 10
	maxQueryMessages        = 64
	uniqueKeyQueryMessages  = 32
)

// offset answers 0 for a topic or queue that does not exist.
func (b *Broker) offset(r *Request) *wire.Frame {
	q := b.topics[r.Topic()].queue(r.int("queueId"))
	switch {
	case r.badField != nil:
		return r.refuseBadField()
	case r.Code == wire.RequestMinOffset:
		return success(numberField("offset", q.first))
	case r.Code == wire.RequestOffsetAtTime:
		at := r.int64("timestamp")
		if i := slices.IndexFunc(q.records, func(m *record) bool { return m.StoredAt >= at }); i >= 0 {
			return success(numberField("offset", q.first+int64(i)))
		}
	}
	return success(numberField("offset", q.next()))
}

func (b *Broker) pull(r *Request) *wire.Frame {
	id, offset, limit, flags := r.int("queueId"), r.int64("queueOffset"), r.int("maxMsgNums"), r.int("sysFlag")
	t := b.topics[r.Topic()]
	switch {
	case r.badField != nil:
		return r.refuseBadField()
	case flags != pullCarriesSubscription || r.Fields.Get("subscription") != "*":
		return unimplemented("consumer groups, filters or long polling")
	case t == nil:
		return refusal(wire.ReplyTopicNotExist, "topic[%s] not exist, apply first please!", r.Topic())
	case t.config.Perm&wire.PermRead == 0:
		return refusal(wire.ReplyNoPermission, "the topic[%s] pulling message is forbidden", t.name)
	case id < 0 || id >= t.config.ReadQueues:
		return refusal(b.invalidParameter(), "queueId[%d] is illegal, topic:[%s] topicConfig.readQueueNums:[%d] consumer:[%s]", id, t.name, t.config.ReadQueues, r.from)
	}

	q, reply := t.queue(id), success()
	switch {
	case offset == q.next():
		reply.Code = wire.ReplyPullNotFound
	case offset < q.first:
		reply.Code, offset = wire.ReplyPullOffsetMoved, q.first
	case offset > q.next():
		reply.Code, offset = wire.ReplyPullOffsetMoved, q.next()
	default:
		for i, message := range q.records[offset-q.first:] {
			grown := wire.AppendRecord(reply.Body, &message.Record)
			if i > 0 && (i >= min(limit, maxPullMessages) || len(grown) > maxPullBytes) {
				break
			}
			reply.Body = grown
			offset++
		}
	}
	reply.Fields = wire.Fields{
		numberField("nextBeginOffset", offset), numberField("minOffset", q.first),
		numberField("maxOffset", q.next()), numberField("suggestWhichBrokerId", wire.MasterID),
	}
	return reply
}

// query returns the newest matches, oldest first.
func (b *Broker) query(r *Request) *wire.Frame {
	limit, begin, end := min(r.int("maxNum"), maxQueryMessages), r.int64("beginTimestamp"), r.int64("endTimestamp")
	if r.badField != nil {
		return r.refuseBadField()
	}
	if r.Fields.Get("_UNIQUE_KEY_QUERY") == "true" {
		limit = uniqueKeyQueryMessages
	}
	t, key := b.topics[r.Topic()], r.Fields.Get("key")
	byID, byKey := b.indexes(r)
	var found []*record
	for _, message := range slices.Backward(b.cluster.store.log) {
		if at := message.StoredAt; len(found) < limit && message.topic == t && at >= begin && at <= end && message.hasKey(key, byID, byKey) {
			found = append(found, message)
		}
	}
	if len(found) == 0 {
		return refusal(wire.ReplyQueryNotFound, "can not find message, maybe time range not correct")
	}
	reply := success()
	for _, message := range slices.Backward(found) {
		reply.Body = wire.AppendRecord(reply.Body, &message.Record)
	}
	return reply
}

// indexes says what a query searches. The RocksDB index of 5.5 keeps ids apart from look-up keys.
func (b *Broker) indexes(r *Request) (byID, byKey bool) {
	switch s := b.cluster.settings; {
	case s.is(wire.SettingIndex, "false"):
		return false, false
	case s.is(wire.SettingIndexFileRead, "false"):
		byID = r.Fields.Get("indexType") == "U" || r.Fields.Get("_UNIQUE_KEY_QUERY") == "true"
		return byID, !byID
	default:
		return true, true
	}
}

func (r *record) hasKey(key string, byID, byKey bool) bool {
	if key == "" || !strings.Contains(r.Properties, key) {
		return false
	}
	properties := wire.ParseProperties(r.Properties)
	return byID && properties[wire.PropertyID] == key || byKey && slices.Contains(strings.Split(properties[wire.PropertyKeys], " "), key)
}
