package producerpool

import (
	"log/slog"
	"sync"
)

const (
	// maxLossLines bounds the warnings of one sweep, and maxLossIDs the ids in one warning.
	maxLossLines = 10
	maxLossIDs   = 10
)

// losses gathers the queued messages that failed, for the log. Their callers cannot be told.
type losses struct {
	mu sync.Mutex
	// topics is the order in which the entries of byTopic are logged.
	topics  []string
	byTopic map[string]*loss
}

// A loss has the cause of its first message, since later ones often fail only because of that one.
type loss struct {
	count int
	cause *Error
	ids   []string
}

func (l *losses) add(topic string, result *Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTopic[topic] == nil {
		l.byTopic[topic], l.topics = &loss{cause: result.Err}, append(l.topics, topic)
	}
	lost := l.byTopic[topic]
	if lost.count++; len(lost.ids) < maxLossIDs {
		lost.ids = append(lost.ids, result.ID)
	}
}

// log writes up to maxLossLines warnings, and one more for all the rest.
func (l *losses) log(logger *slog.Logger) {
	l.mu.Lock()
	topics, byTopic := l.topics, l.byTopic
	if len(topics) > 0 {
		l.topics, l.byTopic = nil, map[string]*loss{}
	}
	l.mu.Unlock()

	unlisted := 0
	for i, topic := range topics {
		lost := byTopic[topic]
		if i >= maxLossLines {
			unlisted += lost.count
			continue
		}
		logger.Warn("queued messages were lost, or may have been; ack=spooled keeps messages through an outage",
			"topic", topic, "count", lost.count, "code", string(lost.cause.Code), "cause", lost.cause.Error(), "first_ids", lost.ids)
	}
	if unlisted > 0 {
		logger.Warn("more queued messages were lost than are listed; gateway_queued_lost_total counts them by topic", "count", unlisted)
	}
}
