package producerpool_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"sync/atomic"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// counter is the simplest possible broker: it knows every topic, and numbers what it is sent.
type counter struct {
	ids     atomic.Int64
	offsets []atomic.Int64 // by queue
}

func (c *counter) Lookup(context.Context, routecache.Query) (routecache.Route, error) {
	route := routecache.Route{Brokers: []routecache.Broker{{Name: "counter", Address: "localhost:1"}}}
	for id := range c.offsets {
		route.Queues = append(route.Queues, routecache.Queue{Broker: "counter", ID: id})
	}
	return route, nil
}

func (c *counter) Encode(_ string, m *producerpool.Message, _ *producerpool.TopicConfig) (producerpool.Encoded, error) {
	return producerpool.Encoded{ID: strconv.FormatInt(c.ids.Add(1), 10), Body: m.Payload}, nil
}

func (c *counter) Connect(context.Context, routecache.Broker) (producerpool.Sender, error) {
	return c, nil
}

func (c *counter) Send(_ context.Context, b *producerpool.Batch) producerpool.Verdict {
	n := int64(len(b.Messages))
	return producerpool.Verdict{Outcome: producerpool.Stored, Offset: c.offsets[b.Queue].Add(n) - n}
}

func Example() {
	ctx, broker := context.Background(), &counter{offsets: make([]atomic.Int64, 8)}
	routes, err := routecache.New(routecache.Config{Source: broker})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := producerpool.New(producerpool.Config{Routes: routes, Backend: broker})
	if err != nil {
		log.Fatal(err)
	}

	results, err := pool.Publish(ctx, &producerpool.Request{Topic: "orders", Messages: []producerpool.Message{
		{Key: "order-1001", Payload: []byte("placed")},
		{Key: "customer-42", Payload: []byte("joined")},
		{Key: "order-1001", Payload: []byte("paid")},
	}})
	if err != nil {
		log.Fatal(err) // Nothing was sent.
	}
	for _, r := range results {
		fmt.Println(r.Outcome, "in partition", r.Partition, "at offset", r.Offset)
	}

	if err := pool.Close(ctx); err != nil {
		log.Fatal(err)
	}
	routes.Close()
	// Output:
	// stored in partition 7 at offset 0
	// stored in partition 3 at offset 0
	// stored in partition 7 at offset 1
}
