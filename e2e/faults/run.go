package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
	"mqgateway/internal/wait"
)

const (
	// Read queues stay at the most that a topic ever has, so that shrinking hides no message.
	writeQueues, readQueues = 3, 6
	maxPending              = 600
	maxPendingBytes         = 8 << 20
	shutdownDelay           = 3 * time.Second
	// recoveryTime outlasts the 30 s for which an unanswered request holds its partition.
	recoveryTime = time.Minute
)

// brokers are a cluster of either kind.
type brokers interface {
	fmt.Stringer
	// flags lead a gateway to the cluster. addresses are those that its brokers advertise.
	flags() []string
	addresses() []string
	createTopics(context.Context, *scheduleRun) error
	read(ctx context.Context, topic string) ([]harness.Message, error)
}

// A scheduleRun is the run of one schedule: fresh gateways, Redis and topics on a cluster that outlives it.
type scheduleRun struct {
	seed    uint64
	brokers brokers
	// One of these two is behind brokers.
	cluster *harness.Cluster
	pulsar  *harness.Pulsar
	// grown counts the partitions that were added for good.
	grown    int
	redis    *harness.Redis
	gateways []*harness.Gateway
	proxies  []*proxy
	volume   *harness.Volume
	client   *http.Client
	topics   struct {
		main, deletable, spooled string
		// only holds two small topics. On RocketMQ each is on one master alone.
		only [2]string
	}

	mu      sync.Mutex
	history history
}

func (t *scheduleRun) record(change func(*history)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.history)
}

func (t *scheduleRun) reportViolation(format string, args ...any) {
	t.record(func(h *history) { h.liveViolations = append(h.liveViolations, fmt.Sprintf(format, args...)) })
}

func (t *scheduleRun) crashed(gateway int, at time.Time) {
	t.record(func(h *history) { h.crashes = append(h.crashes, crash{gateway, at}) })
}

func (t *scheduleRun) allTopics() []string {
	return []string{t.topics.main, t.topics.deletable, t.topics.spooled, t.topics.only[0], t.topics.only[1]}
}

// partitionsOf is the number that the topic begins with.
func (t *scheduleRun) partitionsOf(topic string) int {
	if slices.Contains(t.topics.only[:], topic) {
		return writeQueues
	}
	return 2 * writeQueues
}

func (t *scheduleRun) open(ctx context.Context, lab *harness.Lab) (err error) {
	t.topics.spooled = fmt.Sprint("spooled-", t.seed)
	t.history = history{
		held: map[string][]harness.Message{}, lost: map[int]int{}, unclean: map[string]int{}, spoolTopic: t.topics.spooled, resent: map[int]int{},
	}
	t.client = &http.Client{Timeout: recoveryTime, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	t.topics.main, t.topics.deletable = fmt.Sprint("main-", t.seed), fmt.Sprint("deletable-", t.seed)
	if t.redis, err = lab.StartRedis(ctx); err != nil {
		return err
	}
	args := []string{
		"--redis", t.redis.URL(), "--auto-create=false", "--route-refresh", "1s",
		"--key-hold", []string{"2s", "5m"}[t.seed%2], "--send-timeout", sendTimeout.String(), "--shutdown-delay", shutdownDelay.String(),
		"--max-pending-across-partitions", strconv.Itoa(maxPending), "--max-pending-bytes", fmt.Sprint(maxPendingBytes>>20, "MiB"),
		"--max-message-bytes", "1MiB",
	}
	t.topics.only = [2]string{fmt.Sprint("broker-a-", t.seed), fmt.Sprint("broker-b-", t.seed)}
	if err := t.brokers.createTopics(ctx, t); err != nil {
		return err
	}
	args = append(args, t.brokers.flags()...)
	for _, address := range t.brokers.addresses() {
		p, err := startProxy(address)
		if err != nil {
			return err
		}
		t.proxies, args = append(t.proxies, p), append(args, "--broker-address", p.Mapping())
	}
	for i := range 3 {
		dir, err := t.spoolDir(ctx, lab, i)
		if err != nil {
			return err
		}
		gateway, err := lab.StartGateway(ctx, harness.GatewayConfig{Args: append([]string{"--spool-dir", dir}, args...)})
		if err != nil {
			return err
		}
		t.gateways = append(t.gateways, gateway)
	}
	return nil
}

func (t *scheduleRun) close() {
	for _, gateway := range t.gateways {
		gateway.Kill()
	}
	for _, p := range t.proxies {
		p.Close()
	}
	if t.redis != nil {
		t.redis.Kill()
	}
	if t.volume != nil {
		t.volume.Kill()
	}
	t.client.CloseIdleConnections()
}

// run breaks and repairs under load, and then completes the history.
func (t *scheduleRun) run(ctx context.Context, steps []step, length time.Duration) error {
	callers, stop := t.newCallers(), make(chan struct{})
	plannedEnd := time.Now().Add(length + steps[len(steps)-1].length)
	var load sync.WaitGroup
	for _, c := range callers {
		load.Go(func() { c.run(ctx, plannedEnd, stop) })
	}
	load.Go(func() { t.watchLimits(ctx, stop) })
	err := t.applyFaults(ctx, steps, length)
	close(stop)
	load.Wait()
	if err != nil {
		return err
	}
	for _, c := range callers {
		t.history.messages = append(t.history.messages, c.sent...)
	}

	for i := range t.gateways {
		if err := t.awaitSpool(ctx, i); err != nil {
			return err
		}
		t.awaitRecovery(ctx, i)
	}
	t.awaitOneLayout(ctx)
	for i := range t.gateways {
		if err := t.collectCounters(ctx, i); err != nil {
			return err
		}
	}
	for _, topic := range t.allTopics() {
		err := harness.Await(ctx, func() (err error) {
			t.history.held[topic], err = t.brokers.read(ctx, topic)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *scheduleRun) applyFaults(ctx context.Context, steps []step, length time.Duration) error {
	var group errgroup.Group
	turns := map[string]*sync.Mutex{}
	t.history.healthy = true
	for _, s := range steps {
		f := s.fault
		if turns[f.target] == nil {
			turns[f.target] = new(sync.Mutex)
		}
		turn := turns[f.target]
		t.record(func(h *history) { h.healthy = h.healthy && f.target == "shape" })
		group.Go(func() error {
			if err := wait.For(ctx, s.at); err != nil {
				return err
			}
			turn.Lock()
			defer turn.Unlock()
			w := window{name: f.name, gateway: -1, period: period{began: time.Now()}, hidesOutcomes: f.hidesOutcomes()}
			err := f.do(ctx, &activeFault{scheduleRun: t, which: s.which, length: s.length, wait: func() { _ = wait.For(ctx, s.length) }, window: &w})
			w.ended = time.Now()
			t.record(func(h *history) { h.windows = append(h.windows, w) })
			if err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			return nil
		})
	}
	return errors.Join(wait.For(ctx, length), group.Wait())
}

func (t *scheduleRun) flushRedis(ctx context.Context) error {
	client := redis.NewClient(&redis.Options{Addr: t.redis.Address()})
	defer client.Close()
	return client.FlushAll(ctx).Err()
}

// awaitRecovery requires that the gateway, by itself, stores in every partition and has nothing left pending.
func (t *scheduleRun) awaitRecovery(ctx context.Context, gateway int) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTime)
	defer cancel()
	for _, topic := range t.allTopics() {
		c := &caller{owner: t, topic: topic}
		for partition := range t.partitionsOf(topic) {
			if err := harness.Await(ctx, func() error {
				m := &message{name: fmt.Sprint("after-", len(t.history.messages), "."), topic: topic}
				a, _ := c.post(ctx, gateway, "/messages", url.Values{"partition": {strconv.Itoa(partition)}}, strings.NewReader(m.name))
				if t.history.messages = append(t.history.messages, m); c.note(m, a) != stored {
					return errors.New(m.String())
				}
				return nil
			}); err != nil {
				t.reportViolation("no recovery: partition %d: %v", partition, err)
				return
			}
		}
	}
	if err := harness.Await(ctx, func() error {
		metrics, err := t.scrape(ctx, gateway)
		if pending, bytes := metrics.sum("gateway_pending_messages"), metrics.sum("gateway_pending_bytes"); pending > 0 || bytes > 0 {
			return fmt.Errorf("%d messages and %d bytes are pending", pending, bytes)
		}
		return err
	}); err != nil {
		t.reportViolation("no recovery: gateway %d: %v", gateway, err)
	}
}

// awaitOneLayout requires that the fleet comes to agree. Only then has a sidecar that cut over alone reported that.
func (t *scheduleRun) awaitOneLayout(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTime)
	defer cancel()
	for _, topic := range t.allTopics() {
		if err := harness.Await(ctx, func() error {
			versions := map[int64]bool{}
			for _, gateway := range t.gateways {
				var described struct{ Layout int64 }
				reply, err := gateway.API.Get(ctx, "/v1/topics/"+topic)
				if err != nil {
					return err
				}
				if err := reply.Decode(&described); err != nil || described.Layout == 0 {
					return fmt.Errorf("it is described as %s", reply)
				}
				versions[described.Layout] = true
			}
			if len(versions) > 1 {
				return fmt.Errorf("the sidecars have the layouts %v", versions)
			}
			return nil
		}); err != nil {
			t.reportViolation("no recovery: %s: %v", topic, err)
		}
	}
}

func (t *scheduleRun) watchLimits(ctx context.Context, stop <-chan struct{}) {
	for i := 0; ; i++ {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		metrics, _ := t.scrape(ctx, i%len(t.gateways)) // The gateway may be down or frozen.
		cancel()
		pending, bytes := metrics.sum("gateway_pending_messages", t.topics.main), metrics.sum("gateway_pending_bytes")
		if pending > maxPending || bytes > maxPendingBytes {
			t.reportViolation("past a limit: gateway %d has %d messages and %d bytes pending", i%len(t.gateways), pending, bytes)
		}
		select {
		case <-stop:
			return
		case <-time.After(300 * time.Millisecond):
		}
	}
}

// collectCounters adds a gateway's counters to the history. It is called once before each exit.
func (t *scheduleRun) collectCounters(ctx context.Context, gateway int) error {
	metrics, err := t.scrape(ctx, gateway)
	t.record(func(h *history) {
		h.lost[gateway] += metrics.sum("gateway_queued_lost_total")
		for _, topic := range t.allTopics() {
			h.unclean[topic] += metrics.sum("gateway_cutovers_total", `clean="false"`, topic)
		}
	})
	return err
}

// An exposition is the text of /metrics.
type exposition string

func (t *scheduleRun) scrape(ctx context.Context, gateway int) (exposition, error) {
	reply, err := t.gateways[gateway].Ops.Get(ctx, "/metrics")
	if err != nil {
		return "", err
	}
	if !strings.Contains(string(reply.Body), "\ngateway_pending_bytes") {
		return "", fmt.Errorf("/metrics gave %s", reply)
	}
	return exposition(reply.Body), nil
}

// sum adds up the metric's series whose labels hold the fragments, in that order.
func (e exposition) sum(metric string, fragments ...string) (total int) {
	series := regexp.MustCompile(`(?m)^` + metric + `\b.*` + strings.Join(fragments, ".*") + `.* (\S+)$`)
	for _, match := range series.FindAllStringSubmatch(string(e), -1) {
		value, _ := strconv.ParseFloat(match[1], 64) // The format allows nothing else.
		total += int(value)
	}
	return total
}
