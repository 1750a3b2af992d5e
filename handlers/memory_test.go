package handlers_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestManySmallRequestsCountAgainstMemory(t *testing.T) {
	// The budget would hold 4,000 of these bodies, but only some 90 slots beyond the 1,024 that are free.
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 4 << 20 }})
	var uploads []*io.PipeWriter
	var requests sync.WaitGroup
	var refusal *httptest.ResponseRecorder
	for refusal == nil && len(uploads) < 2000 {
		body, upload := io.Pipe()
		request, reply := httptest.NewRequest(http.MethodPost, messages, body), httptest.NewRecorder()
		request.ContentLength = 2
		request.Header.Set("Expect", "100-continue")
		requests.Go(func() { g.Handler.ServeHTTP(reply, request); body.Close() })
		if _, err := io.WriteString(upload, "x"); err != nil {
			refusal = reply
		}
		uploads = append(uploads, upload)
	}
	if refusal == nil || len(uploads) <= 1024 || !strings.Contains(refusal.Body.String(), string(api.CodeMemoryFull)) {
		t.Errorf("request %d got %+v", len(uploads), refusal)
	}
	if reply, err := http.ReadResponse(dial(t, g).post("", "Content-Length: 1", "x").reader, nil); err != nil {
		t.Error(err)
	} else if reply.Body.Close(); reply.StatusCode != http.StatusTooManyRequests || !reply.Close {
		t.Errorf("one more caller got %s, and lost its connection: %t", reply.Status, reply.Close)
	}

	for _, upload := range uploads {
		upload.Close()
	}
	requests.Wait()
	if held := g.Pool.Stats().PendingBytes; held != 0 {
		t.Errorf("%d bytes are still reserved", held)
	}
	find(t, g, g.Post(messages, "x"))
}

// A stalledWriter is a caller that does not read its reply until told to.
type stalledWriter struct {
	*httptest.ResponseRecorder
	writing chan<- int
	resume  <-chan struct{}
}

func (w stalledWriter) Write(p []byte) (int, error) {
	w.writing <- w.Code
	<-w.resume
	return len(p), nil
}

func TestLargeHeadersCountAgainstMemory(t *testing.T) {
	const limit, size = 2 << 20, 240_000
	for name, enlarge := range map[string]func(*http.Request){
		"one header": func(r *http.Request) { r.Header.Set("X-Large", strings.Repeat("x", size)) },
		"many headers": func(r *http.Request) {
			for _, name := range many(size/100, "X-#") {
				r.Header.Set(name, "x")
			}
		},
		"query": func(r *http.Request) {
			r.URL.RawQuery += strings.Repeat("&", size/2)
			r.RequestURI = r.URL.RequestURI()
		},
	} {
		for _, target := range []string{messages, batch, stream, orders} {
			t.Run(name+target, func(t *testing.T) {
				g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = limit }})
				g.Cluster.NameServers()[0].Freeze()
				statuses := make(chan int, 20)
				for range cap(statuses) {
					request := httptest.NewRequest(http.MethodPost, target+"?key=a", strings.NewReader(`{"text":"x"}`))
					switch target {
					case batch:
						request = httptest.NewRequest(http.MethodPost, target+"?key=a", strings.NewReader(batchOf(`{"text":"x"}`)))
					case orders:
						request = httptest.NewRequest(http.MethodGet, target+"?key=a", nil)
					}
					enlarge(request)
					go func() {
						reply := httptest.NewRecorder()
						g.Handler.ServeHTTP(reply, request)
						statuses <- reply.Code
					}()
				}
				// The topic's share holds about five of them, and those wait for the NameServer.
				for range 10 {
					if status := <-statuses; status != http.StatusTooManyRequests {
						t.Errorf("got %d before the NameServer answered", status)
					}
				}
				g.Cluster.NameServers()[0].Thaw()
				for range 10 {
					<-statuses
				}
				await(t, "all memory to be freed", func() bool { return g.Pool.Stats().PendingBytes == 0 })
			})
		}
	}
}

func TestLargeHeadersAreAcceptedWhileThereIsRoom(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	find(t, g, g.Post(messages, "x", "X-Large", strings.Repeat("x", 240_000)))
}

func TestAQueuedMessagePaysForTheQueryThatItKeeps(t *testing.T) {
	const size = 200_000
	for target, body := range map[string]string{messages: "x", batch: batchOf(`{"text":"x"}`), stream: `{"text":"x"}`} {
		g := start(t, gatewaytest.Options{})
		onEverySend(g, testcluster.Silence())
		reply := httptest.NewRecorder()
		g.Handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, target+"?tag=a&timeout=5m&ack=queued"+strings.Repeat("+", size), strings.NewReader(body)))
		if held := g.Pool.Stats().PendingBytes; reply.Code != http.StatusAccepted || held < size {
			t.Errorf("%s gave %d, and holds %d bytes", target, reply.Code, held)
		}
	}
}

func TestUnreadRepliesCountAgainstMemory(t *testing.T) {
	const limit = 8 << 20
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = limit }})
	body, writing, resume := batchOf(many(1000, unknownFields(20))...), make(chan int), make(chan struct{})
	var requests sync.WaitGroup
	unread := 0
	for ; unread < 100; unread++ {
		request := httptest.NewRequest(http.MethodPost, batch+"?on_invalid=skip", strings.NewReader(body))
		requests.Go(func() { g.Handler.ServeHTTP(stalledWriter{httptest.NewRecorder(), writing, resume}, request) })
		if status := <-writing; status != http.StatusOK {
			break
		}
	}
	// Each reply has over 400 kB.
	if held := g.Pool.Stats().PendingBytes; unread == 0 || unread > 10 || held < int64(unread-1)*400_000 {
		t.Errorf("%d replies wait, and %d bytes are reserved", unread, held)
	}
	g.Cluster.CreateTopic("other", 1)
	g.Post("/v1/topics/other/messages", "x").Result()
	close(resume)
	requests.Wait()
	wantNothingSent(t, g)
}

func TestRepliesThatDoNotFitHoldUpNewRequests(t *testing.T) {
	const limit = 1 << 20
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = limit }, Handlers: func(c *handlers.Config) {
		// The budget fills up between the batch's result and its reply.
		var once sync.Once
		c.OnProblem = func(handlers.Report) {
			once.Do(func() {
				other, err := c.Pool.Reserve(t.Context(), "orders", limit-c.Pool.Stats().PendingBytes-2048, time.Now(), false)
				if err != nil {
					t.Error(err)
				}
				t.Cleanup(other.Release)
			})
		}
	}})
	writing, resume := make(chan int), make(chan struct{})
	request := httptest.NewRequest(http.MethodPost, batch+"?on_invalid=skip", strings.NewReader(batchOf(many(500, "{}")...)))
	var requests sync.WaitGroup
	requests.Go(func() { g.Handler.ServeHTTP(stalledWriter{httptest.NewRecorder(), writing, resume}, request) })
	if status := <-writing; status != http.StatusOK {
		t.Errorf("got %d", status)
	}
	g.Cluster.CreateTopic("other", 1)
	if problem := g.Post("/v1/topics/other/messages", "x").Problem(api.CodeMemoryFull); !strings.Contains(problem.Detail, "not read their replies") {
		t.Errorf("the detail is %q", problem.Detail)
	}
	close(resume)
	requests.Wait()
	g.Post("/v1/topics/other/messages", "x").Result()
}

func TestParsedFieldsCountAgainstMemory(t *testing.T) {
	// Each of these bodies fits into the budget, but not together with what is made of it.
	for name, message := range map[string]string{
		"properties": `{"text":"x","properties":{` + strings.Join(many(7000, `"#":1`), ",") + `,"x":"` + strings.Repeat("x", 500_000) + `"}}`,
		"key":        `{"text":"x","key":"` + strings.Repeat("k", 600_000) + `"}`,
		"escapes":    `{"text":"` + strings.Repeat(`\n`, 300_000) + `"}`,
		"base64":     `{"base64":"` + strings.Repeat("AAAA", 150_000) + `"}`,
	} {
		for target, body := range map[string]string{batch: batchOf(message), stream: message} {
			g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 900_000 }})
			if reply := g.Post(target+"?on_invalid=skip", body); !strings.Contains(string(reply.Body), "--max-pending-bytes") || reply.Status < 400 {
				t.Errorf("%s at %s gave %d %.200s", name, target, reply.Status, reply.Body)
			}
			wantNothingSent(t, g)
		}
	}
}

func TestAStreamsSkippedLinesCountAgainstMemory(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	body, upload := io.Pipe()
	var request sync.WaitGroup
	request.Go(func() {
		g.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, stream+"?on_invalid=skip", body))
	})
	_, _ = io.WriteString(upload, strings.Repeat(unknownFields(20)+"\n", 1000))
	_, _ = io.WriteString(upload, "\n") // This is read after the lines before it.
	if held := g.Pool.Stats().PendingBytes; held < 500_000 {
		t.Errorf("only %d bytes are reserved", held)
	}
	upload.Close()
	request.Wait()
	wantNothingSent(t, g)
}

func TestAStreamWithoutMemoryForItsSkippedLinesCountsThem(t *testing.T) {
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 1 << 20 }})
	got := decode[api.StreamReply](t, g.Post(stream+"?on_invalid=skip", strings.Repeat(unknownFields(1)+"\n", 2000)+`{"text":"x"}`), http.StatusOK)
	if listed := len(got.Failures); got.Stored != 1 || got.Skipped != 2000 || listed == 0 || listed >= 1000 || got.ErrorsOmitted != int64(2000-listed) {
		t.Errorf("%d stored, %d skipped, %d listed and %d omitted", got.Stored, got.Skipped, listed, got.ErrorsOmitted)
	}
}

func TestManyPropertiesAreChargedOnlyWhatTheyHold(t *testing.T) {
	// These 100 messages hold about 4 MB.
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 6 << 20 }})
	message := `{"text":"x","properties":{` + strings.Join(many(600, `"p#":"v"`), ",") + `}}`
	storedBatch(t, g, g.Post(batch, batchOf(many(100, message)...)))
}

func TestTheListsOfALongQueryCountAgainstMemory(t *testing.T) {
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 1 << 20 }})
	if p := g.Post(messages+"?key_from="+strings.Repeat("/", 100_000), "{}").Problem(api.CodeTooLarge); !strings.Contains(p.Detail, "--max-pending-bytes") {
		t.Errorf("the detail is %q", p.Detail)
	}
}
