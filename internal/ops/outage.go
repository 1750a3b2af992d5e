package ops

import (
	"fmt"
	"slices"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/spool"
	"mqgateway/producerpool"
)

// noMaster is the state of a broker that has partitions, but no address in any route.
const noMaster backend.ServerState = "no master"

// maxNamed bounds the names in one reason.
const maxNamed = 5

type spoolStatus struct {
	Messages    int64 `json:"messages"`
	DeadLetters int64 `json:"deadLetters"`
	Damaged     int64 `json:"damaged"`
	Bytes       int64 `json:"bytes"`
	MaxBytes    int64 `json:"maxBytes"`
}

type topicSpool struct {
	Messages      int64   `json:"messages"`
	DeadLetters   int64   `json:"deadLetters"`
	OldestSeconds float64 `json:"oldestSeconds"`
	Stalled       bool    `json:"stalled"`
}

func describeSpool(stats spool.Stats) *spoolStatus {
	messages, _ := stats.Backlog()
	return &spoolStatus{Messages: messages, DeadLetters: stats.DeadLetters(), Damaged: stats.Damaged, Bytes: stats.Bytes, MaxBytes: stats.MaxBytes}
}

// whyDegraded returns "" unless a broker in use is down, or the spool is not draining.
func whyDegraded(brokers []producerpool.BrokerStats, topics []spool.TopicStats) string {
	var reasons, down, stalled []string
	for _, broker := range brokers {
		if broker.Down != nil {
			down = append(down, broker.Name)
		}
	}
	for _, topic := range topics {
		if topic.Stalled {
			stalled = append(stalled, topic.Topic)
		}
	}
	if len(down) > 0 {
		reasons = append(reasons, fmt.Sprintf("Brokers that are down: %s.", someOf(down)))
	}
	if len(stalled) > 0 {
		reasons = append(reasons, fmt.Sprintf("The spool is not draining for: %s.", someOf(stalled)))
	}
	return strings.Join(reasons, " ")
}

func someOf(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}

// markDown shows what the pool knows. The client forgets a failed dial, and knows no broker without a master.
func markDown(servers []backend.Server, brokers []producerpool.BrokerStats) []backend.Server {
	for _, broker := range brokers {
		if broker.Down == nil {
			continue
		}
		if at := slices.IndexFunc(servers, func(s backend.Server) bool { return s.Name == broker.Name }); at >= 0 {
			servers[at].State = backend.Unreachable
		} else {
			servers = append(servers, backend.Server{Name: broker.Name, State: noMaster})
		}
	}
	return servers
}
