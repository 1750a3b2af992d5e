package testcluster_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

func TestActions(t *testing.T) {
	for name, want := range map[string]struct {
		action         testcluster.Action
		code           int
		took           time.Duration
		stored, hungUp bool
	}{
		"Pass":             {action: testcluster.Pass(), stored: true},
		"Reply":            {action: testcluster.Reply(wire.ReplySystemBusy, "busy"), code: wire.ReplySystemBusy},
		"ReplyRaw":         {action: testcluster.ReplyRaw("HTTP/1.1 400 Bad Request\r\n"), code: noAnswer, hungUp: true},
		"Silence":          {action: testcluster.Silence(), code: noAnswer, took: callTimeout},
		"HangUp":           {action: testcluster.HangUp(), code: noAnswer, hungUp: true},
		"StoreThenReply":   {action: testcluster.StoreThenReply(wire.ReplyFlushDiskTimeout, ""), code: wire.ReplyFlushDiskTimeout, stored: true},
		"StoreThenSilence": {action: testcluster.StoreThenSilence(), code: noAnswer, took: callTimeout, stored: true},
		"StoreThenHangUp":  {action: testcluster.StoreThenHangUp(), code: noAnswer, stored: true, hungUp: true},
		"After":            {action: testcluster.Pass().After(time.Second), took: time.Second, stored: true},
		"After, too late":  {action: testcluster.Pass().After(2 * callTimeout), code: noAnswer, took: callTimeout},
		"ReplyAfter":       {action: testcluster.Pass().ReplyAfter(2 * callTimeout), code: noAnswer, took: callTimeout, stored: true},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, testcluster.Config{}, func(c *client) {
				c.broker.Intercept(wire.RequestSend, testcluster.Always(want.action))
				start := time.Now()
				c.expect(message(topic, "x"), want.code)
				synctest.Wait()
				took, stored, hungUp := time.Since(start), len(c.cluster.Messages(topic)) == 1, c.conn.Closed()
				if took != want.took || stored != want.stored || hungUp != want.hungUp {
					c.Errorf("took, stored, hung up: got %v, %t, %t, want %v, %t, %t", took, stored, hungUp, want.took, want.stored, want.hungUp)
				}
			})
		})
	}
}

func TestHooksApplyByCodeAndRunOut(t *testing.T) {
	inFakeTime(t, testcluster.Config{}, func(c *client) {
		c.broker.Intercept(testcluster.AnyCode, testcluster.Always(testcluster.Reply(wire.ReplyGoAway, "")))
		c.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Reply(wire.ReplySystemBusy, "")))
		c.expect(message(topic, "busy"), wire.ReplySystemBusy)
		c.expect(message(topic, "passed"), wire.ReplySuccess)
		c.broker.Intercept(wire.RequestSend, nil)
		c.expect(message(topic, "sent away"), wire.ReplyGoAway)
		c.expectStored("passed")
		if n := c.broker.Requests(wire.RequestSend); n != 3 {
			c.Errorf("counted %d sends, want 3", n)
		}
	})
}

func TestHeldRequestIsCarriedOutAfterItsClientHasGone(t *testing.T) {
	inFakeTime(t, testcluster.Config{}, func(c *client) {
		release := make(chan struct{})
		c.broker.Intercept(wire.RequestSend, testcluster.Always(testcluster.Pass().When(release)))
		c.expect(message(topic, "late"), noAnswer)
		c.conn.Close()
		c.expectStored()
		close(release)
		synctest.Wait()
		c.expectStored("late")
	})
}

func TestReorderLetsAPipelinedSendOvertake(t *testing.T) {
	for on, want := range map[bool][]string{false: {"first", "second"}, true: {"second", "first"}} {
		inFakeTime(t, testcluster.Config{}, func(c *client) {
			c.broker.Reorder(on)
			var senders sync.WaitGroup
			for _, body := range []string{"first", "second"} {
				senders.Go(func() { c.expect(message(topic, body), wire.ReplySuccess) })
				synctest.Wait()
			}
			senders.Wait()
			c.expectStored(want...)
		})
	}
}

func TestCloseEndsEveryWait(t *testing.T) {
	inFakeTime(t, testcluster.Config{}, func(c *client) {
		never := make(chan struct{})
		c.expect(delayed("delayed", time.Hour), wire.ReplySuccess)
		c.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Pass().When(never)))
		c.expect(message(topic, "held"), noAnswer)
		c.broker.Intercept(wire.RequestSend, testcluster.Times(1, testcluster.Pass().ReplyAfter(24*time.Hour)))
		c.expect(message(topic, "unanswered"), noAnswer)
		c.broker.Freeze()
		c.expect(message(topic, "unread"), noAnswer)

		c.cluster.Close()
		time.Sleep(2 * time.Hour)
		c.expectStored("unanswered")
		if err := c.broker.Start(); err == nil {
			c.Error("a broker of a closed cluster started")
		}
	})
}
