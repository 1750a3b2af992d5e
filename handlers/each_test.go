package handlers_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

const each = ordered + "&reply=each"

// answersOf splits the reply to reply=each.
func answersOf(t *testing.T, reply *gatewaytest.Reply) (answers []api.Result, end api.StreamEnd) {
	t.Helper()
	lines := bytes.Split(bytes.TrimSpace(reply.Body), []byte("\n"))
	answers = make([]api.Result, len(lines)-1)
	err := json.Unmarshal(lines[len(answers)], &end)
	for i := range answers {
		if err == nil {
			err = json.Unmarshal(lines[i], &answers[i])
		}
	}
	if err != nil || reply.Status != http.StatusOK || end.State != api.StateEnd {
		t.Fatalf("got %d %.2000s (%v)", reply.Status, reply.Body, err)
	}
	return answers, end
}

func serveHTTP(t *testing.T, listener net.Listener, handler http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, Protocols: new(http.Protocols)}}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func eachProtocol(t *testing.T, test func(*testing.T, *http.Protocols)) {
	var one, two http.Protocols
	one.SetHTTP1(true)
	two.SetUnencryptedHTTP2(true)
	t.Run("HTTP1", func(t *testing.T) { test(t, &one) })
	t.Run("h2c", func(t *testing.T) { test(t, &two) })
}

func TestEachLineIsAnsweredBeforeTheNextIsSent(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocols *http.Protocols) {
		var requests sync.WaitGroup
		t.Cleanup(requests.Wait)
		drained := make(chan struct{})
		g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.Drained, c.Go = drained, requests.Go }})
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server, client := serveHTTP(t, listener, g.Handler), http.Client{Transport: &http.Transport{Protocols: protocols, ExpectContinueTimeout: time.Hour}}
		defer client.CloseIdleConnections()
		body, feed := io.Pipe()
		defer feed.Close()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+each+"&format=lines", body)
		if protocols.HTTP1() {
			request.Header.Set("Expect", "100-continue")
		}
		response, err := client.Do(request)
		if err != nil || response.Header.Get("Content-Type") != "application/x-ndjson" {
			t.Fatal(response, err)
		}
		defer response.Body.Close()
		answers := bufio.NewReader(response.Body)
		exchange := func(input, want string) {
			t.Helper()
			_, _ = io.WriteString(feed, input) // The answer shows a failure.
			if got, err := answers.ReadString('\n'); !strings.HasPrefix(got, want) {
				t.Fatalf("%q was answered %s (%v), want %s", input, got, err, want)
			}
		}
		exchange("a\n", `{"line":1,"state":"stored","id":"`)
		exchange("\n\r\nb\nhal", `{"line":4,"state":"stored","id":"`)
		close(drained)
		exchange("", `{"state":"end","stored":2,"skipped":0,"failures":[],"next_line":5,"error":{"title":"Service Unavailable","status":503,"code":"shutting_down"`)
		wantPayloads(t, g, "a", "b")
	})
}

func TestEachWorksWithEveryFormatAndAck(t *testing.T) {
	g := start(t, gatewaytest.Options{Spool: func(*spool.Config) {}})
	for format, body := range map[string]string{"messages": `{"text":"1"}` + "\n" + `{"text":"2"}`, "lines": "1\n2\n", "array": "[1,2]"} {
		for _, ack := range []string{"stored", "queued", "spooled"} {
			answers, end := answersOf(t, g.Post(each+"&format="+format+"&ack="+ack, body))
			if states(answers) != fmt.Sprintf("1:%s 2:%[1]s", ack) || end.Stored+end.Queued+end.Spooled != 2 || end.Error != nil || end.NextLine != 0 {
				t.Errorf("%s with %s gave %s and %+v", format, ack, states(answers), end)
			}
		}
	}
}

func TestEveryAnswerOfALongStreamIsTrueAndInOrder(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	lines := many(5000, "#")
	answers, end := answersOf(t, g.Post(stream+"?reply=each&format=lines", strings.Join(lines, "\n")))
	places := map[string]string{}
	for _, m := range g.Cluster.Messages("orders") {
		places[string(m.Body)] = fmt.Sprint(m.ID(), m.Broker, m.Queue, m.Offset)
	}
	for i, a := range answers {
		if a.Line != int64(i+1) || fmt.Sprint(a.ID, a.Broker, *a.Queue, *a.Offset) != places[lines[i]] {
			t.Fatalf("answer %d is %+v, and the message is at %s", i+1, a, places[lines[i]])
		}
	}
	if len(answers) != len(lines) || end.Stored != 5000 {
		t.Errorf("%d answers end with %+v", len(answers), end)
	}
}

func TestEachEndsWithWhatStoppedIt(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	const body = `{"text":"a"}` + "\n{}\n" + `{"text":"b"}`
	if answers, end := answersOf(t, g.Post(each, body)); states(answers) != "1:stored" || end.NextLine != 2 || end.Error.Errors[0].Line != 2 || end.Error.Outcome != api.OutcomePartial {
		t.Errorf("got %s and %+v", states(answers), end)
	}
	if answers, end := answersOf(t, g.Post(each+"&on_invalid=skip", body)); states(answers) != "1:stored 2:skipped:invalid_request 3:stored" || end.Skipped != 1 || end.Error != nil {
		t.Errorf("got %s and %+v", states(answers), end)
	}
	for action, want := range map[*testcluster.Action]string{
		new(testcluster.StoreThenHangUp()): "1:unknown:outcome_unknown", new(testcluster.Reply(wire.ReplyNoPermission, "denied")): "1:failed:broker_denied",
	} {
		onEverySend(g, *action)
		if answers, end := answersOf(t, g.Post(each+"&format=lines", "c\n")); states(answers) != want || states(end.Failures) != want || end.NextLine != 2 || end.Error.Code != answers[0].Error.Code {
			t.Errorf("got %s and %+v, want %s", states(answers), end, want)
		}
	}
	wantFault(t, g.Post(each+"&tag=%01", body), api.CodeInvalidRequest, "tag", "")
	wantFault(t, g.Post(batch+"?reply=each", body), api.CodeInvalidRequest, "reply", "is for /stream")
	wantFault(t, g.Post(messages+"?reply=each", body), api.CodeInvalidRequest, "reply", "is for /stream")
}

type endlessLines struct{}

func (endlessLines) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x\n", len(p)/2)), nil }

func TestACallerThatNeverReadsIsCutOffInBoundedMemory(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocols *http.Protocols) {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			sidecar, problems := w.Sidecar(simtest.Options{NoRedis: true}), make(chan api.Code, 1)
			handler, err := handlers.New(handlers.Config{Pool: sidecar.Pool, Routes: sidecar.Routes, OnProblem: func(r handlers.Report) { problems <- r.Problem.Code }})
			listener, listenErr := w.Network.Listen("127.0.0.1:80")
			if err != nil || listenErr != nil {
				t.Fatal(err, listenErr)
			}
			server, began := serveHTTP(t, listener, handler), time.Now()
			client := http.Client{Transport: &http.Transport{DialContext: w.Network.Dial, Protocols: protocols, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}}
			defer client.CloseIdleConnections()
			response, err := client.Post(server.URL+each+"&format=lines", "text/plain", endlessLines{})
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()

			time.Sleep(20 * time.Second)
			stalled := sidecar.Pool.Stats()
			if code := <-problems; code != api.CodeRequestTimeout || time.Since(began) != 30*time.Second {
				t.Errorf("it ended with %s after %v", code, time.Since(began))
			}
			time.Sleep(time.Minute)
			if after := sidecar.Pool.Stats(); stalled.PendingBytes > 2<<20 || after.PendingBytes != 0 || after.Topics[0].Stored != stalled.Topics[0].Stored || after.Topics[0].Stored > 5000 {
				t.Errorf("while it stalled: %+v; afterwards: %+v", stalled, after)
			}
		})
	})
}

func TestABrokenStreamCountsOnlyALineThatWasCut(t *testing.T) {
	for sent, want := range map[string]int{"a\n": 0, "a\nb": 1} {
		refused := -1
		g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.OnProblem = func(r handlers.Report) { refused = r.Refused } }})
		upload := io.MultiReader(strings.NewReader(sent), iotest.ErrReader(io.ErrUnexpectedEOF))
		if g.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, each+"&format=lines", upload)); refused != want {
			t.Errorf("%q counts %d refused messages", sent, refused)
		}
	}
}
