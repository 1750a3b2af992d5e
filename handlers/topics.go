package handlers

import (
	"context"
	"fmt"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func (s *server) listTopics(x *exchange) (reply, *api.Problem) {
	if problem := x.refuseQuery(); problem != nil {
		return reply{}, problem
	}
	counts := map[string]producerpool.TopicStats{}
	for _, stats := range s.Pool.Stats().Topics {
		counts[stats.Topic] = stats
	}
	list, now := api.TopicList{Topics: []api.TopicSummary{}}, time.Now()
	for _, snapshot := range s.Routes.Snapshots() {
		if !x.caller.mayUse(snapshot.Topic) {
			continue
		}
		stats := counts[snapshot.Topic]
		summary := api.TopicSummary{
			Topic: snapshot.Topic, Partitions: len(snapshot.LayoutAt(now).Queues),
			Pending: stats.Pending, Stored: stats.Stored, NotStored: stats.NotStored, Unknown: stats.Unknown,
		}
		if last := stats.LastError; last != nil {
			summary.LastError = &api.LastError{Code: api.Code(last.Code), Detail: last.Error(), At: wireTime(stats.LastErrorAt)}
		}
		list.Topics = append(list.Topics, summary)
	}
	return s.jsonReply(list)
}

func (s *server) getTopic(x *exchange) (reply, *api.Problem) {
	var key string
	errs := x.parseParameter("key", func(value string) error { return publish.SetText(&key, value) })
	if problem := errs.Problem(); problem != nil {
		return reply{}, problem
	}
	ctx, cancel := s.lookupContext(x)
	defer cancel()
	view, err := s.Pool.Describe(ctx, x.topic)
	if err != nil {
		problem := publish.ProblemOf(err)
		if s.Spool != nil {
			if waiting := s.Spool(x.topic).Messages; waiting > 0 {
				problem.Detail += fmt.Sprintf(". Messages of this topic in the spool: %d", waiting)
			}
		}
		return reply{}, problem
	}
	topic := s.describe(x.topic, view)
	if key != "" {
		partition, err := view.KeyPartition(key)
		if err != nil {
			return reply{}, publish.ProblemOf(err)
		}
		topic.KeyPartition = &partition
	}
	return s.jsonReply(topic)
}

func (s *server) refreshTopic(x *exchange) (reply, *api.Problem) {
	if problem := x.refuseQuery(); problem != nil {
		return reply{}, problem
	}
	return s.changeTopic(x, s.Routes.Refresh)
}

func (s *server) pauseTopic(x *exchange) (reply, *api.Problem) {
	var options api.PauseOptions
	errs := x.parseParameter("for", func(value string) error { return publish.SetOnce(&options.For, value, publish.ParseDuration) })
	errs.Append(s.validator.Pause(&options)...)
	if problem := errs.Problem(); problem != nil {
		return reply{}, problem
	}
	length := api.DefaultPause
	if options.For != nil {
		length = *options.For
	}
	return s.changeTopic(x, func(ctx context.Context, topic string) (*routecache.Snapshot, error) {
		return s.Routes.Pause(ctx, topic, length)
	})
}

func (s *server) resumeTopic(x *exchange) (reply, *api.Problem) {
	if problem := x.refuseQuery(); problem != nil {
		return reply{}, problem
	}
	return s.changeTopic(x, s.Routes.Resume)
}

// changeTopic replies with the topic as the change left it, and whether the change reached the fleet.
func (s *server) changeTopic(x *exchange, change func(context.Context, string) (*routecache.Snapshot, error)) (reply, *api.Problem) {
	ctx, cancel := s.lookupContext(x)
	defer cancel()
	changed, err := change(ctx, x.topic)
	if err != nil {
		return reply{}, publish.ProblemOf(producerpool.RouteError(err))
	}
	view, err := s.Pool.Describe(ctx, x.topic)
	if err != nil {
		return reply{}, publish.ProblemOf(err)
	}
	topic := s.describe(x.topic, view)
	topic.Shared = new(changed.Shared)
	return s.jsonReply(topic)
}

func (s *server) lookupContext(x *exchange) (context.Context, context.CancelFunc) {
	return context.WithTimeout(x.context(), s.Pool.Settings(x.topic).SendTimeout)
}

func (s *server) describe(name string, view *producerpool.TopicView) *api.Topic {
	now := time.Now()
	topic := &api.Topic{
		Topic:      name,
		Partitions: make([]api.Partition, len(view.Partitions)),
		Limits: api.Limits{
			MaxPending:                 view.Settings.MaxPending,
			MaxPendingAcrossPartitions: view.Settings.MaxPendingAcrossPartitions,
			MaxPendingBytes:            s.maxPendingBytes,
			MaxMessageBytes:            view.Settings.MaxMessageBytes,
			SendTimeoutSeconds:         view.Settings.SendTimeout.Seconds(),
			WhenFull:                   string(view.Settings.WhenFull),
		},
		Route: api.Route{
			Source:     string(view.Snapshot.Origin),
			AgeSeconds: float64(max(0, now.Sub(view.Snapshot.FetchedAt).Milliseconds())) / 1000,
		},
		Layout: view.Layout,
	}
	for i, p := range view.Partitions {
		topic.Partitions[i] = api.Partition{Partition: i, Broker: p.Broker, Queue: p.Queue, Writable: p.Writable, Pending: p.Pending}
	}
	if until := view.Snapshot.PausedUntil; until.After(now) {
		topic.PausedUntil = wireTime(until)
	}
	if s.Spool != nil {
		topic.Spool = new(s.Spool(name))
	}
	return topic
}
