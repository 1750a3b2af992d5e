package testcluster_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/testcluster"
)

// Three bodies from tenKB fit, and four do not.
const roomForThree = 35_000

func tenKB(letter string) string { return strings.Repeat(letter, 10_000) }

func TestOldestMessagesAreDroppedAndOffsetsContinue(t *testing.T) {
	inFakeTime(t, testcluster.Config{MaxBytes: roomForThree}, func(c *client) {
		for _, letter := range []string{"a", "b", "c", "d", "e"} {
			c.expect(message(topic, tenKB(letter)), wire.ReplySuccess)
		}
		c.expectStored(tenKB("c"), tenKB("d"), tenKB("e"))
		if offset := c.cluster.Messages(topic)[0].Offset; offset != 2 {
			c.Errorf("the oldest offset is %d, want 2", offset)
		}

		c.expect(message("other", tenKB("f")), wire.ReplySuccess)
		c.expectStored(tenKB("d"), tenKB("e"))
		c.cluster.DeleteTopic("other")
		c.expect(message(topic, tenKB("g")), wire.ReplySuccess)
		c.expectStored(tenKB("d"), tenKB("e"), tenKB("g"))
	})
}

func TestTinyMessagesAreBoundedToo(t *testing.T) {
	inFakeTime(t, testcluster.Config{MaxBytes: 3000, Version: wire.Version497}, func(c *client) {
		for range 100 {
			c.expect(message(topic, "x"), wire.ReplySuccess)
		}
		if held := len(c.cluster.Messages(topic)); held == 0 || held > 10 {
			c.Errorf("the topic holds %d messages, want 1 to 10", held)
		}
	})
}

func TestDelayedMessagesAreRefusedRatherThanDropped(t *testing.T) {
	inFakeTime(t, testcluster.Config{MaxBytes: roomForThree}, func(c *client) {
		c.expect(delayed(tenKB("a"), time.Second), wire.ReplySuccess)
		c.expect(delayed(tenKB("b"), time.Second), wire.ReplySystemError)
		for _, letter := range []string{"c", "d", "e"} {
			c.expect(message(topic, tenKB(letter)), wire.ReplySuccess)
		}
		c.expectStored(tenKB("d"), tenKB("e"))
		time.Sleep(time.Second)
		synctest.Wait()
		c.expectStored(tenKB("d"), tenKB("e"), tenKB("a"))
		c.expect(delayed(tenKB("b"), time.Second), wire.ReplySuccess)
	})
}

func TestDelayedMessagesArriveByDueTimeAndThenInOrder(t *testing.T) {
	inFakeTime(t, testcluster.Config{}, func(c *client) {
		for _, body := range []string{"3", "1", "22", "2", "11"} {
			c.expect(delayed(body, time.Duration(body[0]-'0')*time.Second), wire.ReplySuccess)
		}
		time.Sleep(time.Minute)
		c.expectStored("1", "11", "22", "2", "3")
	})
}

func TestTopicsAreBounded(t *testing.T) {
	inFakeTime(t, testcluster.Config{MaxTopics: 2}, func(c *client) {
		c.expect(message("second", "x"), wire.ReplySuccess)
		if remark := c.expect(message("third", "x"), wire.ReplyNoPermission).Remark; !strings.Contains(remark, "at most 2 topics") {
			c.Errorf("the refusal %q does not name the limit", remark)
		}
		c.expect(message("second", "x"), wire.ReplySuccess)
		c.cluster.DeleteTopic("second")
		c.expect(message("third", "x"), wire.ReplySuccess)
	})
}

func TestDamageReportsBatchesThatBreakARealBroker(t *testing.T) {
	batch := func(body []byte) *wire.Frame {
		return message(topic, string(body), wire.Field{Name: wire.SendBatch, Value: "true"})
	}
	withProperties := func(dst []byte, size int) []byte {
		return wire.AppendEntry(dst, wire.Entry{Body: []byte("x"), Properties: wire.AppendProperty(nil, "p", strings.Repeat("v", size-3))})
	}
	valid := withProperties(nil, 32000)
	for cause, body := range map[string][]byte{
		"bytes of properties": withProperties(withProperties(nil, 10), wire.MaxStoredPropertyBytes), // too many with the broker's own
		"a malformed batch":   valid[:100],
		"0 entries":           nil,
	} {
		t.Run(cause, func(t *testing.T) {
			inFakeTime(t, testcluster.Config{Version: wire.Version497}, func(c *client) {
				c.expect(batch(valid), wire.ReplySuccess)
				if err := c.cluster.Damage(); err != nil {
					c.Errorf("a valid batch did damage: %v", err)
				}
				c.expect(batch(body), wire.ReplySystemError)
				if err := c.cluster.Damage(); !strings.Contains(fmt.Sprint(err), cause) {
					c.Errorf("the damage is %v, want %q in it", err, cause)
				}
				c.expectStored("x")
			})
		})
	}
}
