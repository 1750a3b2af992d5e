package handlers_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/zstd"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func pack(t *testing.T, encoding, text string) string {
	t.Helper()
	var packed bytes.Buffer
	var writer io.WriteCloser
	switch encoding {
	case "gzip":
		writer = gzip.NewWriter(&packed)
	case "zstd":
		writer, _ = zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	default:
		return text
	}
	if _, err := io.WriteString(writer, text); err != nil || writer.Close() != nil {
		t.Fatal("packing failed")
	}
	return packed.String()
}

func TestEncodedBodies(t *testing.T) {
	const limit = 300_000
	g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxMessageBytes = limit }})
	noise := make([]byte, limit)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, encoding := range []string{"gzip", "zstd"} {
		post := func(target, packed string) *gatewaytest.Reply {
			return g.Post(target, packed, "Content-Encoding", strings.ToUpper(encoding))
		}
		for _, payload := range []string{"x", strings.Repeat("a", limit), string(noise)} {
			if m := find(t, g, post(messages, pack(t, encoding, payload))); string(m.Body) != payload {
				t.Errorf("%s of %d bytes stored %d", encoding, len(payload), len(m.Body))
			}
		}
		if m := find(t, g, post(messages, pack(t, encoding, "two mem")+pack(t, encoding, "bers"))); string(m.Body) != "two members" {
			t.Errorf("%s stored %q", encoding, m.Body)
		}
		storedBatch(t, g, post(batch, pack(t, encoding, batchOf(many(100, `{"text":"#"}`)...))))

		whole := pack(t, encoding, string(noise[:5000]))
		wantFault(t, post(messages, whole[:len(whole)-5]), api.CodeInvalidRequest, "body", "cut short")
		wantFault(t, post(messages, "plain text"), api.CodeInvalidRequest, "body", "not valid "+encoding)
		wantFault(t, post(messages, "x"), api.CodeInvalidRequest, "body", "not valid "+encoding)
		wantFault(t, post(messages, pack(t, encoding, "")), api.CodeInvalidRequest, "body", "empty")
		wantFault(t, post(messages, pack(t, encoding, strings.Repeat("a", limit+1))), api.CodeTooLarge, "body", "--max-message-bytes")
	}
	// Without the header, packed bytes are a payload like any other.
	if packed := pack(t, "gzip", "x"); string(find(t, g, g.Post(messages, packed)).Body) != packed {
		t.Error("a packed payload was altered")
	}
	if reply := g.Post(messages, "x", "Content-Encoding", "gzip, gzip"); reply.Status != http.StatusUnsupportedMediaType || reply.Header.Get("Accept-Encoding") != "gzip, zstd" {
		t.Errorf("got %d %v", reply.Status, reply.Header)
	}
}

func TestSmallBodyThatWouldUnpackToGigabytes(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, encoding := range []string{"gzip", "zstd"} {
		bomb := strings.Repeat(pack(t, encoding, strings.Repeat("a", 2<<20)), 1024)
		for _, target := range []string{messages, batch, stream, stream + "?format=lines"} {
			g.Post(target, bomb, "Content-Encoding", encoding).Problem(api.CodeTooLarge)
		}
	}
	wantNothingSent(t, g)
}

func TestStreamCutShortKeepsItsWholeLines(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	second := pack(t, "gzip", strings.Join(many(1000, "#"), ""))
	p := g.Post(ordered+"&format=lines", pack(t, "gzip", "a\nb\n")+second[:len(second)/2], "Content-Encoding", "gzip").Problem(api.CodeInvalidRequest)
	if p.Stream.NextLine != 3 || !strings.Contains(p.Detail, "cut short") {
		t.Errorf("got %+v with %+v", p, p.Stream)
	}
	wantPayloads(t, g, "a", "b")
}

func TestUploadThatBreaksOffBetweenFramesStoresNoHalfLine(t *testing.T) {
	for _, encoding := range []string{"identity", "gzip", "zstd"} {
		g := start(t, gatewaytest.Options{})
		body := io.MultiReader(strings.NewReader(pack(t, encoding, "a\nhalf a li")), iotest.ErrReader(io.ErrUnexpectedEOF))
		request, reply := httptest.NewRequest(http.MethodPost, ordered+"&format=lines", body), httptest.NewRecorder()
		request.Header.Set("Content-Encoding", encoding)
		if g.Handler.ServeHTTP(reply, request); reply.Code != http.StatusBadRequest || !strings.Contains(reply.Body.String(), `"next_line":2`) {
			t.Errorf("%s gave %d %s", encoding, reply.Code, reply.Body)
		}
		wantPayloads(t, g, "a")
	}
}

func TestOpenStreamsLeaveRoomForMessages(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	find(t, g, g.Post(messages, "warm"))
	var streams sync.WaitGroup
	var uploads []*io.PipeWriter
	statuses := make([]int, 10)
	for i := range statuses {
		body, upload := io.Pipe()
		request, reply := httptest.NewRequest(http.MethodPost, stream+"?format=lines", body), httptest.NewRecorder()
		request.Header.Set("Content-Encoding", "zstd")
		streams.Go(func() { g.Handler.ServeHTTP(reply, request); statuses[i] = reply.Code; body.Close() })
		for range 2 { // The second is read once the decoder has its memory.
			_, _ = io.WriteString(upload, pack(t, "zstd", "a line that fills a frame's header\n"))
		}
		uploads = append(uploads, upload)
	}
	find(t, g, g.Post(messages, "x"))
	for _, upload := range uploads {
		upload.Close()
	}
	streams.Wait()
	if want := []int{200, 200, 200, 200, 200, 200, 200, 429, 429, 429}; !slices.Equal(statuses, want) {
		t.Errorf("the streams got %v, want %v", statuses, want)
	}
	decode[api.StreamReply](t, g.Post(stream+"?format=lines", pack(t, "zstd", "x"), "Content-Encoding", "zstd"), http.StatusOK)
}

func TestLiveStreamOfPackedPiecesIsNotHeldBack(t *testing.T) {
	for _, encoding := range []string{"gzip", "zstd"} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			sidecar := w.Sidecar(simtest.Options{NoRedis: true})
			handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes})
			if err != nil {
				t.Fatal(err)
			}
			body, upload := io.Pipe()
			request := httptest.NewRequest(http.MethodPost, ordered+"&format=lines", body)
			request.Header.Set("Content-Encoding", encoding)
			var serving sync.WaitGroup
			serving.Go(func() { handler.ServeHTTP(httptest.NewRecorder(), request) })
			for sent := 1; sent <= 3; sent++ {
				_, _ = io.WriteString(upload, pack(t, encoding, "a line that fills a frame's header\n"))
				if w.Pass(time.Second); len(w.Messages("orders")) != sent {
					t.Errorf("%s: %d of %d lines are stored", encoding, len(w.Messages("orders")), sent)
				}
			}
			upload.Close()
			serving.Wait()
		})
	}
}

func TestStreamThatCanNeverFitIsNotToldToRetry(t *testing.T) {
	g := start(t, gatewaytest.Options{Pool: func(c *producerpool.Config) { c.MaxPendingBytes = 8 << 20 }})
	g.Post(stream+"?format=lines", pack(t, "zstd", "x"), "Content-Encoding", "zstd").Problem(api.CodeTooLarge)
}
