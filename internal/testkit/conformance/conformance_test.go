package conformance_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/conformance"
	"mqgateway/internal/testkit/testcluster"
)

var versions = map[string]int{"5.3.3": wire.Version533, "4.9.7": wire.Version497}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEmbeddedCluster(t *testing.T) {
	for name, version := range versions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			exclusive := testcluster.ForTest(t, testcluster.Config{Version: version, Brokers: 1, NoAutoCreate: true, Settings: conformance.ExclusiveSettings(version)})
			broker := exclusive.Brokers()[0]
			conformance.RunExclusive(t, conformance.Target{NameServers: exclusive.NameServerAddresses(), Version: version},
				conformance.Freezer{
					Freeze: func() error { broker.Freeze(); return nil },
					Thaw:   func() error { broker.Thaw(); return nil },
				})

			stock := testcluster.ForTest(t, testcluster.Config{Version: version})
			conformance.Run(t, conformance.Target{NameServers: stock.NameServerAddresses(), Version: version})

			stock.Broker("broker-a").FillDisk(true)
			conformance.RunFullDisk(t, conformance.Target{NameServers: stock.NameServerAddresses(), Version: version})
		})
	}
}

func TestEmbeddedTransactions(t *testing.T) {
	for name, version := range versions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testcluster.ForTest(t, testcluster.Config{Version: version, Settings: conformance.TransactionSettings()})
			conformance.RunTransactions(t, conformance.Target{NameServers: cluster.NameServerAddresses(), Version: version})
		})
	}
}

func TestEmbeddedProxyAndRocksDBIndex(t *testing.T) {
	cluster := testcluster.ForTest(t, testcluster.Config{
		Proxy: true, Settings: map[string]string{wire.SettingIndexRocksDB: "true", wire.SettingIndexFileRead: "false"},
	})
	target := conformance.Target{NameServers: cluster.NameServerAddresses(), Version: wire.Version533}
	conformance.RunProxy(t, target, cluster.Proxy().Address())
	conformance.RunRocksDBIndex(t, target)
}

// To record them again: RECORD_FRAMES=1 make e2e TESTFLAGS=-run=TestConformance
func TestFramesRecordedFromRealServers(t *testing.T) {
	for name, version := range versions {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join("testdata", name)
			files, err := os.ReadDir(dir)
			if err != nil {
				t.Fatal(err)
			}
			frames := map[string][]byte{}
			for _, file := range files {
				if frames[strings.TrimSuffix(file.Name(), ".frame")], err = os.ReadFile(filepath.Join(dir, file.Name())); err != nil {
					t.Fatal(err)
				}
			}
			conformance.CheckFrames(t, version, frames)
		})
	}
}
