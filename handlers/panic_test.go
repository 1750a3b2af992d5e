package handlers_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/testkit/gatewaytest"
	"mqgateway/producerpool"
)

func TestPanicBeforeTheSendIsNotStored(t *testing.T) {
	var log journal
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) {
		c.ValidateTopic = func(string) error { panic("boom") }
		c.Ready = func(context.Context) error { panic("bang") }
		c.Logger = slog.New(slog.NewTextHandler(&log, nil))
	}})
	if problem := g.Post(messages, "x").Problem(api.CodeInternal); problem.Outcome != api.OutcomeNotStored {
		t.Errorf("got %+v", problem)
	}
	g.Get("/readyz").Problem(api.CodeInternal)
	if text := log.String(); !strings.Contains(text, "boom") || !strings.Contains(text, "bang") || !strings.Contains(text, "panic_test.go") {
		t.Errorf("the log is\n%s", text)
	}
	wantNothingSent(t, g)
}

type buggyPublisher struct{ *producerpool.Pool }

func (b buggyPublisher) Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	if request.Messages[0].Tag == "boom" {
		panic("boom")
	}
	return b.Pool.Publish(ctx, request)
}

func TestPanicDuringTheSendPromisesNothing(t *testing.T) {
	g := start(t, gatewaytest.Options{Handlers: func(c *handlers.Config) { c.Publisher = buggyPublisher{c.Pool} }})
	if problem := g.Post(stream+"?tag=boom&format=lines", "x").Problem(api.CodeInternal); problem.Outcome != api.OutcomeUnknown {
		t.Errorf("got %+v", problem)
	}
	if problem := g.Post(messages+"?tag=boom", "x").Problem(api.CodeInternal); problem.Outcome != api.OutcomeUnknown {
		t.Errorf("got %+v", problem)
	}
	find(t, g, g.Post(messages, "x"))
}
