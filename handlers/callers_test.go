package handlers_test

import (
	"net/http"
	"strings"
	"testing"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
)

func TestRefusalsOfCallersAreAsDescribed(t *testing.T) {
	shop := &handlers.Caller{Name: "shop", MayUse: func(topic string) bool { return topic == "orders" }, Rate: handlers.NewRate(0.001)}
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) {
		c.Identify = func(sent handlers.Credentials) *handlers.Caller {
			return map[string]*handlers.Caller{"t": shop}[sent.Token]
		}
	}})
	for _, route := range []string{"messages", "batch", "stream", "refresh", "pause", "resume"} {
		g.Post(orders+"/"+route, "x").Problem(api.CodeUnauthorized)
		g.Post("/v1/topics/audit/"+route, "x", "Authorization", "Bearer t").Problem(api.CodeForbidden)
	}
	g.Get(orders).Problem(api.CodeUnauthorized)
	g.Get("/v1/topics").Problem(api.CodeUnauthorized)
	wantNothingSent(t, g)
	find(t, g, g.Post(messages, "x", "Authorization", "Bearer t"))
	g.Post(messages, "y", "Authorization", "Bearer t").Problem(api.CodeRateLimited)
	wantPayloads(t, g, "x")
}

func TestAPageCannotPublishThroughItsOwnHostName(t *testing.T) {
	g := start(t, gatewaytest.Options{})
	for host, status := range map[string]int{"page.test:7080": 403, "localhost:7080": 200, "[::1]:7080": 200} {
		request := g.Request(http.MethodPost, messages, strings.NewReader("x"))
		request.Host = host
		request.Header.Set("Origin", "http://"+host)
		if reply := g.Do(request); reply.Status != status {
			t.Errorf("%s: got %d %s", host, reply.Status, reply.Body)
		}
	}
}
