package handlers_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

// unknownFields is a raw record, as sent by a caller who forgot to put it into the field json.
func unknownFields(n int) string {
	return "{" + strings.Join(many(n, `"field_#":1`), ",") + "}"
}

// countErrors also checks that each result accounts for all of its message's errors.
func countErrors(t *testing.T, results []api.Result, each int64) (listed int64) {
	t.Helper()
	for i, result := range results {
		own := int64(len(result.Error.Errors))
		if listed += own; own > 20 || own+result.Error.ErrorsOmitted != each || !strings.Contains(result.Error.Detail, "field_0: is not known") {
			t.Fatalf("result %d lists %d errors, omits %d, and says %.200q", i, own, result.Error.ErrorsOmitted, result.Error.Detail)
		}
	}
	return listed
}

func TestAReplyListsABoundedNumberOfErrorsAndCountsTheRest(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const each = 30
	for _, c := range []struct{ messages, listed int64 }{{1, 20}, {50, 1000}, {51, 1000}, {1000, 1000}} {
		records := many(int(c.messages), unknownFields(each))
		omitted := c.messages*each - c.listed

		whole := decode[api.BatchReply](t, g.Post(batch+"?on_invalid=skip", batchOf(records...)), http.StatusOK)
		if listed := countErrors(t, whole.Results, each); listed != c.listed || whole.ErrorsOmitted != omitted || len(whole.Results[c.messages-1].Error.Errors) == 0 {
			t.Errorf("a batch of %d lists %d errors and omits %d", c.messages, listed, whole.ErrorsOmitted)
		}
		lines := decode[api.StreamReply](t, g.Post(stream+"?on_invalid=skip", strings.Join(records, "\n")), http.StatusOK)
		if listed := countErrors(t, lines.Failures, each); listed != c.listed || lines.ErrorsOmitted != omitted {
			t.Errorf("a stream of %d lists %d errors and omits %d", c.messages, listed, lines.ErrorsOmitted)
		}
		if p := g.Post(batch, batchOf(records...)).Problem(api.CodeInvalidRequest); len(p.Errors) != 20 || p.ErrorsOmitted != c.messages*each-20 {
			t.Errorf("a refused batch of %d lists %d errors and omits %d", c.messages, len(p.Errors), p.ErrorsOmitted)
		}
	}
	if p := g.Post(stream, unknownFields(each)).Problem(api.CodeInvalidRequest); len(p.Errors) != 20 || p.ErrorsOmitted != 10 {
		t.Errorf("a stopped stream lists %d errors and omits %d", len(p.Errors), p.ErrorsOmitted)
	}
	if p := g.Post(messages+"?"+strings.Join(many(each, "field_#=1"), "&"), "x").Problem(api.CodeInvalidRequest); len(p.Errors) != 20 || p.ErrorsOmitted != 10 {
		t.Errorf("a query lists %d errors and omits %d", len(p.Errors), p.ErrorsOmitted)
	}
	wantNothingSent(t, g)
}

func TestErrorsOfUnlistedLinesAndOfTheStopAreCountedToo(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	packed := pack(t, "gzip", strings.Repeat(unknownFields(2)+"\n", 1500)) + "not gzip at all"
	p := g.Post(stream+"?on_invalid=skip", packed, "Content-Encoding", "gzip").Problem(api.CodeInvalidRequest)
	if listed := countErrors(t, p.Stream.Failures, 2); len(p.Errors) != 1 || listed != 999 || p.ErrorsOmitted != 3000-999 {
		t.Errorf("it lists %d and %d errors, and omits %d", len(p.Errors), listed, p.ErrorsOmitted)
	}
}

// The time-out passes while the first message is checked. In fake time, parsing itself takes none.
func TestParsingEndsAtTheDeadline(t *testing.T) {
	first := `{"text":"slow","tag":"slow"}`
	for name, c := range map[string]struct{ query, body string }{
		"many messages":    {"", batchOf(append([]string{first}, many(900, `{"text":"x"}`)...)...)},
		"many records":     {"", batchOf(append([]string{first}, many(900, unknownFields(600))...)...)},
		"one large record": {"", batchOf(first, unknownFields(5000), `{"text":"x"}`)},
		"a large payload":  {"&key_from=/id", batchOf(`{"text":"x","tag":"slow","key":"a"}`, `{"json":`+unknownFields(5000)+`}`, `{"text":"x","key":"b"}`)},
	} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			sidecar, checked := w.Sidecar(simtest.Options{NoRedis: true}), 0
			handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes,
				CheckMessage: func(_ context.Context, _ string, m *producerpool.Message, _ time.Time) error {
					if m.Tag == "slow" {
						w.Pass(2 * time.Second)
					} else if m.Payload != nil {
						checked++
					}
					return nil
				},
			})
			if err != nil {
				t.Fatal(err)
			}
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, batch+"?timeout=1s&on_invalid=skip"+c.query, strings.NewReader(c.body)))
			if reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), "while the body was being parsed") || checked > 8 {
				t.Errorf("%s: got %d %.200s, after %d more messages", name, reply.Code, reply.Body, checked)
			}
		})
	}
}

// Suggestions are what made unknown fields slow, and each of them allocates.
func TestUnlistedErrorsCostNoAllocations(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	allocations := func(fields int) float64 {
		body := batchOf(many(100, unknownFields(fields))...)
		return testing.AllocsPerRun(1, func() {
			g.Handler.ServeHTTP(&nullWriter{header: http.Header{}}, httptest.NewRequest(http.MethodPost, batch+"?on_invalid=skip", strings.NewReader(body)))
		})
	}
	if few, more := allocations(20), allocations(620); more > few+10_000 {
		t.Errorf("2,000 unknown fields take %v allocations, and 62,000 take %v", few, more)
	}
}

// BenchmarkLargeInvalidInput reports bytes a second. A rate that falls with the size shows work that is not linear.
func BenchmarkLargeInvalidInput(b *testing.B) {
	g := start(b, gatewaytest.Options{})
	for _, size := range []int{600, 3000} {
		properties := `{"text":"x","properties":{` + strings.Join(many(size, `"b#":1`), ",") + `},"tag":"\u0001"}`
		var events []string
		for _, name := range many(size, "Ce-A#") {
			events = append(events, name, "x")
		}
		for name, c := range map[string]struct {
			target, body string
			headers      []string
		}{
			"unknown fields": {batch + "?timeout=1s&on_invalid=skip", batchOf(many(300, unknownFields(size))...), nil},
			"defaults":       {batch + "?on_invalid=skip&" + strings.Join(many(size, "prop.a#=1"), "&"), batchOf(many(100, properties)...), nil},
			"event headers":  {messages + "?tag=%01", "x", events},
		} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				request := httptest.NewRequest(http.MethodPost, c.target, strings.NewReader(c.body))
				for i := 0; i < len(c.headers); i += 2 {
					request.Header.Set(c.headers[i], c.headers[i+1])
				}
				b.SetBytes(int64(len(c.target) + len(c.body) + len(strings.Join(c.headers, ": "))))
				for b.Loop() {
					request.Body = io.NopCloser(strings.NewReader(c.body))
					g.Handler.ServeHTTP(&nullWriter{header: http.Header{}}, request)
				}
			})
		}
	}
}
