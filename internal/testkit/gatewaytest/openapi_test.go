package gatewaytest

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestRepliesThatBreakTheDescriptionAreCaught(t *testing.T) {
	const (
		messages = "/v1/topics/orders/messages"
		problem  = `{"title":"t","status":503,"code":"broker_busy","detail":"d","retryable":true,"outcome":"not_stored"}`
	)
	for _, c := range []struct {
		name, path string
		status     int
		kind, body string
		conforms   bool
	}{
		{"a result", messages, 200, "application/json", `{"state":"stored","id":"A","topic":"orders"}`, true},
		{"no id", messages, 200, "application/json", `{"state":"stored","topic":"orders"}`, false},
		{"a wrong type", messages, 200, "application/json", `{"state":"stored","id":"A","topic":"orders","offset":"1"}`, false},
		{"no body, as asked", messages + "?reply=none", 200, "", "", true},
		{"no body, unasked", messages, 200, "", "", false},
		{"a body, unwanted", messages + "?reply=none", 200, "application/json", `{"state":"stored","id":"A","topic":"orders"}`, false},
		{"a nested problem", "/v1/topics/orders/batch", 200, "application/json", `{"results":[{"state":"skipped","error":` + problem + `}]}`, true},
		{"a broken nested problem", "/v1/topics/orders/batch", 200, "application/json", `{"results":[{"state":"skipped","error":{}}]}`, false},
		{"an undescribed status", messages, 418, "application/problem+json", problem, false},
		{"no Retry-After", messages, 503, "application/problem+json", problem, false},
		{"no route", "/nowhere", 404, "application/problem+json", problem, true},
		{"no route, no problem", "/nowhere", 404, "application/problem+json", `{}`, false},
	} {
		reply := &Reply{Status: c.status, Header: http.Header{"Content-Type": {c.kind}}, Body: []byte(c.body)}
		if err := conform(httptest.NewRequest(http.MethodPost, c.path, nil), reply); (err == nil) != c.conforms {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}
