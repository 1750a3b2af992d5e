package embedded

import (
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

const propertyTimerSeconds = "TIMER_DELAY_SEC"

// timerProperty returns the timer property that takes precedence, if there is any.
func timerProperty(properties map[string]string) (name, value string) {
	for _, name := range [...]string{propertyTimerSeconds, wire.PropertyTimerDelay, wire.PropertyTimerDeliver} {
		if value := properties[name]; value != "" {
			return name, value
		}
	}
	return "", ""
}

// dueTime is zero for a message that is delivered at once.
func (b *Broker) dueTime(properties map[string]string) (time.Time, *wire.Frame) {
	now := time.Now()
	if text := properties[wire.PropertyDelayLevel]; text != "" {
		level, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return time.Time{}, refusal(wire.ReplySystemError, "java.lang.NumberFormatException: For input string: %q", text)
		}
		if level > 0 {
			return now.Add(b.cluster.settings.delayLevels.Delay(int(level))), nil
		}
	}
	name, text := timerProperty(properties)
	if name == "" || !b.cluster.is5x() {
		return time.Time{}, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	milliseconds := float64(n) // cannot overflow below
	switch name {
	case propertyTimerSeconds:
		milliseconds *= 1000
	case wire.PropertyTimerDeliver:
		milliseconds -= float64(now.UnixMilli())
	}
	switch longest := b.cluster.settings.maxTimer.Milliseconds(); {
	case err != nil || milliseconds > float64(longest):
		return time.Time{}, refusal(wire.ReplyMessageIllegal,
			"timer message illegal, the delay time should not be bigger than the max delay %dms", longest)
	case milliseconds <= 0:
		return time.Time{}, nil
	}
	return now.Add(time.Duration(milliseconds) * time.Millisecond), nil
}

// schedule returns a refusal, or nil.
func (b *Broker) schedule(message *record) *wire.Frame {
	if !b.cluster.store.schedule(message) {
		return refusal(wire.ReplySystemError, "timer message is under flow control: delayed messages fill the embedded cluster's memory")
	}
	b.delayed++
	select {
	case b.cluster.rescheduled <- struct{}{}:
	default:
	}
	return nil
}
