package e2e

import (
	"net/http"
	"strings"
	"testing"
)

// lastRelease is the commit whose sidecars must be able to share a Redis with this build's.
const lastRelease = "6254737"

func TestOldAndNewSidecarsShareOneRedis(t *testing.T) {
	ctx := t.Context()
	binary, err := lab.BuildRevision(ctx, lastRelease)
	check(t, err)
	p := startPair(t, startRedis(t, "--requirepass", redisPassword).URL())
	p.second.Kill()
	p.config.Binary = binary
	old := startGatewayWith(t, p.config)
	check(t, old.AwaitLog(ctx, "Redis answers"))

	for name, p := range map[string]pair{
		"old to new": {cluster: p.cluster, first: old, second: p.first},
		"new to old": {cluster: p.cluster, first: p.first, second: old},
	} {
		t.Run(name, func(t *testing.T) {
			p.grow(t, p.share(t))
			p.storeOnce(t)
			p.replayBatch(t)
			p.settleUnknown(t)
		})
	}
	if log := old.Log() + p.first.Log(); strings.Contains(log, "corrupt") || strings.Contains(log, "rubbish") {
		t.Errorf("an entry could not be read:\n%s", log)
	}
}

// settleUnknown requires that the second sidecar finds the message whose outcome the first did not learn.
func (p pair) settleUnknown(t *testing.T) {
	t.Helper()
	topic, broker := createTopic(t, p.cluster, 1), p.cluster.Brokers[0]
	store(t, p.first, topic, "partition=0")
	check(t, broker.Freeze())
	first := postOnce(t, p.first, topic, "order-1", "partition=0&timeout=500ms")
	check(t, broker.Thaw())
	if first.Code != "outcome_unknown" {
		t.Fatalf("the frozen broker gave %+v", first)
	}
	if again := postOnce(t, p.second, topic, "order-1", "partition=0"); again.Status != http.StatusOK || !again.Replayed {
		t.Errorf("the repeat got %+v", again)
	}
	wantCount(t, p.cluster, topic, 2)
}
