package embedded

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// settings are the brokers' settings, as they are told and as they are used.
type settings struct {
	told        map[string]string
	delayLevels wire.DelayLevels
	maxTimer    time.Duration
}

func newSettings(config Config) (s settings, err error) {
	s.told = map[string]string{
		wire.SettingDelayLevels: wire.StockDelayLevels().String(),
		wire.SettingDLedger:     "false",
		wire.SettingIndex:       "true",
		wire.SettingQueryLimit:  strconv.Itoa(maxQueryMessages),
	}
	if config.Version >= wire.Version500 {
		s.told[wire.SettingMaxTimer] = strconv.Itoa(int(wire.StockMaxTimer.Seconds()))
		s.told[wire.SettingController] = "false"
	}
	maps.Copy(s.told, config.Settings)
	if s.delayLevels, err = wire.ParseDelayLevels(s.told[wire.SettingDelayLevels]); err != nil {
		return s, fmt.Errorf("%s: %w", wire.SettingDelayLevels, err)
	}
	if text, ok := s.told[wire.SettingMaxTimer]; ok {
		s.maxTimer, err = time.ParseDuration(text + "s")
	}
	return s, err
}

func (s settings) is(name, value string) bool { return s.told[name] == value }

func (s settings) reply() *wire.Frame {
	reply := success()
	for _, name := range slices.Sorted(maps.Keys(s.told)) {
		reply.Body = fmt.Appendf(reply.Body, "%s=%s\n", name, s.told[name])
	}
	return reply
}

// topicSettings answers RequestTopicConfig, which 4.9 does not have.
func (b *Broker) topicSettings(r *Request) *wire.Frame {
	t := b.topics[r.Topic()]
	switch {
	case !b.cluster.is5x():
		return unsupported(r)
	case t == nil:
		return refusal(wire.ReplyTopicNotExist, "No topic in this broker. topic: %s", r.Topic())
	}
	attributes := map[string]string{}
	if t.config.Type != "" {
		attributes[wire.AttributeType] = t.config.Type
	}
	if t.config.Compacted {
		attributes[wire.AttributeCleanup] = wire.CleanupCompact
	}
	return jsonReply(wire.TopicSettings{Attributes: attributes}, true)
}

// withAttributes applies a list such as "+message.type=FIFO" to a topic's shape.
func (c TopicConfig) withAttributes(list string) TopicConfig {
	for item := range strings.SplitSeq(list, ",") {
		switch name, value, _ := strings.Cut(item, "="); name {
		case "+" + wire.AttributeType:
			c.Type = value
		case "+" + wire.AttributeCleanup:
			c.Compacted = value == wire.CleanupCompact
		}
	}
	return c
}
