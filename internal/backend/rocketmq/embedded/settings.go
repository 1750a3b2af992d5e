package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// settings are the brokers' settings, as text and parsed.
type settings struct {
	text        map[string]string
	delayLevels wire.DelayLevels
	maxTimer    time.Duration

	checkInterval, checkAfter time.Duration
	maxChecks                 int
}

func newSettings(config Config) (s settings, err error) {
	s.text = map[string]string{
		wire.SettingDelayLevels:   wire.StockDelayLevels().String(),
		wire.SettingDLedger:       "false",
		wire.SettingIndex:         "true",
		wire.SettingQueryLimit:    strconv.Itoa(maxQueryMessages),
		wire.SettingCheckInterval: "60000",
		wire.SettingCheckAfter:    "6000",
		wire.SettingMaxChecks:     "15",
	}
	if config.Version >= wire.Version500 {
		s.text[wire.SettingMaxTimer] = strconv.Itoa(int(wire.StockMaxTimer.Seconds()))
		s.text[wire.SettingController], s.text[wire.SettingRecall] = "false", "false"
		s.text[wire.SettingCheckInterval] = "30000"
	}
	maps.Copy(s.text, config.Settings)
	if s.delayLevels, err = wire.ParseDelayLevels(s.text[wire.SettingDelayLevels]); err != nil {
		return s, fmt.Errorf("%s: %w", wire.SettingDelayLevels, err)
	}
	number := func(name string) int {
		n, parseErr := strconv.Atoi(cmp.Or(s.text[name], "0"))
		err = errors.Join(err, parseErr)
		return n
	}
	s.maxTimer, s.maxChecks = time.Duration(number(wire.SettingMaxTimer))*time.Second, number(wire.SettingMaxChecks)
	s.checkInterval = time.Duration(number(wire.SettingCheckInterval)) * time.Millisecond
	s.checkAfter = time.Duration(number(wire.SettingCheckAfter)) * time.Millisecond
	return s, err
}

func (s settings) is(name, value string) bool { return s.text[name] == value }

func (s settings) reply() *wire.Frame {
	reply := success()
	for _, name := range slices.Sorted(maps.Keys(s.text)) {
		reply.Body = fmt.Appendf(reply.Body, "%s=%s\n", name, s.text[name])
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

// withAttributes applies a list such as "+message.type=FIFO" to a topic's settings.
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
