package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
)

func TestBatchOfAThousandWithOneKey(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		gateway, topic := startGateway(t, cluster, "--redis", startRedis(t).URL()), cluster.createTopic(t, 4)
		posts, messages := make([]post, 1000), make([]map[string]any, 1000)
		for i := range posts {
			posts[i].payload = fmt.Append(bytes.Repeat([]byte{0xFF, 0, 1}, 400), i)
			messages[i] = map[string]any{"base64": posts[i].payload, "tag": fmt.Sprint("tag-", i), "properties": map[string]int{"n": i}}
		}
		body, err := json.Marshal(map[string]any{"messages": messages})
		check(t, err)
		reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+"/batch?key=order-7", nil, body)
		check(t, err)
		var batch struct{ Results []harness.Result }
		if check(t, reply.Decode(&batch)); reply.Status != http.StatusOK || len(batch.Results) != len(posts) {
			t.Fatalf("got %s", reply)
		}
		for i := range posts {
			posts[i].result = batch.Results[i]
			posts[i].result.Reply = reply
		}
		for i, m := range findAll(t, cluster.Cluster, topic, posts) {
			if m.Offset != int64(i) || m.Properties["TAGS"] != fmt.Sprint("tag-", i) || m.Properties["n"] != fmt.Sprint(i) {
				t.Fatalf("message %d is at offset %d, with %q", i, m.Offset, m.Properties)
			}
		}
	})
}

func gzipped(t *testing.T, text string) []byte {
	t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	check(t, err)
	check(t, writer.Close())
	return packed.Bytes()
}

func TestCompressedStreamKeepsItsOrderAndABombIsRefused(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		gateway, topic := startGateway(t, cluster, "--redis", startRedis(t).URL()), cluster.createTopic(t, 4)
		send := func(route string, body []byte) *harness.Reply {
			reply, err := gateway.API.Do(t.Context(), http.MethodPost, "/v1/topics/"+topic+route, http.Header{"Content-Encoding": {"gzip"}}, body)
			check(t, err)
			return reply
		}
		twoGigabytes := bytes.Repeat(gzipped(t, strings.Repeat("0", 8<<20)), 256)
		for _, route := range []string{"/messages", "/batch", "/stream"} {
			if reply := send(route, twoGigabytes); reply.Status != http.StatusRequestEntityTooLarge {
				t.Errorf("%s gave %s", route, reply)
			}
		}

		lines := make([]string, 3000)
		for i := range lines {
			lines[i] = fmt.Sprintf(`{"user":"ann","n":%d}`, i)
		}
		reply := send("/stream?format=lines&key_from=/user", gzipped(t, strings.Join(lines, "\r\n")))
		messages, err := cluster.Read(t.Context(), topic)
		if check(t, err); reply.Status != http.StatusOK || len(messages) != len(lines) {
			t.Fatalf("%d messages are stored after %s", len(messages), reply)
		}
		for i, m := range messages {
			if string(m.Body) != lines[i] || m.Queue != messages[0].Queue {
				t.Fatalf("message %d is %s, in %v", i, m.Body, m.Queue)
			}
		}
	})
}
