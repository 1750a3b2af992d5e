package clients

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"mqgateway/e2e/harness"
)

// A front is a proxy before the gateway, and treats each attempt as its script says. The last step repeats.
type front struct {
	url string

	mu       sync.Mutex
	attempts []attempt
}

type attempt struct {
	at             time.Time
	idempotencyKey string
}

// A step answers one attempt. forward passes the request on, and returns the gateway's reply.
type step func(w http.ResponseWriter, forward func() *harness.Reply)

func startFront(t *testing.T, gateway *devGateway, script ...step) *front {
	f := &front{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		next := script[min(len(f.attempts), len(script)-1)]
		f.attempts = append(f.attempts, attempt{time.Now(), r.Header.Get("Idempotency-Key")})
		f.mu.Unlock()

		body, readErr := io.ReadAll(r.Body)
		next(w, func() *harness.Reply {
			reply, err := gateway.Do(r.Context(), r.Method, r.RequestURI, r.Header, body)
			if readErr != nil || err != nil {
				t.Errorf("forwarding: %v, %v", readErr, err)
				panic(http.ErrAbortHandler)
			}
			return reply
		})
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *front) seen() []attempt {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.attempts)
}

func busy(retryAfter int) step {
	return func(w http.ResponseWriter, _ func() *harness.Reply) {
		w.Header().Set("Content-Type", "application/problem+json")
		w.Header().Set("Retry-After", strconv.Itoa(retryAfter))
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, `{"title":"Service Unavailable","status":503,"code":"broker_busy","detail":"busy","retryable":true,"outcome":"not_stored"}`)
	}
}

func loseReply(_ http.ResponseWriter, forward func() *harness.Reply) {
	forward()
	panic(http.ErrAbortHandler)
}

func cutReply(w http.ResponseWriter, forward func() *harness.Reply) {
	reply := forward()
	writeReply(w, reply, len(reply.Body)/2)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func pass(w http.ResponseWriter, forward func() *harness.Reply) {
	reply := forward()
	writeReply(w, reply, len(reply.Body))
}

func writeReply(w http.ResponseWriter, reply *harness.Reply, bytes int) {
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body[:bytes])
}
