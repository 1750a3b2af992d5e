package rocketmq_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/routecache"
)

func queueData(broker string, perm, writeQueues int) string {
	return fmt.Sprintf(`{"brokerName":%q,"perm":%d,"readQueueNums":8,"writeQueueNums":%d}`, broker, perm, writeQueues)
}

func brokerData(broker, addresses string) string {
	return fmt.Sprintf(`{"cluster":"c","brokerName":%q,"brokerAddrs":%s}`, broker, addresses)
}

func masterData(broker string) string { return brokerData(broker, `{0:"`+broker+`:1"}`) }

func routeBody(more string, parts ...string) string {
	var queues, brokers []string
	for _, part := range parts {
		if strings.Contains(part, `"perm"`) {
			queues = append(queues, part)
		} else {
			brokers = append(brokers, part)
		}
	}
	return `{` + more + `"queueDatas":[` + strings.Join(queues, ",") + `],"brokerDatas":[` + strings.Join(brokers, ",") + `]}`
}

// routeFrom has one NameServer serve each body, or deny the topic for "". It spells the route as
// the masters' addresses and then the partitions.
func routeFrom(t *testing.T, bodies ...string) (spelt string, err error) {
	t.Helper()
	simtest.Run(t, testcluster.Config{NameServers: len(bodies)}, func(t *testing.T, w *simtest.World) {
		for i, body := range bodies {
			if body != "" {
				w.NameServers()[i].Intercept(wire.RequestRoute, testcluster.Always(testcluster.ReplyBody(body)))
			}
		}
		var route routecache.Route
		route, err = wireClient(t, w, rocketmq.Config{}).Lookup(t.Context(), routecache.Query{Topic: testTopic})
		for _, b := range route.Brokers {
			spelt += b.Address + " "
		}
		spelt += "|"
		for _, q := range route.Queues {
			spelt += fmt.Sprintf(" %s/%d", q.Broker, q.ID)
		}
	})
	return spelt, err
}

func TestRouteBecomesPartitions(t *testing.T) {
	a, b, twoOnA, oneOnB := masterData("a"), masterData("b"), queueData("a", 6, 2), queueData("b", 6, 1)
	actingA := brokerData("a", `{0:"a:1"},"enableActingMaster":true`)
	const both, onlyB = "a:1 b:1 | a/0 a/1 b/0", "b:1 | b/0"
	for name, c := range map[string]struct{ body, want string }{
		"sorted as text":      {routeBody("", queueData("b-2", 6, 1), queueData("b-10", 6, 1), masterData("b-2"), masterData("b-10")), "b-10:1 b-2:1 | b-10/0 b-2/0"},
		"no write permission": {routeBody("", queueData("a", 4, 2), oneOnB, a, b), "a:1 b:1 | b/0"},
		"no broker data":      {routeBody("", twoOnA, oneOnB, b), onlyB},
		"no master":           {routeBody("", twoOnA, oneOnB, brokerData("a", `{}`), b), onlyB},
		"slave only":          {routeBody("", twoOnA, oneOnB, brokerData("a", `{1:"slave:1"}`), b), onlyB},
		"nothing but a slave": {routeBody("", twoOnA, brokerData("a", `{1:"slave:1"}`)), "|"},
		"acting master":       {routeBody("", queueData("a", 4, 2), oneOnB, actingA, b), onlyB},
		"true master is back": {routeBody("", twoOnA, oneOnB, actingA, b), both},
		"0 first":             {routeBody("", twoOnA, oneOnB, brokerData("a", `{0:"a:1",1:"slave:1"}`), b), both},
		"0 last":              {routeBody("", oneOnB, twoOnA, b, brokerData("a", `{1:"slave:1",0:"a:1"}`)), both},
		"quoted 0 first":      {routeBody("", twoOnA, oneOnB, brokerData("a", `{"0":"a:1","1":"slave:1"}`), b), both},
		"quoted 0 last":       {routeBody("", oneOnB, twoOnA, b, brokerData("a", `{"1":"slave:1","0":"a:1"}`)), both},
		"orderTopicConf":      {routeBody(`"orderTopicConf":"b:2;a:1",`, twoOnA, oneOnB, a, b), "a:1 b:1 | b/0 b/1 a/0"},
		"ordered, one away":   {routeBody(`"orderTopicConf":"b:2;a:1",`, twoOnA, a), "a:1 | b/0 b/1 a/0"},
		"static topic": {routeBody(`"topicQueueMappingByBroker":{"a":{"epoch":1,"totalQueues":3,"currIdMap":{1:0,2:1}},`+
			`"b":{"epoch":2,"totalQueues":3,"currIdMap":{0:5,2:6}}},`, twoOnA, oneOnB, a, b), "a:1 b:1 | b/0 a/1 b/2"},
	} {
		if got, err := routeFrom(t, c.body); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, c.want)
		}
	}
}

func TestUnusableRouteIsAFailureAndNeverAMissingTopic(t *testing.T) {
	a := masterData("a")
	whole := routeBody("", queueData("a", 6, 2), a)
	for body, cause := range map[string]string{
		whole[:len(whole)-1]:                    "undecodable",
		`{}`:                                    "undecodable",
		routeBody("", queueData("a", 6, -1), a): "queue counts",
		routeBody("", queueData("a", 6, 1<<31-1), a):  "queue counts",
		routeBody(`"orderTopicConf":"a:many",`, a):    "orderTopicConf",
		routeBody(`"orderTopicConf":"a:9999999",`, a): "queue counts",
	} {
		for _, bodies := range [][]string{{body}, {"", body}} {
			if got, err := routeFrom(t, bodies...); err == nil || errors.Is(err, routecache.ErrNotFound) || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q gave %q, %v", bodies, got, err)
			}
		}
	}
}

func TestNameServersThatDisagreeAreMerged(t *testing.T) {
	a, b := masterData("a"), masterData("b")
	twoOnA := routeBody("", queueData("a", 6, 2), a)
	for name, c := range map[string]struct{ other, want string }{
		"union":               {routeBody("", queueData("b", 6, 1), b), "a:1 b:1 | a/0 a/1 b/0"},
		"fewer queues":        {routeBody("", queueData("a", 6, 1), a), "a:1 | a/0"},
		"lesser permission":   {routeBody("", queueData("a", 4, 2), a), "a:1 |"},
		"one lacks the topic": {"", "a:1 | a/0 a/1"},
		"one lacks a master":  {routeBody("", queueData("a", 6, 2), brokerData("a", `{1:"slave:1"}`)), "a:1 | a/0 a/1"},
		"one is cut short":    {twoOnA[:30], "a:1 | a/0 a/1"},
	} {
		bodies := []string{twoOnA, c.other}
		for range 2 {
			if got, err := routeFrom(t, bodies...); err != nil || got != c.want {
				t.Errorf("%s: got %q, %v, want %q", name, got, err, c.want)
			}
			slices.Reverse(bodies)
		}
	}
}

func TestClientWithoutANameServerDoesNotStart(t *testing.T) {
	if _, err := rocketmq.New(rocketmq.Config{}); err == nil || !strings.Contains(err.Error(), "--nameserver") {
		t.Errorf("got %v", err)
	}
}
