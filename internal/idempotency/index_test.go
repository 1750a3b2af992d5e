package idempotency_test

import (
	"testing"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

func withSettings(t *testing.T, settings map[string]string, test func(*rig)) {
	simtest.Run(t, testcluster.Config{Settings: settings}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic(topic, 1)
		test(&rig{World: w, t: t, one: w.Sidecar(simtest.Options{}), two: w.Sidecar(simtest.Options{}), a: w.Brokers()[0], b: w.Brokers()[1]})
	})
}

func TestTheRocksDBIndexFindsAnIDAndGetsTimeToCatchUp(t *testing.T) {
	withSettings(t, map[string]string{wire.SettingIndexRocksDB: "true", wire.SettingIndexFileRead: "false"}, func(r *rig) {
		r.endUnknown(testcluster.StoreThenHangUp(), msg("x"))
		want(r.t, send(r.two, msg("x")), "replayed")

		r.endUnknown(testcluster.HangUp(), msg("y"))
		wantUnsure(r.t, send(r.two, msg("y")), "indexing")
		r.Pass(100 * time.Second)
		want(r.t, send(r.two, msg("y")), "stored")
		r.wantStored("x y")
	})
}

func TestABrokerWithoutAnIndexCannotRuleAMessageOut(t *testing.T) {
	for _, setting := range []string{wire.SettingIndex, wire.SettingIndexFileRead, wire.SettingIndexFileWrite} {
		withSettings(t, map[string]string{setting: "false"}, func(r *rig) {
			r.endUnknown(testcluster.HangUp(), msg("x"))
			wantUnsure(r.t, send(r.two, msg("x")), setting)
		})
	}
}

func TestADelayLevelIsAwaitedForAsLongAsTheBrokerHoldsIt(t *testing.T) {
	withSettings(t, map[string]string{wire.SettingDelayLevels: "1m"}, func(r *rig) {
		delayed := msg("x")
		delayed.DelayLevel = 1
		r.endUnknown(testcluster.StoreThenHangUp(), delayed)
		wantUnsure(r.t, send(r.two, delayed), "only once it is due")
		r.Pass(time.Minute)
		want(r.t, send(r.two, delayed), "replayed")
		r.wantStored("x")
	})
}
