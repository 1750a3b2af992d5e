package rocketmq_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

func TestDelayLevelsAreTheBrokersOrElseTheFlags(t *testing.T) {
	const levels = "1s 2s 3s 5s 10s 30s 2d"
	for _, hidden := range []bool{false, true} {
		simtest.Run(t, testcluster.Config{Brokers: 1, Version: wire.Version497, Settings: map[string]string{wire.SettingDelayLevels: levels}}, func(t *testing.T, w *simtest.World) {
			w.CreateTopic(testTopic, 1)
			flag := wire.DelayLevels{time.Hour}
			if hidden {
				flag, _ = wire.ParseDelayLevels(levels)
				w.Brokers()[0].Intercept(wire.RequestBrokerConfig, testcluster.Always(testcluster.Reply(wire.ReplySystemError, "AclException")))
			}
			s := w.Sidecar(simtest.Options{NoRedis: true, Client: func(c *rocketmq.Config) { c.DelayLevels = flag }})
			began := time.Now()
			for want, m := range map[time.Duration]producerpool.Message{30 * time.Second: {Delay: 30 * time.Second}, 48 * time.Hour: {DelayLevel: 7}} {
				if r := s.Send(testTopic, m); r.DeliverAt.Sub(began) != want {
					t.Errorf("%+v gave %+v", m, r)
				}
			}
			for code, m := range map[producerpool.Code]producerpool.Message{
				producerpool.CodeInvalidRequest: {DelayLevel: 8}, producerpool.CodeUnsupportedByBroker: {Delay: time.Minute},
			} {
				if got := failureOf(s.Send(testTopic, m).Err); got.Code != code || !strings.Contains(got.Detail, levels) || strings.Contains(got.Detail, "--delay-levels") != hidden {
					t.Errorf("%+v gave %+v", m, got)
				}
			}
			w.Pass(time.Minute)
			if stored := w.Messages(testTopic); len(stored) != 1 || stored[0].StoredAt.Sub(began) != 30*time.Second {
				t.Errorf("the topic holds %+v", stored)
			}
		})
	}
}

func TestSettingsAreAskedForAgainAfterWrongKeys(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1, Settings: map[string]string{wire.SettingDelayLevels: "1m"}}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(testTopic, 1)
		w.Brokers()[0].Intercept(testcluster.AnyCode, testcluster.Times(2, testcluster.Reply(wire.ReplyNoPermission, "check signature failed.")))
		s := w.Sidecar(simtest.Options{NoRedis: true})
		denied, accepted := s.Send(testTopic, producerpool.Message{DelayLevel: 1}), s.Send(testTopic, producerpool.Message{DelayLevel: 1})
		if failureOf(denied.Err).Code != producerpool.CodeBrokerDenied || time.Until(accepted.DeliverAt) != time.Minute {
			t.Errorf("got %+v, and then %+v", denied, accepted)
		}
	})
}

func TestTheBrokerDecidesTheLongestTimer(t *testing.T) {
	simtest.Run(t, testcluster.Config{Settings: map[string]string{wire.SettingMaxTimer: "1728000"}}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{NoRedis: true})
		if r := s.Send(testTopic, producerpool.Message{Delay: 168 * time.Hour}); time.Until(r.DeliverAt) != 168*time.Hour {
			t.Errorf("a week gave %+v", r)
		}
		if got := failureOf(s.Send(testTopic, producerpool.Message{Delay: 21 * 24 * time.Hour}).Err); !strings.Contains(got.Detail, "timerMaxDelaySec") {
			t.Errorf("three weeks gave %+v", got)
		}
	})
}

func TestAReadOnlyMasterIsNotTakenForAnActingMaster(t *testing.T) {
	simtest.Run(t, testcluster.Config{Settings: map[string]string{"enableSlaveActingMaster": "true"}}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(testTopic, 1)
		w.Broker("broker-a").SetTopic(testTopic, testcluster.TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: wire.PermRead})
		client := wireClient(t, w, rocketmq.Config{})
		for _, standIn := range []bool{false, true} {
			if standIn {
				w.NameServers()[0].Intercept(wire.RequestClusterInfo, testcluster.Always(testcluster.ReplyBody(
					`{"brokerAddrTable":{"broker-a":`+brokerData("broker-a", `{1:"`+w.Broker("broker-a").Address()+`"}`)+`}}`)))
			}
			route, err := client.Lookup(t.Context(), routecache.Query{Topic: testTopic})
			if _, live := route.Broker("broker-a"); err != nil || live == standIn || len(route.Queues) != 1 {
				t.Errorf("with a stand-in %v, the route is %+v (%v)", standIn, route, err)
			}
		}
	})
}

func TestAMalformedAddressCanBeMappedAndShared(t *testing.T) {
	simtest.Run(t, testcluster.Config{Brokers: 1}, func(t *testing.T, w *simtest.World) {
		const advertised = "127.0.0.1 # ip:10911"
		w.CreateTopic(testTopic, 1)
		w.Brokers()[0].Advertise(advertised)
		mapped := simtest.Options{Client: func(c *rocketmq.Config) {
			c.BrokerAddresses = map[string]string{advertised: w.Brokers()[0].Address()}
		}}
		w.Sidecar(mapped).Store(testTopic, "")
		w.NameServers()[0].Stop()
		w.Sidecar(mapped).Store(testTopic, "")
	})
}

func TestOnlyNameServersWithoutACommonBrokerGetAWarning(t *testing.T) {
	simtest.Run(t, testcluster.Config{NameServers: 2}, func(t *testing.T, w *simtest.World) {
		warns := func() bool {
			s := w.Sidecar(simtest.Options{NoRedis: true})
			s.Store(testTopic, "")
			w.Pass(time.Minute)
			return s.Logged("may belong to different clusters")
		}
		if w.NameServers()[0].Forget("broker-a"); warns() {
			t.Error("a NameServer that lacks one broker is taken for another cluster's")
		}
		if w.NameServers()[1].Forget("broker-b"); !warns() {
			t.Error("no warning")
		}
	})
}

func behindProxy(t *testing.T, test func(*testing.T, *simtest.World, *simtest.Sidecar)) {
	simtest.Run(t, testcluster.Config{Proxy: true}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(testTopic, 1)
		test(t, w, w.Sidecar(simtest.Options{NoRedis: true, Client: func(c *rocketmq.Config) { c.NameServers = []string{w.Proxy().Address()} }}))
	})
}

func TestAProxysFailureToPassASendOnAnswersNoOtherSend(t *testing.T) {
	behindProxy(t, func(t *testing.T, w *simtest.World, s *simtest.Sidecar) {
		if err := s.Client.Ping(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.Proxy().Intercept(wire.RequestSend, func(r *testcluster.Request) testcluster.Action {
			if r.Opaque >= 0 {
				t.Errorf("a send has the opaque %d", r.Opaque)
			}
			return testcluster.Pass()
		})
		w.Broker("broker-a").Crash()
		for partition, want := range []producerpool.Outcome{producerpool.Unknown, producerpool.Stored} {
			if r := s.Send(testTopic, producerpool.Message{Partition: partition, HasPartition: true}); r.Outcome != want {
				t.Errorf("partition %d gave %+v", partition, r)
			}
		}
	})
}

func TestAProxysReleaseIsNotTakenForTheBrokers(t *testing.T) {
	behindProxy(t, func(t *testing.T, w *simtest.World, s *simtest.Sidecar) {
		w.Proxy().Intercept(wire.RequestMaxOffset, testcluster.Always(testcluster.Reply(wire.ReplySystemError, "no channel")))
		if r := s.Send(testTopic, producerpool.Message{Delay: time.Minute}); r.Outcome != producerpool.NotStored || !strings.Contains(r.Err.Detail, "no channel") {
			t.Errorf("got %+v, %v", r, r.Err)
		}
	})
}

func TestABrokerReturnsOnlyOnceTheProxyFindsIt(t *testing.T) {
	behindProxy(t, func(t *testing.T, w *simtest.World, s *simtest.Sidecar) {
		stale := true
		w.Proxy().Intercept(wire.RequestRoute, func(r *testcluster.Request) testcluster.Action {
			if r.Fields.Get("topic") == "broker-a" && stale {
				stale = false
				return testcluster.Reply(wire.ReplyTopicNotExist, "")
			}
			return testcluster.Pass()
		})
		for _, want := range []int{1, 2} {
			route, err := s.Client.Lookup(t.Context(), routecache.Query{Topic: testTopic, Away: []string{"broker-a"}})
			if err != nil || len(route.Brokers) != want || len(route.Queues) != want {
				t.Errorf("got %+v (%v), want %d brokers", route, err, want)
			}
		}
	})
}

func TestRoutesBehindAProxy(t *testing.T) {
	behindProxy(t, func(t *testing.T, w *simtest.World, s *simtest.Sidecar) {
		lookup := func(q routecache.Query) (routecache.Route, error) {
			q.Topic, q.Create = testTopic, true
			return s.Client.Lookup(t.Context(), q)
		}
		whole, err := lookup(routecache.Query{})
		if err != nil || len(whole.Queues) != 2 {
			t.Fatalf("got %+v (%v)", whole, err)
		}
		w.Broker("broker-a").DeleteTopic(testTopic)
		if route, err := lookup(routecache.Query{Previous: whole}); err != nil || len(route.Brokers) != 2 || len(route.Queues) != 1 {
			t.Errorf("a broker without the topic gave %+v (%v)", route, err)
		}
		w.Broker("broker-a").Stop()
		if route, err := lookup(routecache.Query{Previous: whole}); err != nil || len(route.Brokers) != 1 {
			t.Errorf("a stopped broker gave %+v (%v)", route, err)
		}
		w.Broker("broker-b").DeleteTopic(testTopic)
		for away, gone := range map[string]bool{"broker-a": false, "broker-b": true} {
			if _, err := lookup(routecache.Query{Away: []string{away}}); err == nil || errors.Is(err, routecache.ErrNotFound) != gone {
				t.Errorf("a topic that was last seen on %s gave %v", away, err)
			}
		}
	})
}

func TestABrokerIsNoNameServer(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		s := w.Sidecar(simtest.Options{NoRedis: true, Client: func(c *rocketmq.Config) { c.NameServers = []string{w.Brokers()[0].Address()} }})
		if err := s.Client.Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "not a broker") {
			t.Errorf("got %v", err)
		}
	})
}
