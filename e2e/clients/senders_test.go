package clients

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
)

// fromTheManual saves the one block of the guide that has this text, with the replacements made.
func fromTheManual(t *testing.T, text string, replacements ...string) string {
	t.Helper()
	page, err := os.ReadFile(inRepository("docs/guides/logs-and-webhooks.md"))
	check(t, err)
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], text) {
			return saved(t, strings.NewReplacer(replacements...).Replace(block[1]))
		}
	}
	t.Fatalf("no block has %q", text)
	return ""
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// startForSenders has the manual's settings.
func startForSenders(t *testing.T) *devGateway {
	schema := saved(t, `{"required": ["labels"], "properties": {"labels": {"required": ["team"]}}}`)
	return startDev(t, "--config", fromTheManual(t, "invalid-topic:", "alert.json", schema))
}

func (g *devGateway) awaitStored(t *testing.T, topic string, count int) (messages []message) {
	t.Helper()
	check(t, harness.Await(t.Context(), func() error {
		reply, err := g.Do(t.Context(), http.MethodGet, "/v1/topics", nil, nil)
		if err == nil && !regexp.MustCompile(fmt.Sprintf(`"topic":%q,[^}]*"stored":%d,`, topic, count)).Match(reply.Body) {
			err = fmt.Errorf("want %d messages in %s, got %s", count, topic, reply)
		}
		return err
	}))
	return g.stored(t, topic)
}

func texts(messages []message) (all []string) {
	for _, m := range messages {
		all = append(all, m.Text)
	}
	return slices.Sorted(slices.Values(all))
}

func TestSyslogNGWithABadLine(t *testing.T) {
	t.Parallel()
	gateway, dir := startForSenders(t), t.TempDir()
	var lines []string
	for i := range 10 {
		lines = append(lines, fmt.Sprintf(`{"n":%d,"host":"web-%d"}`, i, i%2))
	}
	lines[5] = `{"n":5}`
	log := saved(t, strings.Join(lines, "\n")+"\n")
	config := fromTheManual(t, "destination", "127.0.0.1:7080", gateway.Address, "/var/log/app.json", log)
	shipper, err := lab.Start(t.Context(), "syslog-ng", func() error { return nil }, require(t, "syslog-ng", "syslog-ng-core syslog-ng-mod-http"),
		"--foreground", "--stderr", "--no-caps", "-f", config, "-R", dir+"/persist", "-p", dir+"/pid", "-c", dir+"/control")
	check(t, err)
	defer shipper.Kill()
	gateway.awaitStored(t, "logs", 9)

	// syslog-ng sends a later line only once it has counted the earlier ones as delivered.
	file, err := os.OpenFile(log, os.O_APPEND|os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	lines = append(lines, `{"n":99,"host":"web-0"}`)
	_, err = fmt.Fprintln(file, lines[10])
	check(t, err)
	good, bad := gateway.awaitStored(t, "logs", 10), gateway.stored(t, "invalid")
	if !slices.Equal(texts(good), slices.Delete(slices.Clone(lines), 5, 6)) || !strings.Contains(good[0].Text, good[0].Key) || good[0].Key == "" {
		t.Errorf("logs has %+v\n%s", good, shipper.LogTail())
	}
	if len(bad) != 1 || bad[0].Text != lines[5] || bad[0].Properties["GATEWAY_TOPIC"] != "logs" || !strings.Contains(bad[0].Properties["GATEWAY_ERROR"], `key_from: "/host"`) {
		t.Errorf("invalid has %+v", bad)
	}
}

func TestAlertmanagerWithAMixedGroupAndABadAlert(t *testing.T) {
	t.Parallel()
	gateway := startForSenders(t)
	api, err := lab.NewEndpoint()
	check(t, err)
	config := fromTheManual(t, "webhook_configs", "127.0.0.1:7080", gateway.Address, "receiver: gateway", "receiver: gateway\n  group_wait: 2s")
	manager, err := lab.Start(t.Context(), "alertmanager", api.Listening, require(t, "prometheus-alertmanager", "prometheus-alertmanager"),
		"--config.file", config, "--storage.path", t.TempDir(), "--web.listen-address", api.Address, "--cluster.listen-address=")
	check(t, err)
	defer manager.Kill()
	reply, err := api.Do(t.Context(), http.MethodPost, "/api/v2/alerts", http.Header{"Content-Type": {"application/json"}}, []byte(`[
		{"labels":{"alertname":"A","team":"shop","severity":"page"}}, {"labels":{"alertname":"B"}}, {"labels":{"alertname":"C","team":"shop"}}]`))
	if check(t, err); reply.Status != http.StatusOK {
		t.Fatal(reply)
	}
	tags := map[string]string{}
	for _, m := range gateway.awaitStored(t, "alerts", 2) {
		tags[m.Key] = m.Tag
	}
	bad := gateway.awaitStored(t, "invalid", 1)
	if fmt.Sprint(tags) != "map[A:page C:]" || !strings.Contains(bad[0].Text, `"alertname":"B"`) || !strings.Contains(bad[0].Properties["GATEWAY_ERROR"], `"/labels/team"`) {
		t.Errorf("the tags are %v, and invalid has %+v", tags, bad)
	}
	check(t, harness.Await(t.Context(), func() error {
		reply, err := api.Do(t.Context(), http.MethodGet, "/metrics", nil, nil)
		for _, line := range []string{`requests_total{integration="webhook"} 1`, `requests_failed_total{integration="webhook"} 0`} {
			if err == nil && !strings.Contains(string(reply.Body), "alertmanager_notification_"+line+"\n") {
				err = fmt.Errorf("Alertmanager's metrics lack %s", line)
			}
		}
		return err
	}))
}

func TestAConsumerVerifiesAWebhooksSignature(t *testing.T) {
	t.Parallel()
	gateway := startForSenders(t)
	sign := func(body string) string {
		mac := hmac.New(sha256.New, []byte("the webhook's secret"))
		mac.Write([]byte(body))
		return "sha256=" + hex.EncodeToString(mac.Sum(nil))
	}
	const body = "{ \"action\": \"geöffnet\" }\r\n"
	header := http.Header{"X-Hub-Signature-256": {sign(body)}, "X-GitHub-Delivery": {"72d3162e"}, "X-GitHub-Event": {"issues"}, "Content-Type": {"application/json"}}
	for range 2 {
		reply, err := gateway.Do(t.Context(), http.MethodPost, "/v1/topics/github/messages", header, []byte(body))
		if check(t, err); reply.Status != http.StatusOK {
			t.Fatal(reply)
		}
	}
	if stored := gateway.stored(t, "github"); len(stored) != 1 || stored[0].Properties["x-hub-signature-256"] != sign(stored[0].Text) || stored[0].Tag != "issues" {
		t.Errorf("the topic has %+v", stored)
	}
}
