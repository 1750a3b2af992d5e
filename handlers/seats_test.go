package handlers_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"mqgateway/api"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/producerpool"
)

func TestACrowdOfSmallRequestsCountsAgainstMemory(t *testing.T) {
	// The budget would hold 4,000 of these bodies, but only some 90 seats beyond the 1,024 that are free.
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
