package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"syscall"

	"mqgateway/e2e/harness"
)

// A pulsarCluster is two brokers, with ZooKeeper and one bookie.
type pulsarCluster struct{ *harness.Pulsar }

func (p pulsarCluster) String() string { return "Pulsar " + string(p.Version) }

func (p pulsarCluster) flags() []string { return []string{"--pulsar", p.URL()} }

func (p pulsarCluster) addresses() []string {
	return []string{p.Brokers[0].Address, p.Brokers[1].Address}
}

// createTopics turns deduplication on for odd seeds.
func (p pulsarCluster) createTopics(ctx context.Context, t *scheduleRun) error {
	_, err := p.Admin(ctx, http.MethodPost, "namespaces/public/default/deduplication", strconv.FormatBool(t.seed%2 == 1))
	for _, topic := range t.allTopics() {
		err = errors.Join(err, p.CreateTopic(ctx, topic, t.partitionsOf(topic)))
	}
	return err
}

// read takes the publish time for the time of storing, which Pulsar does not keep.
func (p pulsarCluster) read(ctx context.Context, topic string) (messages []harness.Message, err error) {
	held, err := p.Read(ctx, topic)
	for _, m := range held {
		at, parseErr := pulsarPlace(m.MessageID)
		err = errors.Join(err, parseErr)
		messages = append(messages, harness.Message{
			Queue: at.queue, Offset: at.offset, ID: m.Properties["GATEWAY_ID"], Body: m.Body, Properties: m.Properties, StoredAt: m.PublishedAt,
		})
	}
	return messages, err
}

// pulsarPlace turns a message id into an offset that rises as the ids of a partition do.
func pulsarPlace(messageID string) (p place, err error) {
	var ledger, entry, index int64
	_, err = fmt.Sscanf(messageID, "%d:%d:%d:%d", &ledger, &entry, &p.queue.ID, &index)
	p.offset = (ledger*1e8+entry)*1e4 + index + 1
	return p, err
}

func pulsarFaults() []fault {
	broker := func(s *activeFault) *harness.PulsarServer { return s.pulsar.Brokers[s.which%2] }
	admin := func(ctx context.Context, s *activeFault, method, path string) error {
		return harness.Await(ctx, func() error {
			_, err := s.pulsar.Admin(ctx, method, path, "")
			return err
		})
	}
	return append(slices.DeleteFunc(faults(), func(f fault) bool { return !slices.Contains([]string{"redis", "gateway", "disk", "proxy"}, f.target) }), []fault{
		{"kill a broker", "broker", func(ctx context.Context, s *activeFault) error {
			return s.kill(ctx, broker(s).Process, broker(s).Restart)
		}},
		{"stop and start a broker", "broker", func(ctx context.Context, s *activeFault) error {
			signalErr := broker(s).Signal(syscall.SIGTERM)
			_, err := broker(s).Wait(ctx)
			return errors.Join(signalErr, err, broker(s).Restart(ctx))
		}},
		{"freeze a broker", "broker", func(ctx context.Context, s *activeFault) error {
			// One that has lost its ZooKeeper session meanwhile would exit.
			return errors.Join(s.freeze(broker(s).Process), broker(s).Revive(ctx))
		}},
		{"freeze the bookie", "broker", func(_ context.Context, s *activeFault) error { return s.freeze(s.pulsar.Bookie) }},
		{"unload the topics", "broker", func(ctx context.Context, s *activeFault) (err error) {
			for _, topic := range []string{s.topics.main, s.topics.spooled, s.topics.main} {
				err = errors.Join(err, admin(ctx, s, http.MethodPut, harness.PulsarTopics+topic+"/unload"))
			}
			return err
		}},
		{"move every topic", "broker", func(ctx context.Context, s *activeFault) error {
			return admin(ctx, s, http.MethodPut, "namespaces/public/default/unload")
		}},
		{"grow a topic", "shape", func(ctx context.Context, s *activeFault) (err error) {
			s.grown++
			for _, topic := range []string{s.topics.main, s.topics.spooled} {
				err = errors.Join(err, s.pulsar.AwaitPartitions(ctx, topic, s.partitionsOf(topic)+s.grown))
			}
			s.wait()
			return err
		}},
		{"delete a topic", "deletion", func(ctx context.Context, s *activeFault) error {
			s.record(func(h *history) { h.deleted = s.topics.deletable })
			err := s.pulsar.AwaitPartitions(ctx, s.topics.deletable, -1)
			s.wait()
			return errors.Join(err, s.pulsar.AwaitPartitions(ctx, s.topics.deletable, s.partitionsOf(s.topics.deletable)))
		}},
	}...)
}
