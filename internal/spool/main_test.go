package spool_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/faultydisk"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

type (
	message = producerpool.Message
	result  = producerpool.Result
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a sidecar with a spool, in fake time. Its brokers refuse for good any payload with "poison" in it.
type rig struct {
	*simtest.Sidecar
	t        *testing.T
	world    *simtest.World
	dir      spool.Dir
	disk     *faultydisk.Disk
	options  simtest.Options
	maxBytes int64

	mu     sync.Mutex
	stored []testcluster.Stored
}

func run(t *testing.T, config testcluster.Config, test func(*testing.T, *rig)) {
	t.Helper()
	r := &rig{disk: faultydisk.New(1), maxBytes: 1 << 30, options: simtest.Options{NoRedis: true, NoAutoCreate: true}}
	config.OnStore = func(m testcluster.Stored) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stored = append(r.stored, m)
	}
	simtest.Run(t, config, func(t *testing.T, w *simtest.World) {
		r.t, r.world = t, w
		w.CreateTopic("orders", 2)
		w.CreateTopic("logs", 2)
		for _, b := range w.Brokers() {
			b.Intercept(wire.RequestSend, refusePoison)
		}
		test(t, r)
	})
}

func refusePoison(request *testcluster.Request) testcluster.Action {
	if bytes.Contains(request.Body, []byte("poison")) {
		return testcluster.Reply(wire.ReplyMessageIllegal, "the message is illegal")
	}
	return testcluster.Pass()
}

// start stops the last sidecar without a drain, and starts one on the same disk.
func (r *rig) start() {
	r.t.Helper()
	if r.Sidecar != nil {
		r.Stop()
	}
	r.options.Spool = func(c *spool.Config) {
		if c.Dir, c.MaxBytes = r.dir, r.maxBytes; r.dir == nil {
			c.Dir = r.disk
		}
	}
	r.Sidecar = r.world.Sidecar(r.options)
}

// reboot cuts the power first, so the last sidecar saves nothing more.
func (r *rig) reboot() {
	r.t.Helper()
	r.disk = r.disk.CutPower()
	r.start()
}

func (r *rig) crashBrokers() {
	for _, b := range r.world.Brokers() {
		b.Crash()
	}
}

// startBrokers restarts those that run.
func (r *rig) startBrokers() {
	r.t.Helper()
	for _, b := range r.world.Brokers() {
		b.Crash()
		if err := b.Start(); err != nil {
			r.t.Fatal(err)
		}
	}
}

func texts(key string, payloads ...string) (messages []message) {
	for _, payload := range payloads {
		messages = append(messages, message{Key: key, Payload: []byte(payload)})
	}
	return messages
}

// numbered returns payloads such as "a3", padded to a size.
func numbered(prefix string, n, size int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, fmt.Sprintf("%-*s", size, fmt.Sprint(prefix, i)))
	}
	return payloads
}

func (r *rig) try(topic string, messages ...message) []result {
	return r.Publish(&producerpool.Request{Topic: topic, Messages: messages, Spool: true})
}

// spool returns the ids of messages that must be accepted.
func (r *rig) spool(topic string, messages ...message) (ids []string) {
	r.t.Helper()
	for _, result := range r.try(topic, messages...) {
		if result.Outcome != producerpool.Spooled {
			r.t.Fatalf("a message to %s is %v: %v", topic, result.Outcome, result.Err)
		}
		ids = append(ids, result.ID)
	}
	return ids
}

// delivered returns the topic's messages in the order in which brokers stored them.
func (r *rig) delivered(topic string) []testcluster.Stored {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.stored), func(m testcluster.Stored) bool { return m.Topic != topic })
}

func (r *rig) payloads(topic string) (all []string) {
	for _, m := range r.delivered(topic) {
		all = append(all, string(m.Body))
	}
	return all
}

func (r *rig) expectPayloads(topic string, want ...string) {
	r.t.Helper()
	if got := r.payloads(topic); !slices.Equal(got, want) {
		r.t.Errorf("%s holds %d messages, %.12q, want %d, %.12q", topic, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// settle passes the time in which a spool delivers all that it can, and removes its files.
func (r *rig) settle() { r.world.Pass(15 * time.Second) }

// expectTrueSizes compares the spool's count with its files.
func (r *rig) expectTrueSizes() {
	r.t.Helper()
	if counted, used := r.Spool.Stats().Bytes, r.disk.Used(); counted != used {
		files, _ := r.disk.List()
		r.t.Errorf("the spool counts %d bytes, and its files have %d: %v", counted, used, files)
	}
}

func (r *rig) deadLetters(topic string) (payloads []string) {
	r.t.Helper()
	files, err := spool.ReadFiles(r.disk, func(string, uint64, string) {})
	if err == nil && slices.Contains(files.Topics(), topic) {
		err = files.EachDead(topic, func(_ *spool.Record, m *message) error {
			payloads = append(payloads, strings.TrimSpace(string(m.Payload)))
			return nil
		})
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return payloads
}

func expectRefusal(t *testing.T, got result, outcome producerpool.Outcome, code producerpool.Code) {
	t.Helper()
	if got.Outcome != outcome || got.Err == nil || got.Err.Code != code {
		t.Errorf("got %v, %+v, want %v, %s", got.Outcome, got.Err, outcome, code)
	}
}

// keyOn returns a key whose partition of orders is on that broker.
func (r *rig) keyOn(broker string) string {
	r.t.Helper()
	view, err := r.Pool.Describe(r.t.Context(), "orders")
	if err != nil {
		r.t.Fatal(err)
	}
	for i := 0; ; i++ {
		if p, _ := view.KeyPartition(fmt.Sprint("key-", i)); view.Partitions[p].Broker == broker {
			return fmt.Sprint("key-", i)
		}
	}
}
