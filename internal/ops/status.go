package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/telemetry"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const maxBrokers = 64

// refusing is the state of a Redis that answers with errors.
const refusing backend.ServerState = "refusing"

// Sources are what the status page reads. Only Redis may be nil.
type Sources struct {
	Version, Fleet string
	Ready          func(context.Context) error
	Counters       *telemetry.Counters
	Pool           *producerpool.Pool
	Routes         *routecache.Cache
	Client         backend.Client
	RedisAddress   string
	Redis          *redisconn.Conn
}

// A status is what page/status.js draws. It holds ages and not times, as the browser's clock may differ.
type status struct {
	Version         string           `json:"version"`
	Fleet           string           `json:"fleet"`
	Unready         string           `json:"unready"`
	PendingBytes    int64            `json:"pendingBytes"`
	MaxPendingBytes int64            `json:"maxPendingBytes"`
	StepSeconds     float64          `json:"stepSeconds"`
	NameServers     []backend.Server `json:"nameServers"`
	Brokers         []backend.Server `json:"brokers"`
	BrokerCount     int              `json:"brokerCount"`
	Redis           []backend.Server `json:"redis"`
	RedisProblem    string           `json:"redisProblem"`
	Topics          []topic          `json:"topics"`
	// TopicCount is how many topics match the filter, shown or not.
	TopicCount int `json:"topicCount"`
}

func (s Sources) status(ctx context.Context, filter string) status {
	out := status{
		Version: s.Version, Fleet: s.Fleet, StepSeconds: telemetry.HistoryStep.Seconds(), Redis: []backend.Server{}, NameServers: s.Client.NameServers(),
	}
	if err := s.Ready(ctx); err != nil {
		out.Unready = err.Error()
	}
	stats, snapshots := s.Pool.Stats(), s.Routes.Snapshots()
	out.PendingBytes, out.MaxPendingBytes = stats.PendingBytes, stats.MaxPendingBytes
	out.Topics, out.TopicCount = s.topics(stats.Topics, snapshots, filter, time.Now())
	out.Brokers, out.BrokerCount = s.brokers(snapshots)
	if s.Redis != nil {
		out.Redis = []backend.Server{{Address: s.RedisAddress, State: backend.NotAnswering}}
		if problem := s.Redis.Problem(); problem != nil {
			if out.RedisProblem = problem.String(); redisconn.IsReply(problem.Err) {
				out.Redis[0].State = refusing
			}
		} else if s.Redis.Up() {
			out.Redis[0].State = backend.Answering
		}
	}
	return out
}

// brokers lists those that the routes in use name.
func (s Sources) brokers(snapshots []*routecache.Snapshot) (shown []backend.Server, count int) {
	named := map[routecache.Broker]struct{}{}
	for _, snapshot := range snapshots {
		for _, broker := range snapshot.Route.Brokers {
			broker.Template = false
			named[broker] = struct{}{}
		}
	}
	all := make([]backend.Server, 0, len(named))
	for broker := range named {
		all = append(all, s.Client.BrokerState(broker))
	}
	slices.SortFunc(all, func(a, b backend.Server) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	return all[:min(len(all), maxBrokers)], len(all)
}
