package producerpool

import (
	"cmp"
	"slices"
	"time"
)

// A Cutover is a topic's change of layout.
type Cutover struct {
	Topic string
	// Layout is the new version.
	Layout int64
	// Clean is false if a message of the old layout may be stored after one of the new.
	Clean bool

	uncleanCause                 string
	partitions, partitionsBefore int
}

// holding reports whether keyed messages wait for the upcoming layout.
func (t *topic) holding(now time.Time) bool {
	return t.upcoming != nil && !now.Before(t.upcoming.HoldAt)
}

// mayCutOver waits for this process's own keyed writes, but only until the layout's SettleBy.
func (t *topic) mayCutOver(now time.Time) bool {
	at := t.upcoming.StartAt
	if t.keyedInFlight > 0 && t.upcoming.SettleBy.After(at) {
		at = t.upcoming.SettleBy
	}
	if now.Before(at) {
		t.wake(at)
		return false
	}
	return true
}

// cutOver enters the upcoming layout, and routes the keyed messages that waited for it again.
func (t *topic) cutOver() {
	old, uncleanCause := t.layout, t.whyUnclean()
	var waiting []*item
	for _, p := range t.partitions {
		for it := p.keyed.head; it != nil; it = it.next {
			waiting = append(waiting, it)
		}
		if p.state == sending && p.attempt.keyed {
			p.attempt.keyed = false
			for _, it := range p.attempt.items {
				it.breakOrder()
			}
		}
		p.broker.maybeStoredAt = time.Time{}
	}
	t.keyedInFlight, t.keyedAnsweredAt = 0, time.Time{}
	t.enterLayout(t.upcoming)
	t.upcoming = t.layoutAfter(t.layout)

	// They were admitted, so they move even where that takes a partition past its limit.
	slices.SortFunc(waiting, func(a, b *item) int { return cmp.Compare(a.sequence, b.sequence) })
	for _, it := range waiting {
		if to := t.partitionOf(it.message); to != nil {
			it.partition.move(it, to)
		} else {
			t.fail(it, partitionGone())
		}
	}

	if len(old.Queues) > 0 {
		t.cutovers = append(t.cutovers, Cutover{
			Topic: t.name, Layout: t.layout.Version, Clean: uncleanCause == "",
			uncleanCause: uncleanCause, partitions: len(t.layout.Queues), partitionsBefore: len(old.Queues),
		})
	}
}

// reportCutover runs outside the topic's mutex, since a log can block and a callback can call the pool.
func (p *Pool) reportCutover(c Cutover) {
	log := p.config.Logger.With("topic", c.Topic, "layout", c.Layout,
		"partitions", c.partitions, "partitions_before", c.partitionsBefore, "clean", c.Clean)
	p.config.OnCutover(c)
	if c.Clean {
		log.Info("cut over to a new layout")
	} else {
		log.Warn("cut over to a new layout, but a message of the old one may be stored after one of the new", "cause", c.uncleanCause)
	}
}

// whyUnclean says why the cut-over is unclean, or "".
func (t *topic) whyUnclean() string {
	switch {
	case t.upcoming.Late:
		return "the layout was learnt too late, or without Redis"
	case t.keyedInFlight > 0, t.keyedAnsweredAt.After(t.upcoming.SettleBy):
		return "a keyed write was not answered in time"
	}
	for _, b := range t.brokers {
		if !b.maybeStoredAt.IsZero() {
			return "a keyed write to " + b.Name + " had an unknown outcome"
		}
	}
	return ""
}
