package main

import (
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

func TestTheCheckFindsEachBrokenPromise(t *testing.T) {
	message := harness.Message{ID: "7F", Body: []byte(`{"id":"a"}`), Properties: map[string]string{"GATEWAY_TRANSACTION": "a"}}
	for _, c := range []struct {
		reply       string
		row         bool
		copies      int
		down        victim
		wantInError string
	}{
		{`{"state":"committed","id":"7F"}`, true, 1, "", ""},
		{`{"state":"committed","id":"7F"}`, true, 2, redisKept, ""},
		{`{"state":"committed","id":"7F"}`, true, 2, sidecar, "without a cause"},
		{`{"state":"committed","id":"80"}`, true, 1, "", "does not fit"},
		{`{"state":"prepared"}`, true, 0, "", "has no message"},
		{`{"state":"prepared"}`, false, 1, "", "no order"},
		{`{"state":"committed"}`, false, 0, "", "after the replies"},
		{`{"outcome":"not_stored"}`, true, 1, "", "after the replies"},
	} {
		h := history{transactions: map[string]*transaction{}, commits: map[string][]*commit{}}
		h.outages = []outage{{victim: c.down, began: time.Now().Add(-time.Millisecond), ended: time.Now()}}
		h.noteReply("a", false, &harness.Reply{Body: []byte(c.reply)})
		var rows []string
		var messages []harness.Message
		if c.row {
			rows = []string{"a"}
		}
		for range c.copies {
			h.noteCommit("7F", 0)
			messages = append(messages, message)
		}
		_, violations := h.check(rows, messages)
		if got := strings.Join(violations, "\n"); (got == "") != (c.wantInError == "") || !strings.Contains(got, c.wantInError) {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestALateCopyNeedsAnotherBrokerWhileTheFirstIsDown(t *testing.T) {
	first, second := time.Now(), time.Now().Add(time.Minute)
	for brokers, explained := range map[[2]string]bool{{"b", "a"}: true, {"b", "b"}: false, {"a", "a"}: false} {
		h := history{
			commits: map[string][]*commit{"": {{at: first}, {at: second}}},
			outages: []outage{{victim: redisKept, began: first, ended: first}, {broker, second.Add(-time.Second), second, brokers[1]}},
		}
		cause := h.causeOfCopy([]harness.Message{{Queue: harness.Queue{Broker: "a"}, StoredAt: first}, {Queue: harness.Queue{Broker: brokers[0]}, StoredAt: second}})
		if (cause != "") != explained {
			t.Errorf("a copy at %s while %s is down has the cause %q", brokers[0], brokers[1], cause)
		}
	}
}

func TestALateCopyNeedsRedisToLackTheFirstCommit(t *testing.T) {
	first := time.Now()
	between, second := first.Add(30*time.Second), first.Add(time.Minute)
	for down, explained := range map[victim]bool{redisWiped: true, redisKept: false} {
		h := history{
			commits: map[string][]*commit{"": {{at: first}, {at: second}}},
			outages: []outage{{victim: down, began: between, ended: between}, {broker, second.Add(-time.Second), second, "a"}},
		}
		cause := h.causeOfCopy([]harness.Message{{Queue: harness.Queue{Broker: "a"}, StoredAt: first}, {Queue: harness.Queue{Broker: "b"}, StoredAt: second}})
		if (cause != "") != explained {
			t.Errorf("with %s down between the commits, the cause is %q", down, cause)
		}
	}
}
