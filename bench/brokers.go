package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"

	"mqgateway/e2e/harness"
)

// A broker is one real server of either kind.
type broker struct {
	// flags lead a gateway to it, at address. store is the directory that grows with its messages.
	flags          []string
	address, store string
	createTopic    func(ctx context.Context, name string, partitions int) error
	// createTopics is faster for many. It is nil on Pulsar.
	createTopics func(ctx context.Context, names []string, partitions int) error
	// count is the number of messages that it has in these topics.
	count func(ctx context.Context, topics ...string) (int64, error)
	// officials are the servers over its official client.
	officials []program
}

// A program is one of those in servers/, under a name.
type program struct {
	name, dir string
	args      []string
}

// The harness tunes for a quick start; here the broker gets its optimizing compiler.
func jvmFlags() []string { return []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g"} }

func startRocketMQ(ctx context.Context, lab *harness.Lab, version harness.Version) (*broker, error) {
	cluster, err := lab.StartCluster(ctx, harness.ClusterConfig{
		Version: version, Masters: 1, JVMFlags: jvmFlags(),
		BrokerSettings: map[string]string{
			"mappedFileSizeConsumeQueue": "6000000", "maxHashSlotNum": "5000000", "maxIndexNum": "20000000",
			// A stock broker rejects requests after a stall of 200 ms, and the official client gives up on those.
			"waitTimeMillsInSendQueue": "2500", "osPageCacheBusyTimeOutMills": "2500",
		},
	})
	if err != nil {
		return nil, err
	}
	only := cluster.Brokers[0]
	return &broker{
		flags: []string{"--nameserver", cluster.NameServerList()}, address: only.Address(), store: filepath.Join(only.Dir(), "store", "commitlog"),
		createTopic: cluster.CreateTopic, createTopics: cluster.CreateTopics,
		officials: []program{{"official", "official", []string{"-nameserver", cluster.NameServerList()}}},
		count: func(ctx context.Context, topics ...string) (total int64, err error) {
			_, err = cluster.Count(ctx, topic) // Counting any topic waits until the broker has indexed all that it holds.
			for _, name := range topics {
				n, countErr := only.Indexed(ctx, name)
				total, err = total+n, errors.Join(err, countErr)
			}
			return total, err
		},
	}, nil
}

func startPulsar(ctx context.Context, lab *harness.Lab, version harness.Version) (*broker, error) {
	cluster, err := lab.StartPulsar(ctx, harness.PulsarConfig{
		Version: version, JVMFlags: append(jvmFlags(), "-XX:MaxDirectMemorySize=2g"),
		Settings: map[string]string{"dbStorage_writeCacheMaxSizeMb": "512", "journalPreAllocSizeMB": "16"},
	})
	if err != nil {
		return nil, err
	}
	args := []string{"-pulsar", cluster.URL(), "-topic", topic}
	return &broker{
		flags: []string{"--pulsar", cluster.URL()}, address: cluster.Brokers[0].Address, store: cluster.Brokers[0].Dir(),
		createTopic: cluster.CreateTopic,
		officials:   []program{{"send", "officialpulsar", args}, {"async", "officialpulsar", append([]string{"-async"}, args...)}},
		count: func(ctx context.Context, topics ...string) (total int64, err error) {
			for _, name := range topics {
				var stats struct{ MsgInCounter int64 }
				text, err := cluster.Admin(ctx, http.MethodGet, harness.PulsarTopics+name+"/partitioned-stats?perPartition=false", "")
				if err == nil {
					err = json.Unmarshal([]byte(text), &stats)
				}
				if err != nil {
					return 0, err
				}
				total += stats.MsgInCounter
			}
			return total, nil
		},
	}, nil
}
