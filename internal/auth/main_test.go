package auth_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mqgateway/handlers"
	"mqgateway/internal/auth"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

// Every token of these tests contains the word secret, which must not appear in any log or reply.
const (
	shop = "- name: shop\n  token: shop-secret\n  topics: [orders, \"pay-*\"]\n"

	messages = "/v1/topics/orders/messages"
	stream   = "/v1/topics/orders/stream?format=lines"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A gateway runs in fake time.
type gateway struct {
	t      *testing.T
	files  auth.Config
	client http.Client
	url    string
	log    strings.Builder
	stored func() int
}

func run(t *testing.T, tokens string, test func(*testing.T, *gateway)) {
	t.Helper()
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		g, dir := &gateway{t: t, stored: func() int { return len(w.Messages("orders")) }}, t.TempDir()
		g.files = auth.Config{
			TokensFile:     write(t, filepath.Join(dir, "tokens.yaml"), tokens),
			AdminTokenFile: write(t, filepath.Join(dir, "admin"), "\ufeffadmin-secret \r\n"),
			Logger:         slog.New(slog.NewTextHandler(&g.log, nil)),
		}
		callers, err := auth.Open(g.files)
		if err != nil {
			t.Fatal(err)
		}
		var following sync.WaitGroup
		following.Go(func() { callers.Follow(t.Context()) })
		t.Cleanup(following.Wait)
		for _, topic := range []string{"orders", "pay-eu", "audit"} {
			w.CreateTopic(topic, 2)
		}
		sidecar := w.Sidecar(simtest.Options{NoRedis: true})
		handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes, Identify: callers.Identify, Logger: g.files.Logger})
		listener, listenErr := w.Network.Listen("127.0.0.1:80")
		if err != nil || listenErr != nil {
			t.Fatal(err, listenErr)
		}
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
		server.Start()
		defer server.Close()
		g.url, g.client.Transport = server.URL, &http.Transport{DialContext: w.Network.Dial}
		test(t, g)
		if strings.Contains(g.log.String(), "secret") {
			t.Errorf("the log shows a token:\n%s", &g.log)
		}
	})
}

type reply struct {
	header   http.Header
	text     string
	Stored   int
	NextLine int `json:"next_line"`
	Outcome  string
}

func (g *gateway) call(status int, method, target, authorization string, body io.Reader) reply {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.url+target, body)
	if err != nil {
		g.t.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	response, err := g.client.Do(request)
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	got := reply{header: response.Header, text: string(text)}
	if err != nil || json.Unmarshal(text, &got) != nil || response.StatusCode != status || strings.Contains(got.text, "secret") {
		g.t.Errorf("%s %s with %q: got %d %s (%v), want %d", method, target, authorization, response.StatusCode, text, err, status)
	}
	return got
}

func (g *gateway) post(status int, target, token, body string) reply {
	g.t.Helper()
	return g.call(status, http.MethodPost, target, "Bearer "+token, strings.NewReader(body))
}

func (g *gateway) change(path, text string) {
	write(g.t, path, text)
	time.Sleep(time.Second)
	synctest.Wait()
}
