package handlers

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/go-chi/chi/v5"

	"mqgateway/api"
)

// An exchange is the state of one request. Middleware and endpoints get it as their ResponseWriter.
// It is used again for another request, so nothing may keep it.
type exchange struct {
	http.ResponseWriter
	r       *http.Request
	routing routing
	// caller is nil on a route that needs no token.
	caller *Caller
	// topic is set once the name in the path has proved valid.
	topic    string
	bodyRead bool
	// queryProperties counts the properties that the query gave. Those from headers follow them.
	queryProperties int
	// keptHeaders are the names of keep_headers.
	keptHeaders []string
	// stream is set while a stream's goroutine may still be reading the body.
	stream *stream
	// answering is set once the 200 of reply=each has been written.
	answering *answers
	span      sendSpan
	memory    requestMemory

	reply   reply
	problem *api.Problem
	// publishes is set on the routes that carry messages.
	publishes bool
	// admitted is set once messages may have been admitted, and so may be stored.
	admitted bool
	// mayBeStored is set if the request is about an earlier one's message.
	mayBeStored bool
	// refused is how many messages the problem keeps from the pool, where that is known.
	refused int
	// quiet keeps a failure out of the log.
	quiet bool
	// stack is set after a panic.
	stack []byte
	// buffer holds the usual reply to a single message.
	buffer [256]byte
	// batchBuffer is borrowed only for a reply, so that requests that wait do not hold one.
	batchBuffer *batchBuffer
}

// A batchBuffer holds the reply to about 100 messages.
type batchBuffer [16 << 10]byte

// routing is the request as chi sees it. Left to itself, chi would allocate these three for every request.
type routing struct {
	context.Context
	chi     chi.Context
	request http.Request
}

func (r *routing) Value(key any) any {
	if key == chi.RouteCtxKey {
		return &r.chi
	}
	return r.Context.Value(key)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 && r.Method == http.MethodPost && s.Go != nil {
		s.serveDetachable(w, r)
	} else {
		s.serve(w, r)
	}
}

// serve routes a request, and writes its reply. Only the lines of reply=each are written earlier.
func (s *server) serve(w http.ResponseWriter, r *http.Request) {
	x, ok := s.exchanges.Get().(*exchange)
	if !ok {
		x = new(exchange)
	}
	x.ResponseWriter, x.r, x.bodyRead = w, r, r.ContentLength == 0
	defer s.recycle(x)
	s.route(x)
	if x.problem != nil {
		if x.mayBeStored {
			x.problem.Outcome = api.OutcomeUnknown
		}
		s.report(x)
		s.closeIfOverloaded(x)
		if x.answering == nil {
			x.reply = problemReply(w.Header(), x.problem)
		}
	}
	if x.answering != nil {
		x.reply, x.answering = x.answering.end(x.problem), nil
	}
	x.endSpans()
	x.problem = nil // Only the encoded reply stays in memory while a slow caller reads it.
	s.send(x)
}

func (s *server) route(x *exchange) {
	defer func() {
		if cause := recover(); cause != nil {
			x.stack = fmt.Appendf(nil, "panic: %v\n%s", cause, debug.Stack())
			x.problem = api.NewProblem(api.CodeInternal, "the gateway has a bug; please report it, with the stack trace from its log")
			if x.admitted {
				x.problem.Outcome = api.OutcomeUnknown
			}
		}
	}()
	x.routing.Context = x.r.Context()
	x.routing.request = *x.r.WithContext(&x.routing)
	s.router.ServeHTTP(x, &x.routing.request)
}

func (s *server) recycle(x *exchange) {
	s.releaseMemory(x)
	if x.batchBuffer != nil {
		s.batchBuffers.Put(x.batchBuffer)
	}
	if x.hasLargeHeaders() { // chi would keep a slice of them in memory.
		return
	}
	x.routing.chi.Reset()
	*x = exchange{routing: routing{chi: x.routing.chi}}
	s.exchanges.Put(x)
}

func countRefusals(x *exchange) *api.Problem {
	x.publishes = true
	return nil
}

func (s *server) report(x *exchange) {
	if !x.admitted {
		x.refused = max(x.refused, 1)
	}
	if x.publishes {
		s.reportRefusal(x, x.problem, x.refused)
	}
	s.failures.record(x)
}

// context is for the request's waits. A request that has arrived is carried out even if its caller hangs up,
// and an HTTP/1 caller that has half-closed still reads the reply. Only a GET over HTTP/2 ends with its stream.
func (x *exchange) context() context.Context {
	if x.r.ProtoMajor == 2 && x.r.Method != http.MethodPost {
		return x.r.Context()
	}
	return context.WithoutCancel(x.r.Context())
}

// control sets deadlines. Its errors can be ignored: a ResponseWriter without deadlines has no connection that could stall.
func (x *exchange) control() *http.ResponseController {
	return http.NewResponseController(x.ResponseWriter)
}
