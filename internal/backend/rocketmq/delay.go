package rocketmq

import (
	"fmt"
	"slices"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// checkDelay refuses a delay that no broker could accept. Other limits depend on the broker's settings.
func checkDelay(m *producerpool.Message, now time.Time) error {
	const tooLong = "it is more than 68 years ahead, which no broker can be set to wait"
	switch {
	case m.Delay > wire.LongestDelay:
		return invalid("delay", tooLong)
	case !m.DeliverAt.IsZero() && m.DeliverAt.Sub(now) > wire.LongestDelay:
		return invalid("deliver_at", tooLong)
	}
	return nil
}

// isDelayed stays true for a spooled message that is overdue, because a Proxy takes only delayed messages for a DELAY topic.
func isDelayed(m *producerpool.Message, now time.Time) bool {
	return m.Delay > 0 || m.DelayLevel > 0 || m.DeliverAt.After(now) || m.FromSpool != nil && !m.DeliverAt.IsZero()
}

func delayField(m *producerpool.Message) string {
	switch {
	case m.DelayLevel > 0:
		return "delay_level"
	case m.Delay > 0:
		return "delay"
	default:
		return "deliver_at"
	}
}

// timerOf returns how far ahead a delay or deliver_at lies.
func timerOf(m *producerpool.Message) time.Duration {
	if m.DeliverAt.IsZero() {
		return m.Delay
	}
	return max(0, time.Until(m.DeliverAt))
}

// A schedule is the property that holds a message back. The zero value holds nothing back.
type schedule struct {
	property string
	value    int64
	due      time.Time
}

// scheduleAt chooses between a timer and a level. A broker would acknowledge both wrong choices:
// 4.9 delivers a timer at once, and every release lowers a level that it does not have.
func (c *Client) scheduleAt(broker routecache.Broker, s *brokerSettings, m *producerpool.Message) (schedule, *producerpool.Error) {
	const roundUp = time.Millisecond - 1
	refuse := func(code producerpool.Code, what string) (schedule, *producerpool.Error) {
		detail := fmt.Sprintf("%s %s: %.300s", c.describe(broker), what, s.levels)
		if s.levelsFromFlag {
			detail += ". The broker does not tell its levels; if it has others, give them in --delay-levels"
		}
		return schedule{}, &producerpool.Error{Code: code, Field: delayField(m), Detail: detail}
	}
	switch level := slices.Index(s.levels, m.Delay) + 1; {
	case m.DelayLevel > len(s.levels):
		return refuse(producerpool.CodeInvalidRequest, fmt.Sprintf("has no level %d; use one from 1 to %d, for these delays", m.DelayLevel, len(s.levels)))
	case m.DelayLevel > 0:
		return schedule{wire.PropertyDelayLevel, int64(m.DelayLevel), time.Now().Add(s.levels.Delay(m.DelayLevel))}, nil
	case m.FromSpool != nil && (s.version < wire.Version500 || s.timersOff):
		if timerOf(m) == 0 {
			return schedule{}, nil
		}
		// A spool keeps the due time, and what is left of it seldom equals a level.
		if level = s.levels.AtLeast(timerOf(m)); level == 0 {
			return refuse(producerpool.CodeUnsupportedByBroker, "has no timers, and the message is due later than its longest delay level")
		}
		return schedule{wire.PropertyDelayLevel, int64(level), time.Now().Add(s.levels.Delay(level))}, nil
	case s.version >= wire.Version500 && m.Delay > 0:
		return schedule{wire.PropertyTimerDelay, (m.Delay + roundUp).Milliseconds(), time.Now().Add(m.Delay)}, nil
	case s.version >= wire.Version500:
		return schedule{wire.PropertyTimerDeliver, m.DeliverAt.Add(roundUp).UnixMilli(), m.DeliverAt}, nil
	case m.Delay > 0 && level > 0:
		return schedule{wire.PropertyDelayLevel, int64(level), time.Now().Add(m.Delay)}, nil
	}
	return refuse(producerpool.CodeUnsupportedByBroker, "is older than RocketMQ 5.0 and has no timers; use delay_level, or one of these delays")
}

// LongestDelay is how long a broker may keep the message out of its topic, by all the delay
// levels that the client knows of.
func (c *Client) LongestDelay(m *producerpool.Message) time.Duration {
	levels, timer := c.longestLevels.Load(), timerOf(m)
	if m.DelayLevel > 0 {
		return levels.Delay(m.DelayLevel)
	}
	if m.FromSpool == nil || timer == 0 {
		return timer
	}
	if level := levels.AtLeast(timer); level > 0 {
		return levels.Delay(level)
	}
	return timer
}

// noteLevels keeps the longest delay that any broker has for each level.
func (c *Client) noteLevels(levels wire.DelayLevels) {
	for {
		old := c.longestLevels.Load()
		longest := make(wire.DelayLevels, max(len(*old), len(levels)))
		for i := range longest {
			longest[i] = max(old.Delay(i+1), levels.Delay(i+1))
		}
		if c.longestLevels.CompareAndSwap(old, &longest) {
			return
		}
	}
}
