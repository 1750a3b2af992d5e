package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
)

func TestRedisEntriesOfPulsarStillOpenAndAreStillWritten(t *testing.T) {
	t.Parallel()
	const keyed = "key=order-7&idempotency_key=stored"
	redis := miniredis.RunT(t)
	writer, cluster := serveOnPulsar(t, "--redis=redis://"+redis.Addr(), "--cluster-id=east")
	expect(t, writer.publish("orders", keyed), "200 OK")
	var released recording
	text := readText(t, "testdata/format-v1/redis-pulsar.json")
	must(t, json.Unmarshal([]byte(text), &released))
	recordingOf(t, redis).expectShapeOf(t, released)

	args := []string{"--redis=redis://" + released.restore(t).Addr(), "--cluster-id=east", "--pulsar=pulsar://127.0.0.1:1"}
	for i, address := range regexp.MustCompile(`address\\":\\"([\d.:]+)`).FindAllStringSubmatch(text, -1) {
		args = append(args, fmt.Sprint("--broker-address=", address[1], "=", cluster.Brokers[i].Address()))
	}
	reader := start(t, "serve", args...)
	expect(t, reader.get(reader.listen+"/v1/topics/orders"), `"source":"redis"`, `{"partition":1,`)
	expect(t, reader.publish("orders", keyed), `"replayed":true`, `"message_id":"`)
	expect(t, reader.publish("orders", "key=order-7"), `"state":"stored"`)
	if log := reader.stderr.String(); strings.Contains(log, "corrupt") {
		t.Errorf("an entry was taken for a corrupt one:\n%s", log)
	}
}
