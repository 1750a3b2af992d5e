package handlers_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"mqgateway/internal/testkit/heaptest"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// fuzzMessageBytes is small, so that short inputs meet the limit.
const fuzzMessageBytes = 1024

// A fuzzRig is the handlers and a pool, over a back end that stores everything at once.
type fuzzRig struct {
	handler http.Handler
	pool    *producerpool.Pool
	stored  []producerpool.Message
}

func newFuzzRig(f *testing.F) *fuzzRig {
	f.Helper()
	rig := &fuzzRig{}
	routes, err := routecache.New(routecache.Config{Source: rig})
	if err != nil {
		f.Fatal(err)
	}
	settings := producerpool.DefaultTopicConfig()
	settings.MaxMessageBytes = fuzzMessageBytes
	rig.pool, err = producerpool.New(producerpool.Config{Routes: routes, Backend: rig, Topic: func(string) *producerpool.TopicConfig { return &settings }})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() {
		if err := rig.pool.Close(context.Background()); err != nil {
			f.Error(err)
		}
		routes.Close()
	})
	if rig.handler, err = handlers.New(handlers.Config{Pool: rig.pool, Routes: routes, Publisher: rig}); err != nil {
		f.Fatal(err)
	}
	if _, err := routes.Get(f.Context(), "orders"); err != nil {
		f.Fatal(err)
	}
	return rig
}

func (*fuzzRig) Lookup(context.Context, routecache.Query) (routecache.Route, error) {
	return routecache.Route{
		Brokers: []routecache.Broker{{Name: "a", Address: "localhost:1"}},
		Queues:  []routecache.Queue{{Broker: "a"}, {Broker: "a", ID: 1}},
	}, nil
}

func (*fuzzRig) Encode(_ string, m *producerpool.Message, _ *producerpool.TopicConfig) (producerpool.Encoded, error) {
	return producerpool.Encoded{ID: "1", Body: m.Payload}, nil
}

func (r *fuzzRig) Connect(context.Context, routecache.Broker) (producerpool.Sender, error) {
	return r, nil
}

func (*fuzzRig) Send(context.Context, *producerpool.Batch) producerpool.Verdict {
	return producerpool.Verdict{Outcome: producerpool.Stored}
}

// Publish notes what is stored, in the request's order. It always waits for that, so that no input depends on timing.
func (r *fuzzRig) Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	request.Queued, request.Deadline = false, time.Now().Add(time.Minute)
	results, err := r.pool.Publish(ctx, request)
	for i, result := range results {
		if m := request.Messages[i]; result.Outcome == producerpool.Stored {
			m.Payload, m.Properties = bytes.Clone(m.Payload), slices.Clone(m.Properties)
			r.stored = append(r.stored, m)
		}
	}
	return results, err
}

// A fuzzReply is a reply of any shape, and the payloads that its request stored.
type fuzzReply struct {
	api.StreamReply
	Results  []api.Result     `json:"results"`
	Errors   []api.FieldError `json:"errors"`
	Outcome  api.Outcome      `json:"outcome"`
	ok       bool
	text     string
	payloads []string
}

// post checks what holds for every input: only the caller is blamed, the outcome is true, and memory is bounded and given back.
func (r *fuzzRig) post(t *testing.T, path, query, encoding string, body io.Reader) fuzzReply {
	t.Helper()
	request, recorder := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
	request.URL.RawQuery, r.stored = query, nil
	request.Header.Set("Content-Encoding", encoding)
	n := heaptest.Allocated(func() { r.handler.ServeHTTP(recorder, request) })
	// One byte of a body can earn a whole problem in the reply.
	if size := len(query) + int(request.ContentLength); request.ContentLength >= 0 && n > 8<<20+8192*size {
		t.Fatalf("a body of %d bytes allocated %d", request.ContentLength, n)
	}
	reply := fuzzReply{ok: recorder.Code < http.StatusMultipleChoices, text: recorder.Body.String()}
	if !reply.ok && recorder.Code != http.StatusBadRequest && recorder.Code != http.StatusRequestEntityTooLarge {
		t.Fatalf("got %d %s", recorder.Code, reply.text)
	}
	if !reply.ok || reply.text != "" {
		if err := json.Unmarshal(recorder.Body.Bytes(), &reply); err != nil {
			t.Fatalf("%s: %v", reply.text, err)
		}
	}
	if !reply.ok && (len(reply.Errors) == 0 || (reply.Outcome == api.OutcomeNotStored) != (len(r.stored) == 0)) {
		t.Fatalf("%d messages were stored; the reply names no fault, or the wrong outcome: %s", len(r.stored), reply.text)
	}
	if held := r.pool.Stats().PendingBytes; held != 0 {
		t.Fatalf("%d bytes are still reserved after %s", held, reply.text)
	}
	for _, m := range r.stored {
		reply.payloads = append(reply.payloads, string(m.Payload))
	}
	return reply
}

// An expectation is what the standard library makes of one message.
type expectation struct {
	// payload is "" if the message must be refused.
	payload string
	// certain is set if nothing about it could be a reason to refuse it.
	certain bool
}

func expectPayload(payload string, certain bool) expectation {
	if payload == "" || len(payload) > fuzzMessageBytes {
		return expectation{}
	}
	return expectation{payload, certain}
}

func expectMessage(message []byte) expectation {
	var want expectation
	all, payloads := membersOf(message), 0
	for _, m := range all {
		var text string
		isText, alone := json.Unmarshal(m.value, &text) == nil, len(all) == 1
		switch {
		case m.name == "json":
			want = expectPayload(string(m.value), alone && utf8.Valid(m.value))
		case m.name == "text" && isText:
			want = expectPayload(text, alone && !strings.ContainsRune(text, utf8.RuneError))
		case m.name == "base64" && isText:
			_, strictErr := base64.StdEncoding.DecodeString(text)
			payload, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(text))
			if err != nil {
				return expectation{}
			}
			want = expectPayload(string(payload), alone && strictErr == nil)
		default:
			continue
		}
		payloads++
	}
	if payloads != 1 {
		return expectation{}
	}
	return want
}

type jsonMember struct {
	name  json.Token
	value json.RawMessage
}

// membersOf returns the members that are not null, repeats included, or nil if the document is no JSON object.
func membersOf(document []byte) (all []jsonMember) {
	document = bytes.TrimRightFunc(bytes.TrimPrefix(document, []byte("\uFEFF")), unicode.IsSpace)
	decoder := json.NewDecoder(bytes.NewReader(document))
	if first, err := decoder.Token(); err != nil || first != json.Delim('{') || !json.Valid(document) {
		return nil
	}
	for decoder.More() {
		name, err := decoder.Token()
		m := jsonMember{name: name}
		if err != nil || decoder.Decode(&m.value) != nil {
			return nil
		}
		if string(m.value) != "null" {
			all = append(all, m)
		}
	}
	return all
}
