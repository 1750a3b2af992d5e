package gatewaytest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"mqgateway/api"
)

// A Reply is a response that has been read, and checked against openapi.yaml.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte

	t    testing.TB
	what string
}

// Get fetches a target such as "/v1/topics/orders?key=7".
func (g *Gateway) Get(target string) *Reply {
	g.t.Helper()
	return g.Do(g.Request(http.MethodGet, target, nil))
}

// Post sends a body to a target. The headers are pairs of name and value.
func (g *Gateway) Post(target, body string, headers ...string) *Reply {
	g.t.Helper()
	request := g.Request(http.MethodPost, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	return g.Do(request)
}

// Request returns a request for Do. The query is sent exactly as it is written.
func (g *Gateway) Request(method, target string, body io.Reader) *http.Request {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, "http://"+g.Address+target, body)
	if err != nil {
		g.t.Fatal(err)
	}
	return request
}

// Do sends a request. It may be called from any goroutine: if no response comes,
// the test is marked as failed and the reply's Status is 0.
func (g *Gateway) Do(request *http.Request) *Reply {
	g.t.Helper()
	response, err := g.client.Do(request)
	if err != nil {
		g.t.Error(err)
		return &Reply{t: g.t, what: describe(request)}
	}
	defer response.Body.Close()
	return g.Read(response)
}

// Read takes a response that the test got by itself. Its Request must be set.
func (g *Gateway) Read(response *http.Response) *Reply {
	g.t.Helper()
	reply := &Reply{Status: response.StatusCode, Header: response.Header, t: g.t, what: describe(response.Request)}
	var err error
	if reply.Body, err = io.ReadAll(response.Body); err != nil {
		g.t.Errorf("%s: reading the reply: %v", reply.what, err)
	} else if err := conform(response.Request, reply); err != nil {
		g.t.Errorf("%s: the reply %d %s breaks openapi.yaml: %v", reply.what, reply.Status, reply.Body, err)
	}
	return reply
}

// Result ends the test unless the message was taken.
func (r *Reply) Result() (result api.Result) {
	r.t.Helper()
	r.decode(r.Status == http.StatusOK || r.Status == http.StatusAccepted, "a result", &result)
	return result
}

// Topic ends the test unless the reply describes a topic.
func (r *Reply) Topic() (topic api.Topic) {
	r.t.Helper()
	r.decode(r.Status == http.StatusOK, "a topic", &topic)
	return topic
}

// Problem ends the test unless the request failed with this code.
func (r *Reply) Problem(code api.Code) (problem api.Problem) {
	r.t.Helper()
	r.decode(r.Status == code.Status(), string(code), &problem)
	if problem.Code != code || problem.Status != r.Status || problem.Retryable != code.Retryable() {
		r.t.Fatalf("%s: got %d %s, want %s", r.what, r.Status, r.Body, code)
	}
	return problem
}

func (r *Reply) decode(rightStatus bool, want string, into any) {
	r.t.Helper()
	if !rightStatus {
		r.t.Fatalf("%s: got %d %s, want %s", r.what, r.Status, r.Body, want)
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		r.t.Fatalf("%s: %s is not %s: %v", r.what, r.Body, want, err)
	}
}

func describe(request *http.Request) string {
	target := request.URL.RequestURI()
	return request.Method + " " + target[:min(len(target), 200)]
}
