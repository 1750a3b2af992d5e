package pulsar

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"mqgateway/e2e/harness"
	"mqgateway/internal/backend/pulsar/wire"
)

// A loser stands before a broker, and loses the next frame of one type. With cuts, it then ends the connection.
type loser struct {
	next atomic.Int32
	cuts atomic.Bool
}

func (l *loser) lose(t wire.Type, cut bool) {
	l.cuts.Store(cut)
	l.next.Store(int32(t))
}

func (l *loser) relay(_ context.Context, to, from *net.TCPConn) {
	for frames := wire.NewReader(from); ; {
		frame, err := frames.Read()
		if err != nil {
			return
		}
		if !l.next.CompareAndSwap(int32(frame.Type), 0) {
			_, err = to.Write(wire.AppendFrame(nil, frame))
		} else if l.cuts.Load() {
			return
		}
		if err != nil {
			return
		}
	}
}

func (c cluster) behindLoser(t *testing.T, args ...string) (*harness.Gateway, *loser) {
	l := new(loser)
	for _, b := range c.Brokers {
		proxy, err := harness.StartProxy(b.Address, l.relay, l.relay)
		check(t, err)
		t.Cleanup(proxy.Close)
		args = append(args, "--broker-address", proxy.Mapping())
	}
	return c.gateway(t, args...), l
}

func TestWithDeduplicationALostReceiptEndsStored(t *testing.T) {
	t.Parallel()
	sharedCluster(t).testLostReceipts(t)
}

func (c cluster) testLostReceipts(t *testing.T) {
	topic := c.createTopic(t, 0)
	c.deduplicate(t, topic)
	gateway, l := c.behindLoser(t)
	for _, step := range []struct {
		payload string
		lost    wire.Type
		cut     bool
	}{{"first", wire.SendReceipt, true}, {"cut", wire.SendReceipt, true}, {"silent", wire.SendReceipt, false}, {"unsent", wire.Send, true}, {"swallowed", wire.Send, false}} {
		l.lose(step.lost, step.cut)
		if result := send(t, gateway, topic, "", step.payload, "stored"); (result.MessageID == "") != (step.lost == wire.SendReceipt) {
			t.Errorf("%+v gave %s", step, result.Reply)
		}
	}
	l.lose(wire.SendReceipt, true)
	postBatch(t, gateway, topic, []map[string]string{{"text": "a", "key": "1"}, {"text": "b", "key": "2"}, {"text": "c", "key": "1"}, {"text": "d"}})
	c.wantBodies(t, topic, strings.Fields("first cut silent unsent swallowed a b c d")...)
}

func TestWithoutDeduplicationALostReceiptIsLookedUp(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(t, 2)
	gateway, l := c.behindLoser(t)
	for payload, lost := range map[string]wire.Type{"kept": wire.SendReceipt, "resent": wire.Send} {
		l.lose(lost, true)
		send(t, gateway, topic, "idempotency_key="+payload, payload, "outcome_unknown")
		send(t, gateway, topic, "idempotency_key="+payload, payload, "stored", `"message_id"`)
	}
	c.wantBodies(t, topic, "kept", "resent")
}

func TestAnAttemptInTrimmedDataStaysUnknown(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(t, 0)
	gateway, l := c.behindLoser(t)
	l.lose(wire.SendReceipt, true)
	send(t, gateway, topic, "idempotency_key=k", "x", "outcome_unknown")
	c.trim(t, topic)
	send(t, gateway, topic, "idempotency_key=k", "x", "outcome_unknown", "may have deleted")
	c.wantBodies(t, topic)
}
