package checkback_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"mqgateway/internal/checkback"
	"mqgateway/internal/transaction"
)

func TestOnlyAClearAnswerDecides(t *testing.T) {
	for _, c := range []struct {
		status      int
		body, cause string
		want        transaction.Decision
	}{
		{200, `{"decision":"commit"}`, "", transaction.Commit},
		{200, "\uFEFF{\"decision\": \" Rollback\", \"why\": 7}\r\n", "", transaction.Rollback},
		{200, `{"decision":"unknown"}`, "", transaction.Unknown},
		{200, `{"decision":"committed"}`, "committed", transaction.Unknown},
		{200, `{"decision":"commit"}<b>Warning</b>`, "Warning", transaction.Unknown},
		{200, `{"decision":"commit","pad":"` + strings.Repeat("x", 1<<20) + `"}`, "answer 200", transaction.Unknown},
		{200, "commit\x1b[2J", `commit\x1b`, transaction.Unknown},
		{200, "", "answer 200", transaction.Unknown},
		{201, `{"decision":"commit"}`, "201", transaction.Unknown},
		{307, `{"decision":"commit"}`, "307", transaction.Unknown},
		{0, "", "EOF", transaction.Unknown},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			question, _ := io.ReadAll(r.Body)
			if _, password, _ := r.BasicAuth(); r.Method != http.MethodPost || r.URL.Path != "/check" || password != "secret" ||
				string(question) != `{"topic":"orders","transaction":"a:1","id":"7F","checks":2}` {
				t.Errorf("got %s %s %s", r.Method, r.URL, question)
			}
			if c.status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		client := checkback.New(&url.URL{
			Scheme: "http", User: url.UserPassword("gateway", "secret"), Host: server.Listener.Addr().String(), Path: "/check", RawQuery: "token=secret",
		})
		got, err := client.Ask(t.Context(), transaction.Question{Topic: "orders", Transaction: "a:1", ID: "7F", Checks: 2})
		if got != c.want || (err == nil) != (c.cause == "") || err != nil && (!strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%d %.40q gave %s, %v", c.status, c.body, got, err)
		}
		client.Close()
		server.Close()
	}
}

func TestSilenceCountsAsUnknown(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer server.Close()
	client := checkback.New(&url.URL{Scheme: "http", Host: server.Listener.Addr().String()})
	defer client.Close()
	if got, err := client.Ask(t.Context(), transaction.Question{}); got != transaction.Unknown || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %s, %v", got, err)
	}
}
