package embedded

import (
	"bytes"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

const (
	sysFlagTransaction = wire.SysFlagRolledBack // both of the transaction bits
	maxMessageBytes    = 4 << 20
	region             = "DefaultRegion"
)

func illegalMessage() *wire.Frame {
	return refusal(wire.ReplyMessageIllegal, "the message is illegal, maybe msg body or properties length not matched. "+
		"msg body length limit %dB, msg properties length limit 32KB.", maxMessageBytes)
}

// send returns the reply, and the records that entered a queue.
func (b *Broker) send(r *Request) (*wire.Frame, []*record) {
	shared := record{broker: b, Record: wire.Record{
		Queue: r.int(wire.SendQueue), Flag: int32(r.int(wire.SendFlag)), SysFlag: r.int(wire.SendSysFlag),
		BornAt: r.int64(wire.SendBornAt), BornHost: r.from, StoreHost: r.to,
	}}
	wantedQueues := r.int(wire.SendTemplateQueues)
	if r.badField != nil {
		return r.refuseBadField(), nil
	}
	if len(r.Body) == 0 && b.cluster.is5x() {
		return refusal(wire.ReplySystemError, "java.lang.NullPointerException: the body is null"), nil
	}
	properties := wire.ParseProperties(r.Fields.Get(wire.SendProperties))
	if isHalf(properties) && r.IsBatch() || !isHalf(properties) && !r.IsBatch() && shared.SysFlag&sysFlagTransaction != 0 {
		return unimplemented("the marks of a transaction on what is no half message"), nil
	}
	properties["CLUSTER"] = Name
	if b.cluster.is5x() {
		properties["MSG_REGION"], properties["TRACE_ON"] = region, "true"
	}

	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	var reply *wire.Frame
	if shared.topic, reply = b.topicForSend(r, wantedQueues); reply != nil {
		return reply, nil
	}
	shared.Topic = shared.topic.name
	// Like a real broker, this checks neither the write permission nor the smaller of the two queue counts.
	config := shared.topic.config
	if shared.Queue >= max(config.ReadQueues, config.WriteQueues) || shared.Queue < 0 && config.WriteQueues <= 0 {
		return refusal(b.invalidParameter(), "request queueId[%d] is illegal, TopicConfig [topicName=%s, readQueueNums=%d, writeQueueNums=%d] Producer: %s",
			shared.Queue, shared.topic.name, config.ReadQueues, config.WriteQueues, r.from), nil
	}
	if shared.Queue < 0 {
		shared.Queue = mathrand.IntN(config.WriteQueues)
	}
	if b.DiskFull.Load() {
		return refusal(wire.ReplyServiceNotAvailable, "service not available now. It may be caused by one of the following reasons: the broker's disk is full"), nil
	}
	if r.IsBatch() {
		return b.sendBatch(r, shared, properties)
	}
	return b.sendSingle(r, &shared, properties)
}

func (b *Broker) topicForSend(r *Request, wantedQueues int) (*topic, *wire.Frame) {
	name := r.Topic()
	if reply := b.checkTopicName(name); reply != nil {
		return nil, reply
	}
	if isForbidden(name) {
		return nil, refusal(wire.ReplyNoPermission, "Sending message to topic[%s] is forbidden.", name)
	}
	if t := b.topics[name]; t != nil {
		return t, nil
	}
	template := b.topics[r.Fields.Get(wire.SendTemplate)]
	if template == nil || template.config.Perm&wire.PermInherit == 0 {
		return nil, refusal(wire.ReplyTopicNotExist, "topic[%s] not exist, apply first please!", name)
	}
	queues := max(0, min(wantedQueues, template.config.WriteQueues))
	config := TopicConfig{ReadQueues: queues, WriteQueues: queues, Perm: template.config.Perm &^ wire.PermInherit}
	if reply := b.checkRoom(name, config); reply != nil {
		return nil, reply
	}
	return b.putTopic(name, config), nil
}

func (b *Broker) sendSingle(r *Request, message *record, properties map[string]string) (*wire.Frame, []*record) {
	if b.cluster.is5x() {
		if properties[wire.PropertyID] == "" {
			var id [16]byte
			_, _ = rand.Read(id[:]) // never fails
			properties[wire.PropertyID] = fmt.Sprintf("%X", id)
		}
	} else {
		delete(properties, "WAIT")
	}
	if message.topic.config.Compacted && lacksKeys(properties) {
		return refusal(wire.ReplyMessageIllegal, "Required message key is missing"), nil
	}
	var reply *wire.Frame
	if message.due, reply = b.dueTime(properties); reply != nil {
		return reply, nil
	}
	if !message.due.IsZero() || isHalf(properties) {
		properties["REAL_TOPIC"], properties["REAL_QID"] = message.topic.name, strconv.Itoa(message.Queue)
	}
	message.Body, message.Properties = r.Body, b.encodeProperties(properties)
	if len(message.Body) > maxMessageBytes || len(message.Properties) > wire.MaxStoredPropertyBytes {
		return illegalMessage(), nil
	}

	if isHalf(properties) {
		return b.sendHalf(r, message, properties), nil
	}

	var stored []*record
	offset := b.delayed
	message.LogOffset = b.advance(message)
	if message.due.IsZero() {
		b.cluster.store.append(message)
		stored, offset = []*record{message}, message.QueueOffset
	} else if reply := b.schedule(message); reply != nil {
		return reply, nil
	}
	reply = b.acknowledge(wire.OffsetID(r.to, message.LogOffset), message.Queue, offset, properties)
	reply.Fields = append(reply.Fields, b.recallHandle(message, properties)...)
	return reply, stored
}

func (b *Broker) sendBatch(r *Request, shared record, header map[string]string) (*wire.Frame, []*record) {
	if level, _ := strconv.Atoi(header[wire.PropertyDelayLevel]); level > 0 || shared.SysFlag&sysFlagTransaction != 0 {
		return illegalMessage(), nil
	}
	if len(r.Body) > maxMessageBytes {
		if b.cluster.is5x() {
			return refusal(wire.ReplySystemError, "java.lang.RuntimeException: message body size exceeded"), nil
		}
		return illegalMessage(), nil
	}
	entries, err := wire.ParseEntries(r.Body)
	switch timer, _ := timerProperty(header); {
	case err != nil:
		return b.damaged("a malformed batch (%v)", err), nil
	case len(entries) == 0 || len(entries) > wire.MaxBatchEntries:
		return b.damaged("a batch of %d entries", len(entries)), nil
	case timer != "":
		return b.damaged("a batch with %s in its header", timer), nil
	}

	appended := b.encodeProperties(header)
	records := make([]*record, len(entries))
	for i, entry := range entries {
		message := shared
		message.Flag, message.Body = entry.Flag, bytes.Clone(entry.Body) // so that the frame can be freed
		separator := ""
		if n := len(entry.Properties); n > 0 && entry.Properties[n-1] != wire.ValueEnd {
			separator = string(wire.ValueEnd)
		}
		message.Properties = string(entry.Properties) + separator + appended
		if len(message.Properties) > wire.MaxStoredPropertyBytes {
			return b.damaged("a batch entry with %d bytes of properties, where %d is the most", len(message.Properties), wire.MaxStoredPropertyBytes), nil
		}
		if shared.topic.config.Compacted && lacksKeys(wire.ParseProperties(message.Properties)) {
			return b.damaged("a batch entry without KEYS for a compacted topic"), nil
		}
		records[i] = &message
	}
	ids := make([]string, len(records))
	for i, message := range records {
		message.LogOffset = b.advance(message)
		b.cluster.store.append(message)
		ids[i] = wire.OffsetID(r.to, message.LogOffset)
	}
	return b.acknowledge(strings.Join(ids, ","), shared.Queue, records[0].QueueOffset, header), records
}

func isHalf(properties map[string]string) bool {
	return properties[wire.PropertyTransactional] == "true"
}

func lacksKeys(properties map[string]string) bool {
	return strings.TrimSpace(properties[wire.PropertyKeys]) == ""
}

// damaged refuses a request that a real broker would accept, and that would make it lose messages.
// No client takes this refusal for a temporary fault.
func (b *Broker) damaged(format string, args ...any) *wire.Frame {
	err := fmt.Errorf("%s was sent %s: a real broker may acknowledge that, and then lose messages", b.name, fmt.Sprintf(format, args...))
	if report := b.cluster.config.OnDamage; report != nil {
		report(err)
	}
	return refusal(wire.ReplySystemError, "%v", err)
}

func (b *Broker) acknowledge(offsetIDs string, queue int, offset int64, header map[string]string) *wire.Frame {
	reply := success(
		wire.Field{Name: "msgId", Value: offsetIDs},
		numberField("queueId", queue),
		numberField("queueOffset", offset),
		wire.Field{Name: "MSG_REGION", Value: region},
		wire.Field{Name: "TRACE_ON", Value: "true"},
	)
	if id := header[wire.PropertyID]; id != "" && b.cluster.is5x() {
		reply.Fields = append(reply.Fields, wire.Field{Name: "transactionId", Value: id})
	}
	return reply
}

func (b *Broker) encodeProperties(properties map[string]string) string {
	var encoded []byte
	for name, value := range properties {
		encoded = wire.AppendProperty(encoded, name, value)
	}
	if !b.cluster.is5x() {
		encoded = bytes.TrimSuffix(encoded, []byte{wire.ValueEnd})
	}
	return string(encoded)
}
