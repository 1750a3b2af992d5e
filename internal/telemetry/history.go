package telemetry

import (
	"context"
	"strings"
	"time"

	"mqgateway/internal/wait"
)

const (
	// HistoryStep is the time that one sample of a topic's activity covers.
	HistoryStep = 5 * time.Second
	// HistorySteps is how many samples are kept.
	HistorySteps = 60
	// maxErrorBytes bounds what is kept of an error's text.
	maxErrorBytes = 600
)

// A LastError is the latest failure under a topic label.
type LastError struct {
	Topic, Code, Detail string
	At                  time.Time
}

// Activity is what has happened under one topic label.
type Activity struct {
	Topic string
	// Merged is set for the label that stands for all topics without one of their own.
	Merged bool
	// Stored and Failed count messages since the start.
	Stored, Failed int64
	// StoredSteps and FailedSteps count them in each of the last steps, oldest first.
	StoredSteps, FailedSteps [HistorySteps]uint32
	LastError                LastError
}

type history struct {
	stored, failed           int64 // the totals at the last sample
	storedSteps, failedSteps [HistorySteps]uint32
}

// KeepHistory samples the counters until ctx ends, so that the send path never reads a clock for it.
func (c *Counters) KeepHistory(ctx context.Context) {
	for wait.For(ctx, HistoryStep) == nil {
		for _, counters := range c.labels.all() {
			counters.sample()
		}
		c.reclaimLabels()
	}
}

func (c *Counters) reclaimLabels() {
	c.labels.reclaim(func(topic string) bool { return c.routes.Peek(topic) != nil })
}

// Activities returns the labels that have seen a message, in no order.
func (c *Counters) Activities() []Activity {
	var all []Activity
	for _, counters := range c.labels.all() {
		if activity := counters.activity(); activity.Stored+activity.Failed > 0 {
			all = append(all, activity)
		}
	}
	return all
}

func (c *topicCounters) activity() Activity {
	c.mu.Lock()
	defer c.mu.Unlock()
	activity := Activity{
		Topic: c.label, Merged: c.label == otherTopics, Stored: c.stored.Load(), Failed: c.failed(), LastError: c.lastError,
	}
	if c.history != nil {
		activity.StoredSteps, activity.FailedSteps = c.history.storedSteps, c.history.failedSteps
	}
	return activity
}

func (c *topicCounters) sample() {
	c.mu.Lock()
	defer c.mu.Unlock()
	stored, failed := c.stored.Load(), c.failed()
	if stored+failed == 0 {
		return
	}
	if c.history == nil {
		c.history = new(history)
	}
	h := c.history
	push(&h.storedSteps, stored-h.stored)
	push(&h.failedSteps, failed-h.failed)
	h.stored, h.failed = stored, failed
}

func push(steps *[HistorySteps]uint32, count int64) {
	copy(steps[:], steps[1:])
	steps[HistorySteps-1] = uint32(count)
}

// failed needs mu.
func (c *topicCounters) failed() (total int64) {
	for _, count := range c.failures {
		total += count
	}
	return total
}

// noteError copies its texts, which may be slices of a whole request.
func (c *topicCounters) noteError(topic, code, detail string) {
	if len(detail) > maxErrorBytes {
		detail = strings.ToValidUTF8(detail[:maxErrorBytes], "") + "…"
	}
	last := LastError{Topic: strings.Clone(topic), Code: code, Detail: strings.Clone(detail), At: time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastError = last
}
