package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mqgateway/e2e/harness"
	"mqgateway/internal/wait"
)

// volumeMiB holds all that one gateway's callers can spool.
const volumeMiB = 64

// spoolDir puts the first gateway's spool on a volume that can be filled, and the others' on disk.
func (t *scheduleRun) spoolDir(ctx context.Context, lab *harness.Lab, gateway int) (dir string, err error) {
	if gateway > 0 {
		return lab.TempDir("spool")
	}
	if t.volume, err = lab.StartVolume(ctx, volumeMiB); err != nil {
		return "", err
	}
	return filepath.Join(t.volume.Path, "spool"), nil
}

// fillDisk also takes the space that the spool frees meanwhile.
func (s *activeFault) fillDisk(ctx context.Context) (err error) {
	for end := time.Now().Add(s.length); time.Now().Before(end) && err == nil; {
		err = errors.Join(s.volume.Fill(), wait.For(ctx, 20*time.Millisecond))
	}
	return errors.Join(err, s.volume.Free())
}

func spooling() url.Values { return url.Values{"ack": {"spooled"}} }

func (c *caller) spoolSingle(ctx context.Context) {
	m := c.compose(1)[0]
	query := m.query()
	query.Set("ack", "spooled")
	if c.random.IntN(2) == 0 {
		query.Set("idempotency_key", m.name)
	}
	a, _ := c.post(ctx, c.gateway, "/messages", query, strings.NewReader(m.name))
	c.note(m, a)
}

func (c *caller) spoolBatch(ctx context.Context) {
	c.postBatch(ctx, c.compose(1+c.random.IntN(150)), spooling())
}

func (c *caller) spoolStream(ctx context.Context) {
	messages := c.compose(1 + c.random.IntN(400))
	c.postStream(ctx, messages, spooling(), strings.NewReader(strings.Join(objects(messages), "\n")))
}

// spoolThenStore uses the same keys with both acks, so its stored messages must wait for its spooled ones.
func (c *caller) spoolThenStore(ctx context.Context) {
	c.postBatch(ctx, c.compose(1+c.random.IntN(10)), spooling())
	c.single(ctx)
}

// awaitSpool requires that the gateway's spool drains by itself, and collects what it logged as sent again.
func (t *scheduleRun) awaitSpool(ctx context.Context, gateway int) error {
	ctx, cancel := context.WithTimeout(ctx, recoveryTime)
	defer cancel()
	if err := t.gateways[gateway].Ops.AwaitEmptySpool(ctx); err != nil {
		t.reportViolation("no recovery: gateway %d: %v", gateway, err)
	}
	logs, err := t.gateways[gateway].AllLogs()
	for _, match := range regexp.MustCompile(`sent again under the same ids.*?"count":(\d+)`).FindAllStringSubmatch(logs, -1) {
		count, _ := strconv.Atoi(match[1]) // The pattern allows nothing else.
		t.history.resent[gateway] += count
	}
	if err != nil {
		return fmt.Errorf("reading the logs of gateway %d: %w", gateway, err)
	}
	return nil
}
