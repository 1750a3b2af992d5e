package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// PulsarTopics begins the admin path of every topic in public/default.
const PulsarTopics = "persistent/public/default/"

// Admin makes a request below /admin/v2/ at a broker that runs. Any status but 2xx is an error.
func (p *Pulsar) Admin(ctx context.Context, method, path, body string) (string, error) {
	for _, b := range p.Brokers {
		if b.running() {
			return p.adminAt(ctx, b, method, path, body)
		}
	}
	return "", errors.New("no broker runs")
}

func (p *Pulsar) adminAt(ctx context.Context, b *PulsarServer, method, path, body string) (string, error) {
	header := http.Header{"Content-Type": {"application/json"}}
	if p.config.Token != "" {
		header.Set("Authorization", "Bearer "+p.config.Token)
	}
	reply, err := b.Web.Do(ctx, method, "/admin/v2/"+path, header, []byte(body))
	if err != nil {
		return "", err
	} else if reply.Status/100 != 2 {
		return "", fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return string(reply.Body), nil
}

// CreateTopic makes one without partitions for 0.
func (p *Pulsar) CreateTopic(ctx context.Context, name string, partitions int) (err error) {
	if partitions == 0 {
		_, err = p.Admin(ctx, http.MethodPut, PulsarTopics+name, "")
	} else {
		_, err = p.Admin(ctx, http.MethodPut, PulsarTopics+name+"/partitions", strconv.Itoa(partitions))
	}
	return err
}

// GrowTopic raises the number of partitions to that.
func (p *Pulsar) GrowTopic(ctx context.Context, name string, partitions int) error {
	_, err := p.Admin(ctx, http.MethodPost, PulsarTopics+name+"/partitions", strconv.Itoa(partitions))
	return err
}

// AwaitPartitions creates or grows a topic, or deletes it for -1, while brokers may fail.
func (p *Pulsar) AwaitPartitions(ctx context.Context, name string, partitions int) error {
	return Await(ctx, func() error {
		path := PulsarTopics + name + "/partitions"
		described, err := p.Admin(ctx, http.MethodGet, path, "")
		switch absent := err != nil && strings.Contains(err.Error(), ": 404 "); {
		case absent && partitions < 0, strings.Contains(described, fmt.Sprintf(`"partitions":%d,`, partitions)):
			return nil
		case absent:
			return p.CreateTopic(ctx, name, partitions)
		case err != nil:
		case partitions < 0:
			_, err = p.Admin(ctx, http.MethodDelete, path+"?force=true", "")
		default:
			err = p.GrowTopic(ctx, name, partitions)
		}
		return err
	})
}

// A PulsarMessage is a stored message as the official Java client sees it.
type PulsarMessage struct {
	// MessageID is ledger:entry:partition:batch_index. Partition is -1 in a topic without any.
	MessageID  string
	Partition  int
	Key        string
	Body       []byte
	Properties map[string]string
	// PublishedAt is by the sender's clock.
	PublishedAt, ReceivedAt time.Time
	// Consumer is set by Share.
	Consumer int
}

// Read returns every message of a topic, by partition and in order.
func (p *Pulsar) Read(ctx context.Context, topic string) ([]PulsarMessage, error) {
	return ask[PulsarMessage](ctx, p.client, request{Op: "read", Topic: topic})
}

// Route makes the Java producer publish with each key, and returns the partitions. hash is a HashingScheme.
func (p *Pulsar) Route(ctx context.Context, topic, hash string, keys []string) ([]int, error) {
	return ask[int](ctx, p.client, request{Op: "route", Topic: topic, Hash: hash, Keys: keys})
}

// Share gives a topic's first messages to three Key_Shared consumers, and returns them in the order of their arrival.
func (p *Pulsar) Share(ctx context.Context, topic string, count int) ([]PulsarMessage, error) {
	return ask[PulsarMessage](ctx, p.client, request{Op: "share", Topic: topic, Count: count})
}
