package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/spool"
	"mqgateway/internal/telemetry"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const maxBrokers = 64

// refusing is the state of a Redis that answers with errors.
const refusing backend.ServerState = "refusing"

// A status is what page/status.js draws. It holds ages and not times, as the browser's clock may differ.
type status struct {
	Version         string           `json:"version"`
	Fleet           string           `json:"fleet"`
	Unready         string           `json:"unready"`
	Degraded        string           `json:"degraded"`
	Spool           *spoolStatus     `json:"spool"`
	PendingBytes    int64            `json:"pendingBytes"`
	MaxPendingBytes int64            `json:"maxPendingBytes"`
	StepSeconds     float64          `json:"stepSeconds"`
	RouteServer     string           `json:"routeServer"`
	NameServers     []backend.Server `json:"nameServers"`
	Brokers         []backend.Server `json:"brokers"`
	BrokerCount     int              `json:"brokerCount"`
	Redis           []backend.Server `json:"redis"`
	RedisProblem    string           `json:"redisProblem"`
	Topics          []topic          `json:"topics"`
	// TopicCount is how many topics match the filter, shown or not.
	TopicCount int `json:"topicCount"`
}

func (config Config) status(ctx context.Context, filter string) status {
	out := status{
		Version: config.Version, Fleet: config.Fleet, StepSeconds: telemetry.HistoryStep.Seconds(), Redis: []backend.Server{},
		RouteServer: config.Client.RouteServer(), NameServers: config.Client.NameServers(),
	}
	if err := config.Ready(ctx); err != nil {
		out.Unready = err.Error()
	}
	stats, snapshots := config.Pool.Stats(), config.Routes.Snapshots()
	out.PendingBytes, out.MaxPendingBytes = stats.PendingBytes, stats.MaxPendingBytes
	var spooled spool.Stats
	if config.Spool != nil {
		spooled = config.Spool.Stats()
		out.Spool = describeSpool(spooled)
	}
	out.Degraded = whyDegraded(stats.Brokers, spooled.Topics)
	out.Topics, out.TopicCount = config.topics(gather(stats.Topics, snapshots, config.Counters.Activities(), spooled.Topics, filter), time.Now())
	out.Brokers, out.BrokerCount = config.brokers(snapshots, stats.Brokers)
	if config.Redis != nil {
		out.Redis = []backend.Server{{Address: config.RedisAddress, State: backend.NotAnswering}}
		if problem := config.Redis.Problem(); problem != nil {
			if out.RedisProblem = problem.String(); redisconn.IsReply(problem.Err) {
				out.Redis[0].State = refusing
			}
		} else if config.Redis.Up() {
			out.Redis[0].State = backend.Answering
		}
	}
	return out
}

// brokers lists those that the routes in use name.
func (config Config) brokers(snapshots []*routecache.Snapshot, stats []producerpool.BrokerStats) (shown []backend.Server, count int) {
	named := map[routecache.Broker]struct{}{}
	for _, snapshot := range snapshots {
		for _, broker := range snapshot.Route.Brokers {
			broker.Name, broker.Template = broker.Server(), false
			named[broker] = struct{}{}
		}
	}
	all := make([]backend.Server, 0, len(named))
	for broker := range named {
		all = append(all, config.Client.BrokerState(broker))
	}
	all = markDown(all, stats)
	slices.SortFunc(all, func(a, b backend.Server) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	return all[:min(len(all), maxBrokers)], len(all)
}
