package embedded

import (
	"slices"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// recallUntil is the due time, rounded down to the timer's second.
func (r *record) recallUntil() int64 {
	return r.due.Add(-time.Millisecond).Truncate(time.Second).UnixMilli() + 1
}

// recallHandle is given even if recall is not enabled.
func (b *Broker) recallHandle(message *record, properties map[string]string) wire.Fields {
	if timer, _ := timerProperty(properties); timer == "" || message.due.IsZero() || properties[wire.PropertyDelayLevel] != "" {
		return nil
	}
	handle := wire.RecallHandle{Topic: message.Topic, Broker: b.name, Until: message.recallUntil(), ID: properties[wire.PropertyID]}
	return wire.Fields{{Name: wire.FieldRecallHandle, Value: handle.String()}}
}

// recall succeeds whether or not there is such a message.
func (b *Broker) recall(r *Request) *wire.Frame {
	handle, err := wire.ParseRecallHandle(r.Fields.Get(wire.FieldRecallHandle))
	switch left := time.Until(time.UnixMilli(handle.Until)); {
	case b.cluster.config.Version < wire.Version532:
		return unsupported(r)
	case !b.cluster.settings.is(wire.SettingRecall, "true"):
		return refusal(wire.ReplyNoPermission, "recall failed, operation is forbidden")
	case b.topics[r.Topic()] == nil:
		return refusal(wire.ReplyTopicNotExist, "recall failed, the topic[%s] not exist", r.Topic())
	case err != nil || handle.Topic != r.Topic() || handle.Broker != b.name:
		return refusal(wire.ReplyIllegalOperation, "recall failed, the handle is invalid")
	case left <= 0 || left >= b.cluster.settings.maxTimer:
		return refusal(wire.ReplyIllegalOperation, "recall failed, timestamp invalid")
	}
	s := &b.cluster.store
	s.scheduled = slices.DeleteFunc(s.scheduled, func(m *record) bool {
		recalled := m.broker == b && m.Topic == handle.Topic && m.recallUntil() == handle.Until && m.hasKey(handle.ID, true, false)
		if recalled {
			s.scheduledBytes -= m.cost()
		}
		return recalled
	})
	return success(wire.Field{Name: "msgId", Value: handle.ID})
}
