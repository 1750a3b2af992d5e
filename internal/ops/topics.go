package ops

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"mqgateway/internal/spool"
	"mqgateway/internal/telemetry"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	maxTopics = 50
	// A topic that is alone on the page has room for more partitions.
	maxPartitions, maxPartitionsAlone = 64, 1024
	// recently is how long an error keeps its topic at the top.
	recently = telemetry.HistorySteps * telemetry.HistoryStep
	// failingFor is how long an error puts its topic above those with older ones.
	failingFor = 15 * time.Second
	// stuckAfter is how long a message must be pending to count as a backlog.
	stuckAfter = time.Second
)

type topic struct {
	Name string `json:"name"`
	// Merged marks the entry for all names that have no history of their own.
	Merged bool   `json:"merged"`
	Stored uint64 `json:"stored"`
	Failed uint64 `json:"failed"`
	// The steps are empty for a topic without a history.
	StoredSteps   []uint32    `json:"storedSteps"`
	FailedSteps   []uint32    `json:"failedSteps"`
	LastError     *lastError  `json:"lastError"`
	Pending       int         `json:"pending"`
	OldestSeconds float64     `json:"oldestSeconds"`
	Route         *route      `json:"route"`
	Spool         *topicSpool `json:"spool"`
}

type lastError struct {
	Topic      string  `json:"topic"`
	Code       string  `json:"code"`
	Detail     string  `json:"detail"`
	AgeSeconds float64 `json:"ageSeconds"`
}

type route struct {
	Source         routecache.Origin `json:"source"`
	AgeSeconds     float64           `json:"ageSeconds"`
	PausedSeconds  float64           `json:"pausedSeconds"`
	MaxPending     int               `json:"maxPending"`
	MaxAcross      int               `json:"maxAcross"`
	PartitionCount int               `json:"partitionCount"`
	Partitions     []partition       `json:"partitions"`
}

type partition struct {
	Number   int    `json:"number"`
	Broker   string `json:"broker"`
	Queue    int    `json:"queue"`
	Writable bool   `json:"writable"`
	Pending  int    `json:"pending"`
}

// A candidate is what is known of a topic. Any part may be missing.
type candidate struct {
	name     string
	stats    *producerpool.TopicStats
	snapshot *routecache.Snapshot
	activity *telemetry.Activity
	spooled  spool.TopicStats

	// failing is a problem that has not ended.
	failing, hasProblem bool
	traffic             uint64
}

// topics chooses those that are failing, those with other problems, and then the busiest. Each group is sorted by name, so that rows do not jump.
func (config Config) topics(candidates []*candidate, now time.Time) (shown []topic, count int) {
	for _, c := range candidates {
		c.rank(now)
	}
	slices.SortFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(trueFirst(a.failing, b.failing), trueFirst(a.hasProblem, b.hasProblem), cmp.Compare(b.traffic, a.traffic), cmp.Compare(a.name, b.name))
	})
	chosen := candidates[:min(len(candidates), maxTopics)]
	slices.SortFunc(chosen, func(a, b *candidate) int {
		return cmp.Or(trueFirst(!a.merged(), !b.merged()), trueFirst(a.failing, b.failing), trueFirst(a.hasProblem, b.hasProblem), cmp.Compare(a.name, b.name))
	})
	limit := maxPartitions
	if len(chosen) == 1 {
		limit = maxPartitionsAlone
	}
	shown = make([]topic, len(chosen))
	for i, c := range chosen {
		shown[i] = c.describe(now)
		if c.snapshot != nil {
			shown[i].Route = describeRoute(config.Pool.View(c.snapshot), limit, now)
		}
	}
	return shown, len(candidates)
}

// gather keeps the names that contain the filter. If a name equals the filter, it keeps only that one.
func gather(
	stats []producerpool.TopicStats, snapshots []*routecache.Snapshot, activities []telemetry.Activity, spooled []spool.TopicStats, filter string,
) []*candidate {
	byName := map[string]*candidate{}
	of := func(name string) *candidate {
		if byName[name] == nil {
			byName[name] = &candidate{name: name}
		}
		return byName[name]
	}
	for _, snapshot := range snapshots {
		of(snapshot.Topic).snapshot = snapshot
	}
	for i := range activities {
		of(activities[i].Topic).activity = &activities[i]
	}
	for _, one := range spooled {
		of(one.Topic).spooled = one
	}
	for i := range stats {
		if byName[stats[i].Topic] != nil || stats[i].Pending > 0 {
			of(stats[i].Topic).stats = &stats[i]
		}
	}
	if exact := byName[filter]; exact != nil {
		return []*candidate{exact}
	}
	var matches []*candidate
	filter = strings.ToLower(filter)
	for name, c := range byName {
		if strings.Contains(strings.ToLower(name), filter) {
			matches = append(matches, c)
		}
	}
	return matches
}

func (c *candidate) merged() bool { return c.activity != nil && c.activity.Merged }

func (c *candidate) rank(now time.Time) {
	sinceError := now.Sub(c.lastError().At)
	c.failing = sinceError < failingFor || c.spooled.Stalled || c.stats != nil && c.stats.OldestPending > stuckAfter
	c.hasProblem = sinceError < recently || c.spooled.DeadLetters > 0 || c.snapshot != nil && c.snapshot.PausedUntil.After(now)
	if c.activity != nil {
		for _, stored := range c.activity.StoredSteps {
			c.traffic += uint64(stored)
		}
	}
}

func (c *candidate) lastError() telemetry.LastError {
	switch {
	case c.spooled.LastError != nil:
		cause := c.spooled.LastError
		return telemetry.LastError{Topic: c.name, Code: string(cause.Code), Detail: cause.Detail, At: c.spooled.LastErrorAt}
	case c.activity != nil:
		return c.activity.LastError
	case c.stats != nil && c.stats.LastError != nil:
		cause := c.stats.LastError
		return telemetry.LastError{Topic: c.name, Code: string(cause.Code), Detail: cause.Detail, At: c.stats.LastErrorAt}
	default:
		return telemetry.LastError{}
	}
}

func (c *candidate) describe(now time.Time) topic {
	out := topic{Name: c.name, Merged: c.merged(), StoredSteps: []uint32{}, FailedSteps: []uint32{}}
	if stats := c.stats; stats != nil {
		out.Pending, out.OldestSeconds = stats.Pending, stats.OldestPending.Seconds()
		out.Stored, out.Failed = stats.Stored, stats.NotStored+stats.Unknown
	}
	if activity := c.activity; activity != nil {
		out.Stored, out.Failed = uint64(activity.Stored), uint64(activity.Failed)
		out.StoredSteps, out.FailedSteps = activity.StoredSteps[:], activity.FailedSteps[:]
	}
	if s := c.spooled; s.Messages+s.DeadLetters > 0 {
		out.Spool = &topicSpool{Messages: s.Messages, DeadLetters: s.DeadLetters, OldestSeconds: s.Oldest.Seconds(), Stalled: s.Stalled}
	}
	if last := c.lastError(); last.Code != "" {
		out.LastError = &lastError{Topic: last.Topic, Code: last.Code, Detail: last.Detail, AgeSeconds: now.Sub(last.At).Seconds()}
	}
	return out
}

// describeRoute shows at most limit partitions: the fullest, and then those that take no writes.
func describeRoute(view *producerpool.TopicView, limit int, now time.Time) *route {
	partitions := make([]partition, len(view.Partitions))
	for i, p := range view.Partitions {
		partitions[i] = partition{Number: i, Broker: p.Broker, Queue: p.Queue, Writable: p.Writable, Pending: p.Pending}
	}
	if len(partitions) > limit {
		slices.SortStableFunc(partitions, func(a, b partition) int {
			return cmp.Or(cmp.Compare(b.Pending, a.Pending), trueFirst(!a.Writable, !b.Writable))
		})
		partitions = partitions[:limit]
		slices.SortFunc(partitions, func(a, b partition) int { return cmp.Compare(a.Number, b.Number) })
	}
	return &route{
		Source: view.Snapshot.Origin, AgeSeconds: now.Sub(view.Snapshot.FetchedAt).Seconds(),
		PausedSeconds: max(0, view.Snapshot.PausedUntil.Sub(now).Seconds()),
		MaxPending:    view.Settings.MaxPending, MaxAcross: view.Settings.MaxPendingAcrossPartitions,
		PartitionCount: len(view.Partitions), Partitions: partitions,
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
