package routecache

import "time"

// An Origin says where a route came from.
type Origin string

// The origins of a route.
const (
	FromNameServer Origin = "nameserver"
	FromRedis      Origin = "redis"
	FromTemplate   Origin = "template"
)

// A Snapshot is all that is known of a topic at one moment. It is never changed, by the cache
// or by its readers: a change makes a new Snapshot.
type Snapshot struct {
	Topic  string
	Route  Route
	Origin Origin
	// FetchedAt is when a Source, anywhere in the fleet, last confirmed the route.
	FetchedAt time.Time
	// Layout is what keys hash over until Next starts.
	Layout *Layout
	// Next is the layout scheduled to follow, or nil.
	Next *Layout
	// PausedUntil is zero, or the end of the topic's last pause.
	PausedUntil time.Time
	// Shared reports whether Redis, and so the rest of the fleet, had all of this when it was made.
	Shared bool
}

// A Layout is the list of partitions that keys hash over, with the times of the cut-over to it.
type Layout struct {
	// Version only grows.
	Version int64
	Queues  []Queue

	// HoldAt is when keyed writes under the layout before must stop.
	HoldAt time.Time
	// SettleBy is when those writes must have been answered, for the cut-over to be clean.
	SettleBy time.Time
	// StartAt is when keyed writes under this layout may begin.
	StartAt time.Time
	// Late is set if this process learnt of the layout too late to keep to these times.
	Late bool
}

// LayoutAt returns the layout that applies at the given time.
func (s *Snapshot) LayoutAt(now time.Time) *Layout {
	if s.Next != nil && !now.Before(s.Next.StartAt) {
		return s.Next
	}
	return s.Layout
}
