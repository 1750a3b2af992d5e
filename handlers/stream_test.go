package handlers_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

const ordered = stream + "?key=k"

func TestStreamFormats(t *testing.T) {
	long := strings.Repeat("long ", 50_000)
	for _, c := range []struct {
		format, body string
		want         []string
	}{
		{"messages", "\uFEFF{\"text\":\"a\"}\r\n\r\n \t\n\uFEFF{\"json\": [1, 2]}\n{\"base64\":\"/wAB\"}", []string{"a", "[1, 2]", "\xff\x00\x01"}},
		{"messages", `{"text":"` + long + `"}` + "\n" + `{"text":"b"}` + "\n", []string{long, "b"}},
		{"LINES", "\uFEFFa\r\n\r\n\n b \n\xff\x00\r\r\n \nlast", []string{"a", " b ", "\xff\x00\r", " ", "last"}},
		{"lines", long + "\n" + long, []string{long, long}},
		{"array", "\uFEFF [\r\n {\"a\": \"]\\\"\\\\\", \"b\":[{}]} ,1.50,\"x,\",null\n,[ ],true]\r\n", []string{`{"a": "]\"\\", "b":[{}]}`, "1.50", `"x,"`, "null", "[ ]", "true"}},
		{"array", `["` + long + `",7]`, []string{`"` + long + `"`, "7"}},
		{"array", "[]", nil},
		{"lines", "", nil},
	} {
		for _, encoding := range []string{"identity", "gzip", "zstd"} {
			g := start(t, gatewaytest.Options{})
			reply := g.Post(ordered+"&format="+c.format, pack(t, encoding, c.body), "Content-Encoding", encoding)
			if got := decode[api.StreamReply](t, reply, http.StatusOK); got.Stored != int64(len(c.want)) || got.NextLine != 0 || len(got.Failures) > 0 {
				t.Errorf("%s of %.60q gave %s", encoding, c.body, reply.Body)
			}
			wantPayloads(t, g, c.want...)
		}
	}
}

func TestInvalidLineStopsTheStreamThere(t *testing.T) {
	for _, c := range []struct {
		format, body, field, hint string
		code                      api.Code
		line                      int64
	}{
		{"messages", "{\"text\":\"1\"}\n\n{\"txt\":\"b\"}\n{\"text\":\"c\"}", "txt", `did you mean "text"?`, api.CodeInvalidRequest, 3},
		{"messages", "{\"text\":\"1\"}\nplain\n", "message", "format=lines", api.CodeInvalidRequest, 2},
		{"messages", "{\"text\":\"1\"}\n{\"text\":\"b\"}{\"text\":\"c\"}\n", "message", "each line", api.CodeInvalidRequest, 2},
		{"messages", "{\"text\":\"1\"}\n{\"text\":\"b", "message", "ends before", api.CodeInvalidRequest, 2},
		{"lines", "1\n" + strings.Repeat("x", 101) + "\nc", "payload", "--max-message-bytes", api.CodeTooLarge, 2},
		{"lines", "1\n" + strings.Repeat("x", 1<<20), "payload", "--max-message-bytes", api.CodeTooLarge, 2},
		{"array", "[1,{\"a\"},3]", "payload", "not valid JSON", api.CodeInvalidRequest, 2},
		{"array", "[1,23", "body", "close it", api.CodeInvalidRequest, 2},
		{"array", "[1,]", "body", "comma", api.CodeInvalidRequest, 2},
		{"array", "[1 2]", "body", "comma", api.CodeInvalidRequest, 2},
		{"array", "[1][2]", "body", "one array", api.CodeInvalidRequest, 2},
	} {
		g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxMessageBytes = 100 }})
		reply := g.Post(ordered+"&format="+c.format, c.body)
		p := reply.Problem(c.code)
		if fault := p.Errors[0]; fault.Line != c.line || fault.Field != c.field || !strings.Contains(fault.Detail, c.hint) ||
			p.Stream.NextLine != c.line || p.Stream.Stored != 1 || len(p.Stream.Failures) > 0 || p.Outcome != api.OutcomePartial {
			t.Errorf("%.60q gave %s", c.body, reply.Body)
		}
		wantPayloads(t, g, "1")
	}
}

func TestStreamThatCannotBeginSendsNothing(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for _, body := range []string{`{"a":1}`, "\xef", "\xef\xbb[1]"} {
		wantFault(t, g.Post(stream+"?format=array", body), api.CodeInvalidRequest, "body", "begin with [")
	}
	wantFault(t, g.Post(stream+"?format=lines", pack(t, "zstd", "a\n")), api.CodeInvalidRequest, "body", "Content-Encoding: zstd")
	wantFault(t, g.Post(stream+"?format=lines", "plain text\n", "Content-Encoding", "gzip"), api.CodeInvalidRequest, "body", "not valid gzip")
	wantFault(t, g.Post(stream+"?format=csv", "a"), api.CodeInvalidRequest, "format", "messages or lines or array")
	wantFault(t, g.Post(stream, "{}", "Idempotency-Key", "7"), api.CodeInvalidRequest, "Idempotency-Key", "idempotency_key_from")
	wantNothingSent(t, g)
}

func TestSkippedLinesAreCountedAndTheFirstThousandListed(t *testing.T) {
	g := start(t, gatewaytest.Options{Topic: func(c *producerpool.TopicConfig) { c.MaxMessageBytes = 100 }})
	body := `{"id":1}` + "\n\n" + strings.Repeat("x", 200_000) + "\n" + strings.Repeat("{}\n", 2500) + `{"id":1} `
	got := decode[api.StreamReply](t, g.Post(stream+"?format=lines&on_invalid=skip&key_from=/id", body), http.StatusOK)
	if got.Stored != 2 || got.Skipped != 2501 || len(got.Failures) != 1000 || states(got.Failures[:2]) != "3:skipped:too_large 4:skipped:invalid_request" {
		t.Errorf("%d stored, %d skipped and %d listed: %s", got.Stored, got.Skipped, len(got.Failures), states(got.Failures[:2]))
	}
	wantPayloads(t, g, `{"id":1}`, `{"id":1} `)
}

func TestLongStreamSlowsToSmallLimitsAndKeepsItsOrder(t *testing.T) {
	const limit = 1 << 20
	g := start(t, gatewaytest.Options{
		Topic: func(c *producerpool.TopicConfig) { c.MaxPending = 50 },
		Pool:  func(c *producerpool.Config) { c.MaxPendingBytes = limit },
	})
	lines := many(8000, "#"+strings.Repeat(".", 1000))
	lines[4000] = strings.Repeat("long", 100_000)
	for _, ack := range []string{"stored", "queued"} {
		if got := decode[api.StreamReply](t, g.Post(ordered+"&format=lines&ack="+ack, strings.Join(lines[:4000], "\n")), map[string]int{"stored": 200, "queued": 202}[ack]); got.Stored+got.Queued != 4000 || (got.Queued > 0) != (ack == "queued") {
			t.Fatalf("ack=%s gave %+v", ack, got)
		}
		// This follows every queued message of its key.
		decode[api.StreamReply](t, g.Post(ordered+"&format=lines", strings.Join(lines[4001:], "\n")), http.StatusOK)
	}
	decode[api.StreamReply](t, g.Post(ordered+"&format=lines", strings.Join(lines[3500:4500], "\n")), http.StatusOK)
	wantPayloads(t, g, slices.Concat(lines[:4000], lines[4001:], lines[:4000], lines[4001:], lines[3500:4500])...)
	if held := g.Pool.Stats().PendingBytes; held != 0 {
		t.Errorf("%d bytes are still reserved", held)
	}
}

func TestResumingAFailedStreamStoresEveryLineOnce(t *testing.T) {
	for _, query := range []string{"", "&key=k"} {
		g := start(t, gatewaytest.Options{})
		lines := many(20_000, "line #")
		refuse(g, "line 2500", testcluster.Reply(wire.ReplyMessageIllegal, "illegal"))
		p := g.Post(stream+"?format=lines"+query, strings.Join(lines, "\n")).Problem(api.CodeBrokerRejected)
		if p.Outcome != api.OutcomePartial || p.Stream.Failures[0].Line != 2501 || p.Stream.NextLine > 3501 || p.Stream.Stored+int64(len(p.Stream.Failures)) != p.Stream.NextLine-1 {
			t.Fatalf("%s: %d stored, %d failures from line %d, next line %d", p.Outcome, p.Stream.Stored, len(p.Stream.Failures), p.Stream.Failures[0].Line, p.Stream.NextLine)
		}

		onEverySend(g, testcluster.Pass())
		var rest []string
		for _, failure := range p.Stream.Failures {
			rest = append(rest, lines[failure.Line-1])
		}
		decode[api.StreamReply](t, g.Post(stream+"?format=lines"+query, strings.Join(append(rest, lines[p.Stream.NextLine-1:]...), "\n")), http.StatusOK)
		if got := payloads(g); query == "" {
			slices.Sort(got)
			slices.Sort(lines)
			if !slices.Equal(got, lines) {
				t.Errorf("%d lines are stored, want each of %d once", len(got), len(lines))
			}
		} else {
			wantPayloads(t, g, lines...)
		}
	}
}

// A liveStream is an upload that the test feeds by hand.
type liveStream struct {
	*gatewaytest.Gateway
	t       *testing.T
	conn    *net.TCPConn
	request *http.Request
	stored  chan string
}

func openStream(t *testing.T, options gatewaytest.Options) *liveStream {
	t.Helper()
	s := &liveStream{t: t, stored: make(chan string, 16)}
	options.Cluster = testcluster.ForTest(t, testcluster.Config{OnStore: func(m testcluster.Stored) { s.stored <- string(m.Body) }})
	s.Gateway = start(t, options)
	conn, err := net.Dial("tcp", s.Address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	s.conn, s.request = conn.(*net.TCPConn), s.Request(http.MethodPost, ordered+"&format=lines", nil)
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway\r\nTransfer-Encoding: chunked\r\n\r\n", s.request.URL.RequestURI())
	return s
}

func (s *liveStream) write(text string) { fmt.Fprintf(s.conn, "%x\r\n%s\r\n", len(text), text) }

func (s *liveStream) reply() *gatewaytest.Reply {
	s.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(s.conn), s.request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return s.Read(response)
}

func TestLineIsSentWithoutWaitingForTheNext(t *testing.T) {
	s := openStream(t, gatewaytest.Options{})
	for _, c := range []struct{ piece, completes string }{{"a\nb", "a"}, {"c\n", "bc"}} {
		if s.write(c.piece); <-s.stored != c.completes {
			t.Fatalf("%q did not store %q", c.piece, c.completes)
		}
	}
	s.write("")
	if got := decode[api.StreamReply](t, s.reply(), http.StatusOK); got.Stored != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestLineCutOffByABrokenUploadIsNoMessage(t *testing.T) {
	s := openStream(t, gatewaytest.Options{})
	s.write("whole\nhal")
	if err := s.conn.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if p := s.reply().Problem(api.CodeInvalidRequest); p.Stream.Stored != 1 || p.Stream.NextLine != 2 {
		t.Errorf("got %+v", p.Stream)
	}
	wantPayloads(t, s.Gateway, "whole")
}

func TestQuietStreamIsToldOfAFailureAndOfTheShutdown(t *testing.T) {
	s := openStream(t, gatewaytest.Options{})
	onEverySend(s.Gateway, testcluster.StoreThenHangUp())
	s.write("a\n")
	if p := s.reply().Problem(api.CodeOutcomeUnknown); states(p.Stream.Failures) != "1:unknown:outcome_unknown" || p.Stream.NextLine != 2 || p.Outcome != api.OutcomeUnknown {
		t.Errorf("got %+v", p.Stream)
	}

	drained := make(chan struct{})
	s = openStream(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.Drained = drained }})
	s.write("a\n")
	<-s.stored
	close(drained)
	if p := s.reply().Problem(api.CodeShuttingDown); p.Stream.Stored != 1 || p.Stream.NextLine != 2 || p.Outcome != api.OutcomePartial {
		t.Errorf("got %+v", p.Stream)
	}
}

func TestCallerThatReadsOnlyAfterSendingGetsTheReply(t *testing.T) {
	s := openStream(t, gatewaytest.Options{})
	onEverySend(s.Gateway, testcluster.Reply(wire.ReplyNoPermission, "denied"))
	piece := strings.Repeat("a line\n", 10_000)
	for range 500 {
		s.write(piece)
	}
	s.write("")
	s.reply().Problem(api.CodeBrokerDenied)
}

func TestStreamCountsOnlyTheTimeThatItWaitsForTheCaller(t *testing.T) {
	for name, c := range map[string]struct {
		pieces   []string
		nextLine int64
		took     time.Duration
	}{
		"blank lines keep it open":         {[]string{"a\n", "\n", "\n", "b\n"}, 5, 130 * time.Second},
		"a long line cannot trickle along": {[]string{"a\nb\n" + strings.Repeat("x", 100_000), "x", "x", "x"}, 3, 55 * time.Second},
	} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			sidecar := w.Sidecar(simtest.Options{NoRedis: true})
			handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes})
			listener, listenErr := w.Network.Listen("127.0.0.1:80")
			if err != nil || listenErr != nil {
				t.Fatal(err, listenErr)
			}
			server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
			server.Start()
			defer server.Close()

			body, feed := io.Pipe()
			var feeding sync.WaitGroup
			defer feeding.Wait()
			defer feed.Close()
			feeding.Go(func() {
				for _, piece := range c.pieces {
					time.Sleep(25 * time.Second)
					_, _ = io.WriteString(feed, piece) // The reply may have ended the upload.
				}
			})
			began, client := time.Now(), http.Client{Transport: &http.Transport{DialContext: w.Network.Dial}}
			response, err := client.Post(server.URL+ordered+"&format=lines", "text/plain", body)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			var p api.Problem
			if err := json.NewDecoder(response.Body).Decode(&p); err != nil || p.Code != api.CodeRequestTimeout ||
				p.Stream.Stored != 2 || p.Stream.NextLine != c.nextLine || time.Since(began) != c.took {
				t.Errorf("%s: got %+v with %+v after %v (%v)", name, p, p.Stream, time.Since(began), err)
			}
		})
	}
}

func TestStreamOverHTTP2(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	server := httptest.NewUnstartedServer(g.Handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	post := func(body io.Reader) *gatewaytest.Reply {
		response, err := server.Client().Post(server.URL+ordered+"&format=lines", "text/plain", body)
		if err != nil || response.ProtoMajor != 2 {
			t.Fatal(response, err)
		}
		defer response.Body.Close()
		return g.Read(response)
	}
	lines := many(5000, "line #")
	decode[api.StreamReply](t, post(strings.NewReader(strings.Join(lines, "\n"))), http.StatusOK)
	wantPayloads(t, g, lines...)

	onEverySend(g, testcluster.Reply(wire.ReplyNoPermission, "denied"))
	endless, feed := io.Pipe()
	defer feed.Close()
	post(struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader("a\n"), endless), endless}).Problem(api.CodeBrokerDenied)
}
