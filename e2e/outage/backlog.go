package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

const (
	// Each backlog is a little over 1 GiB on disk.
	requests, linesPerRequest, lineBytes = 10_000, 100, 1024
	senders                              = 4

	maxResident = 120_000_000
	maxRestart  = 2 * time.Second
)

// A backlog is spooled evenly over its topics. Its gateway is killed and restarted once it is full.
type backlog struct {
	*servers
	name    string
	topics  int
	gateway *harness.Gateway
}

func (b *backlog) topic(n int) string { return fmt.Sprint(b.name, "-", n%b.topics) }

func (b *backlog) before(ctx context.Context) error {
	for n := range b.topics {
		// Many topics have one queue on one broker, or the brokers would take minutes to make their files.
		config, broker := harness.TopicConfig{WriteQueues: max(1, queues/b.topics)}, b.cluster.Brokers[n%len(b.cluster.Brokers)]
		if err := broker.SetTopic(ctx, b.topic(n), config); err != nil {
			return err
		}
	}
	return nil
}

func (b *backlog) spool(ctx context.Context, n, lines int) error {
	body := bytes.Repeat(append(bytes.Repeat([]byte("x"), lineBytes), '\n'), lines)
	reply, err := b.gateway.API.Do(ctx, http.MethodPost, "/v1/topics/"+b.topic(n)+"/stream?format=lines&ack=spooled", nil, body)
	if err == nil && reply.Status != http.StatusAccepted {
		return fmt.Errorf("%s: %s", b.name, reply)
	}
	return err
}

func (b *backlog) during(ctx context.Context) (err error) {
	if b.gateway, err = b.startGateway(ctx, "--spool-max-bytes", "3GiB", "--auto-create=false"); err != nil {
		return err
	}
	sends, sending := errgroup.WithContext(ctx)
	sends.SetLimit(senders)
	for n := range requests {
		sends.Go(func() error { return b.spool(sending, n, linesPerRequest) })
	}
	if err := sends.Wait(); err != nil {
		return err
	}
	sums, err := b.gateway.Ops.Metrics(ctx, "gateway_spool_bytes")
	if err != nil {
		return err
	}
	fmt.Printf("  %s: %d messages in %d topics take %.2f GiB\n", b.name, requests*linesPerRequest, b.topics, sums["gateway_spool_bytes"]/(1<<30))
	tooLarge := b.checkPeak("filling it")

	b.gateway.Kill()
	began := time.Now()
	if err := b.gateway.Restart(ctx); err != nil {
		return err
	}
	err = b.spool(ctx, 0, 1)
	took := time.Since(began)
	if fmt.Printf("  %s: it accepted again %v after its restart began\n", b.name, took.Round(time.Millisecond)); took > maxRestart {
		err = errors.Join(err, fmt.Errorf("%s: the restart took %v", b.name, took))
	}
	return errors.Join(tooLarge, err)
}

func (b *backlog) checkPeak(when string) error {
	usage, err := b.gateway.Usage()
	if fmt.Printf("  %s: peak resident set %.1f MB, %s\n", b.name, float64(usage.PeakRSS)/1e6, when); usage.PeakRSS >= maxResident {
		return fmt.Errorf("%s: the resident set reached %d bytes", b.name, usage.PeakRSS)
	}
	return err
}

func (b *backlog) after(ctx context.Context) error {
	if b.gateway == nil {
		return fmt.Errorf("%s: its gateway did not start", b.name)
	}
	if err := b.gateway.Ops.AwaitEmptySpool(ctx); err != nil {
		return err
	}
	tooLarge := b.checkPeak("from the restart to the end of the drain")
	// Counting any topic waits until the brokers have indexed all that they hold.
	if _, err := b.cluster.Count(ctx, siteTopic); err != nil {
		return err
	}
	var held int64
	for n := range b.topics {
		count, err := b.cluster.Brokers[n%len(b.cluster.Brokers)].Indexed(ctx, b.topic(n))
		if want := int64(requests * linesPerRequest / b.topics); err != nil || count < want {
			return errors.Join(fmt.Errorf("%s has %d of %d messages", b.topic(n), count, want), err)
		}
		held += count
	}
	fmt.Printf("  %s: the brokers hold %d of the %d messages\n", b.name, held, requests*linesPerRequest+1)
	return tooLarge
}
