package handlers

import (
	"context"
	"errors"
	"net/http"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

// readyTimeout bounds a readiness check.
const readyTimeout = 5 * time.Second

func (s *server) getHealth(*exchange) (reply, *api.Problem) {
	return s.jsonReply(api.Health{Status: "ok"})
}

func (s *server) getReadiness(x *exchange) (reply, *api.Problem) {
	x.quiet = true // This probe is expected to fail at times.
	ctx, cancel := context.WithTimeout(x.context(), readyTimeout)
	defer cancel()
	err := s.Ready(ctx)
	if err == nil {
		return s.jsonReply(api.Health{Status: "ok"})
	}
	if cause, ok := errors.AsType[*producerpool.Error](err); ok {
		return reply{}, publish.ProblemOf(cause)
	}
	return reply{}, api.NewProblem(api.CodeNameServerUnreachable, err.Error())
}

func (s *server) getOpenAPI(*exchange) (reply, *api.Problem) {
	return reply{status: http.StatusOK, contentType: []string{"application/yaml"}, body: s.OpenAPI, shared: true}, nil
}
