// Package conformance states, as tests on the wire, what this project assumes about RocketMQ.
// The same cases run against the embedded cluster and against real servers, so the two cannot drift.
package conformance

import (
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Target is a cluster named DefaultCluster, with the masters broker-a and, for Run, broker-b.
type Target struct {
	NameServers []string
	// Version is wire.Version533 or wire.Version497.
	Version int
}

func (t Target) is5x() bool { return t.Version >= wire.Version500 }

// Run checks a cluster with stock settings. It uses topics of its own, so the cluster may be shared,
// but nothing else may change topics meanwhile. For the same reason the cases take turns: two changes at once
// can reach a NameServer under one data version, and it then ignores the second until that broker's next change.
func Run(t *testing.T, target Target) {
	t.Helper()
	for name, test := range map[string]func(*session){
		"reply headers":                    replyHeaders,
		"unknown requests":                 unknownRequests,
		"one-way requests get no reply":    oneWay,
		"an oversized frame ends the call": oversizedFrame,
		"routes":                           routes,
		"cluster info and topic list":      listings,
		"topic life":                       topicLife,
		"topic names":                      topicNames,
		"auto-creation":                    autoCreation,
		"probes":                           probes,
		"single send":                      singleSend,
		"queue ids and permissions":        queueIDs,
		"size limits":                      sizeLimits,
		"missing fields":                   missingFields,
		"batches":                          batches,
		"batch headers":                    batchHeaders,
		"delays":                           delays,
		"timer rules":                      timerRules,
		"pull":                             pulls,
		"query by key":                     queries,
		"stock settings":                   stockSettings,
		"topic attributes":                 topicAttributes,
		"rolled-back batches":              rolledBackBatches,
		"half messages":                    halfMessages,
		"wrong ends":                       wrongEnds,
		"recall is off":                    recallIsOff,
		"frames":                           func(s *session) { CheckFrames(s.T, s.Version, s.record()) },
	} {
		t.Run(name, func(t *testing.T) { test(newSession(t, target)) })
	}
}

// Freezer stops and resumes a broker's process.
type Freezer struct{ Freeze, Thaw func() error }

// RunExclusive checks what affects a whole broker. It needs a cluster that nobody else is using,
// with autoCreateTopicEnable=false and ExclusiveSettings.
func RunExclusive(t *testing.T, target Target, brokerA Freezer) {
	t.Helper()
	t.Run("no auto-creation", func(t *testing.T) { noAutoCreation(newSession(t, target)) })
	t.Run("own settings", func(t *testing.T) { ownSettings(newSession(t, target)) })
	t.Run("acting master", func(t *testing.T) { actingMaster(newSession(t, target)) })
	t.Run("write permission", func(t *testing.T) { writePermission(newSession(t, target)) })
	t.Run("frozen broker", func(t *testing.T) { frozenBroker(newSession(t, target), brokerA) })
}

// RunTransactions checks a cluster with TransactionSettings, which may be shared.
func RunTransactions(t *testing.T, target Target) {
	t.Helper()
	// The topics are created in turn, for the reason given at Run.
	for name, test := range map[string]func(*session){"checks": checks, "giving up": givingUp, "recall": recall} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, target)
			s.createTopic(1)
			t.Parallel()
			test(s)
		})
	}
}

// RunFullDisk checks a broker whose disk is full, or soon will be.
func RunFullDisk(t *testing.T, target Target) {
	t.Helper()
	fullDisk(newSession(t, target))
}

// RunRocksDBIndex checks a broker with indexRocksDBEnable=true and indexFileReadEnable=false.
func RunRocksDBIndex(t *testing.T, target Target) {
	t.Helper()
	rocksDBIndex(newSession(t, target))
}
