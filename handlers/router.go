package handlers

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

// addRoutes is the list of all routes. Each middleware runs in the order given here.
func (s *server) addRoutes(r chi.Router) {
	noRoute := guard(s.startRequestSpan)(endpoint(s.noRoute)).ServeHTTP
	r.NotFound(noRoute)
	r.MethodNotAllowed(noRoute)

	r.Group(func(r chi.Router) { // These need no token.
		r.Use(guard(s.refuseCrossSite, s.reserveHeaders))
		get(r, "/healthz", s.getHealth)
		get(r, "/readyz", s.getReadiness)
		if len(s.OpenAPI) > 0 {
			get(r.With(guard(s.startRequestSpan)), "/openapi.yaml", s.getOpenAPI)
		}
	})

	callers := guard(s.startRequestSpan, s.refuseCrossSite, s.refuseRebinding, s.identify)
	topic := guard(s.readTopic, authorize)
	r.Group(func(r chi.Router) {
		r.Use(guard(countRefusals), callers, topic, guard(s.refuseOverBudget, s.requestSlots(freePublishSlots), s.reserveHeaders))
		post(r, "/v1/topics/{topic}/messages", s.postMessage)
		post(r, "/v1/topics/{topic}/batch", s.postBatch)
		post(r, "/v1/topics/{topic}/stream", s.postStream)
	})
	r.Group(func(r chi.Router) {
		r.Use(guard(mayBeStored), callers, topic, guard(s.requestSlots(freePublishSlots), s.reserveHeaders))
		steps := cmp.Or(s.Transactions, &Transactions{})
		post(r, "/v1/topics/{topic}/transactions/{transaction}/commit", s.transactionStep(steps.Commit))
		post(r, "/v1/topics/{topic}/transactions/{transaction}/rollback", s.transactionStep(steps.Rollback))
		get(r, "/v1/topics/{topic}/transactions/{transaction}", s.transactionStep(steps.State))
		post(r, "/v1/topics/{topic}/recall", s.recall)
	})
	r.Group(func(r chi.Router) {
		r.Use(callers, guard(s.requestSlots(freeOtherSlots), s.reserveHeaders))
		get(r, "/v1/topics", s.listTopics)
		get(r.With(topic), "/v1/topics/{topic}", s.getTopic)
		post(r.With(topic), "/v1/topics/{topic}/refresh", s.refreshTopic)
		admin := r.With(guard(s.readTopic, requireAdmin, authorize))
		post(admin, "/v1/topics/{topic}/pause", s.pauseTopic)
		post(admin, "/v1/topics/{topic}/resume", s.resumeTopic)
	})
}

func get(r chi.Router, pattern string, e endpoint) {
	r.Method(http.MethodGet, pattern, e)
	r.Method(http.MethodHead, pattern, e)
}

func post(r chi.Router, pattern string, e endpoint) { r.Method(http.MethodPost, pattern, e) }

// An endpoint returns its answer, and server.serve writes it.
type endpoint func(*exchange) (reply, *api.Problem)

func (e endpoint) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	x := w.(*exchange)
	x.reply, x.problem = e(x)
}

// guard makes a middleware of checks. The first problem that one returns is the reply.
func guard(checks ...func(*exchange) *api.Problem) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := w.(*exchange)
			for _, check := range checks {
				if x.problem = check(x); x.problem != nil {
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

func (x *exchange) pathParameter(name string) (string, error) {
	value := x.routing.chi.URLParam(name)
	if x.r.URL.RawPath == "" {
		return value, nil
	}
	return url.PathUnescape(value)
}

func (s *server) readTopic(x *exchange) *api.Problem {
	name, err := x.pathParameter("topic")
	switch {
	case err != nil:
	case name == "":
		err = errors.New("is empty; put the topic's name in the path")
	default:
		err = s.ValidateTopic(name)
	}
	if err == nil {
		x.topic = name
		return nil
	}
	if refusal, ok := errors.AsType[*producerpool.Error](err); ok {
		return publish.Invalid("topic", refusal.Detail)
	}
	return publish.Invalid("topic", err.Error())
}

func (s *server) noRoute(x *exchange) (reply, *api.Problem) {
	path := cmp.Or(x.r.URL.RawPath, x.r.URL.Path)
	var allowed []string
	var pattern string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost} {
		if found := s.router.Find(chi.NewRouteContext(), method, path); found != "" {
			allowed, pattern = append(allowed, method), found
		}
	}
	hint := "to publish, POST to /v1/topics/{topic}/messages"
	if strings.Contains(pattern, "{transaction}") || strings.HasSuffix(pattern, "/recall") {
		x.mayBeStored, hint = true, "nothing was changed"
	}
	if len(allowed) > 0 {
		x.Header().Set("Allow", strings.Join(allowed, ", "))
		return reply{}, api.NewProblem(api.CodeMethodNotAllowed,
			fmt.Sprintf("%s takes %s, not %s; %s", publish.Quote(path), allowed[0], publish.Quote(x.r.Method), hint))
	}
	return reply{}, api.NewProblem(api.CodeNotFound,
		fmt.Sprintf("there is no route %s; %s, and see /openapi.yaml for the rest", publish.Quote(path), hint))
}
