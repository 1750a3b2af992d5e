package rocketmq_test

import (
	"errors"
	"testing"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const testTopic = "orders"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wireClient returns a Client of the world's cluster, with no cache or pool in front.
func wireClient(t *testing.T, w *simtest.World, config rocketmq.Config) *rocketmq.Client {
	t.Helper()
	config.NameServers, config.Dial = w.NameServerAddresses(), w.Network.Dial
	client, err := rocketmq.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// prepare encodes a message under the default settings, with a payload of its own if it has none.
func prepare(client *rocketmq.Client, m producerpool.Message) (*producerpool.Message, error) {
	if m.Payload == nil {
		m.Payload = []byte("payload")
	}
	settings := producerpool.DefaultTopicConfig()
	var err error
	*m.Encoded(), err = client.Encode(testTopic, &m, &settings)
	return &m, err
}

// attempt sends the messages once to the first queue of broker-a, under the longest layout number.
func attempt(t *testing.T, w *simtest.World, client *rocketmq.Client, messages ...producerpool.Message) producerpool.Verdict {
	t.Helper()
	broker := routecache.Broker{Name: "broker-a", Address: w.Broker("broker-a").Address()}
	batch := &producerpool.Batch{Topic: testTopic, Broker: broker, Layout: 1<<63 - 1}
	for _, m := range messages {
		prepared, err := prepare(client, m)
		if err != nil {
			t.Fatal(err)
		}
		batch.Messages = append(batch.Messages, prepared)
	}
	sender, err := client.Connect(t.Context(), broker)
	if err != nil {
		t.Fatal(err)
	}
	return sender.Send(t.Context(), batch)
}

// failureOf returns the refusal in err, or the zero one.
func failureOf(err error) producerpool.Error {
	if failure, ok := errors.AsType[*producerpool.Error](err); ok && failure != nil {
		return *failure
	}
	return producerpool.Error{}
}
