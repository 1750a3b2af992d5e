package pulsar

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

func postBatch(t *testing.T, gateway *harness.Gateway, topic string, messages []map[string]string) []harness.Result {
	t.Helper()
	body, err := json.Marshal(map[string]any{"messages": messages})
	check(t, err)
	reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch", nil, body)
	check(t, err)
	var batch struct{ Results []harness.Result }
	if check(t, reply.Decode(&batch)); reply.Status != http.StatusOK {
		t.Fatalf("got %s", reply)
	}
	return batch.Results
}

func TestKeysLandWhereTheJavaClientPutsThem(t *testing.T) {
	t.Parallel()
	c, keys := sharedCluster(t), []string{"hello", "订单", "\U0001F600", "größe 7", "polygenelubricants", strings.Repeat("k", 1000)}
	for i := range 60 {
		keys = append(keys, fmt.Sprint("order-", i*7919))
	}
	var messages []map[string]string
	for _, key := range keys {
		messages = append(messages, map[string]string{"text": "x", "key": key})
	}
	topic := c.createTopic(t, 7)
	for scheme, flags := range map[string][]string{"JavaStringHash": nil, "Murmur3_32Hash": {"--key-hash=pulsar-murmur3"}} {
		want, err := c.Route(t.Context(), topic, scheme, keys)
		check(t, err)
		for i, result := range postBatch(t, c.gateway(t, flags...), topic, messages) {
			if result.Partition != want[i] || strings.Split(result.MessageID, ":")[2] != strconv.Itoa(want[i]) {
				t.Errorf("with %s, Java puts %.40q in %d, and the gateway in %d, at %s", scheme, keys[i], want[i], result.Partition, result.MessageID)
			}
		}
	}
}

func TestKeySharedConsumersKeepTheirKeysInOrder(t *testing.T) {
	t.Parallel()
	const keys, rounds, each = 12, 10, 3
	c := sharedCluster(t)
	// Each partition divides its keys by itself, so one shows best whether they stay apart.
	topic, gateway := c.createTopic(t, 1), c.gateway(t, "--linger=5ms")
	var callers sync.WaitGroup
	for caller := range keys / 2 {
		callers.Go(func() {
			for round := range rounds {
				var messages []string
				for i := range 2 * each {
					messages = append(messages, fmt.Sprintf(`{"text":"%d","key":"key-%d"}`, round*each+i/2, 2*caller+i%2))
				}
				reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch", nil, []byte(`{"messages":[`+strings.Join(messages, ",")+`]}`))
				if err != nil || reply.Status != http.StatusOK {
					t.Errorf("got %v, %v", reply, err)
				}
			}
		})
	}
	callers.Wait()

	received, err := c.Share(t.Context(), topic, keys*rounds*each)
	check(t, err)
	counts, holders, busy := map[string]int{}, map[string]int{}, map[int]bool{}
	for _, m := range received {
		if holder, seen := holders[m.Key]; seen && holder != m.Consumer || string(m.Body) != strconv.Itoa(counts[m.Key]) {
			t.Fatalf("after %d messages of %s at consumer %d, consumer %d gets %q", counts[m.Key], m.Key, holder, m.Consumer, m.Body)
		}
		counts[m.Key], holders[m.Key], busy[m.Consumer] = counts[m.Key]+1, m.Consumer, true
	}
	if len(received) != keys*rounds*each || len(busy) < 2 {
		t.Errorf("%d messages reached %d consumers", len(received), len(busy))
	}
}

func TestASharedConsumerWaitsForADelay(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, gateway := c.createTopic(t, 0), c.gateway(t)
	send(t, gateway, topic, "", "now", "stored", `"partition":0,`, `:-1:-1"`)
	send(t, gateway, topic, "delay=3s", "later", "scheduled")
	received, err := c.Share(t.Context(), topic, 2)
	// The broker's timer may be one tick early.
	if check(t, err); len(received) != 2 || received[1].ReceivedAt.Sub(received[1].PublishedAt) < 2800*time.Millisecond {
		t.Errorf("got %+v", received)
	}
}

func TestTailAndFind(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, gateway := c.createTopic(t, 2), c.gateway(t, "--compression=zstd")
	var messages []map[string]string
	for i := range 50 {
		messages = append(messages, map[string]string{"text": fmt.Sprintf("%-200d", i), "key": "k"})
	}
	batch := postBatch(t, gateway, topic, messages)
	c.admin(t, http.MethodPut, topic+"/unload", "")
	last := send(t, gateway, topic, "key=k&tag=paid&lookup_keys=a&lookup_keys=b&prop.colour=red", "last", "stored")

	at := []string{topic, "--pulsar", c.URL()}
	line := "broker=" + c.Brokers[0].Address + " message_id=" + last.MessageID + " id=" + last.ID + " key=k tag=paid lookup_keys=a lookup_keys=b prop.colour=red | last"
	for flag, want := range map[string]int{"--from-start=false": 10, "--from-start": 51, "--since=1h": 51, "-n20": 20} {
		if output := command(t, 0, append([]string{"tail", flag}, at...), line, batch[41].ID); strings.Count(output, "\n") != want {
			t.Errorf("%s printed:\n%s", flag, output)
		}
	}
	command(t, 0, append([]string{"find", "--lookup-key=b"}, at...), line)
	command(t, 0, append([]string{"find", "--json", "--id", strings.ToLower(batch[7].ID)}, at...), `"message_id":"`+batch[7].MessageID+`"`, `"text":"7 `)
	command(t, 1, append([]string{"find", "--id=7F"}, at...), "no message")
	command(t, 1, []string{"tail", "absent", "--pulsar", c.URL()}, "no topic")
}
