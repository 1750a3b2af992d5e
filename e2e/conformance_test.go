package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"mqgateway/e2e/harness"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/conformance"
)

// TestConformance runs on real servers the cases that the embedded cluster passes.
func TestConformance(t *testing.T) {
	eachVersion(t, func(t *testing.T, shared *harness.Cluster) {
		t.Run("shared", func(t *testing.T) {
			if os.Getenv("RECORD_FRAMES") == "1" {
				recordFrames(t, shared)
			}
			conformance.Run(t, conformanceTarget(shared))
		})
		t.Run("exclusive", func(t *testing.T) {
			settings := conformance.ExclusiveSettings(conformanceTarget(shared).Version)
			settings["autoCreateTopicEnable"] = "false"
			cluster := ownCluster(t, harness.ClusterConfig{Version: shared.Version, Masters: 1, BrokerSettings: settings})
			broker := cluster.Brokers[0]
			conformance.RunExclusive(t, conformanceTarget(cluster), conformance.Freezer{Freeze: broker.Freeze, Thaw: broker.Thaw})
		})
	})
}

func conformanceTarget(cluster *harness.Cluster) conformance.Target {
	target := conformance.Target{NameServers: cluster.NameServerAddresses(), Version: wire.Version533}
	if cluster.Version == harness.RocketMQ4 {
		target.Version = wire.Version497
	}
	return target
}

// recordFrames replaces the frames that the root module's tests decode.
func recordFrames(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	frames := conformance.Record(t, conformanceTarget(cluster))
	dir := filepath.Join("..", "internal", "testkit", "conformance", "testdata", string(cluster.Version))
	check(t, os.RemoveAll(dir))
	check(t, os.MkdirAll(dir, 0o755))
	for name, frame := range frames {
		check(t, os.WriteFile(filepath.Join(dir, name+".frame"), frame, 0o600))
	}
}
