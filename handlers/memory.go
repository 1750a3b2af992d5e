package handlers

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/producerpool"
)

const (
	// slotBytes is about what net/http holds for a request that waits: two stacks and three buffers.
	// Thousands of small requests would hold more than the whole budget, so only the first ones are free.
	slotBytes        = 32 << 10
	freePublishSlots = 1024
	// freeOtherSlots are counted apart, so that an admin can pause a topic during an overload.
	freeOtherSlots = 64
	// smallHeaders is the part of a slot that is for the request line and headers.
	smallHeaders = 8 << 10
)

// requestMemory is what a request holds outside the pipeline: its slot, large headers, and a large reply.
// It counts against the byte budget until the reply is written.
type requestMemory struct {
	// slots is the counter that the request is in, or nil.
	slots       *atomic.Int64
	reservation *producerpool.Reservation
	// overBudget counts the bytes that are in server.overBudget.
	overBudget int64
	// headerBytes is 0 until it has been worked out.
	headerBytes     int64
	headersReserved bool
}

// reserve never waits, because the request holds the memory already.
func (s *server) reserve(x *exchange, bytes int64) (err error) {
	if x.memory.reservation != nil {
		return x.memory.reservation.Grow(bytes)
	}
	// The requests without a topic have one share together, so that they cannot take the whole budget.
	x.memory.reservation, err = s.Pool.Reserve(context.Background(), cmp.Or(x.topic, "(no topic)"), bytes, time.Now(), false)
	return err
}

func (s *server) releaseMemory(x *exchange) {
	x.memory.reservation.Release()
	if x.memory.overBudget > 0 {
		s.overBudget.Add(-x.memory.overBudget)
	}
	if x.memory.slots != nil {
		x.memory.slots.Add(-1)
	}
}

// requestSlots counts the requests in progress, and charges those beyond the free ones.
func (s *server) requestSlots(free int64) func(*exchange) *api.Problem {
	var slots atomic.Int64
	return func(x *exchange) *api.Problem {
		if x.memory.slots = &slots; slots.Add(1) <= free {
			return nil
		}
		return publish.ProblemOf(s.reserve(x, slotBytes))
	}
}

func (s *server) reserveHeaders(x *exchange) *api.Problem {
	if !x.hasLargeHeaders() {
		return nil
	}
	err := s.reserve(x, x.memory.headerBytes)
	x.memory.headersReserved = err == nil
	return publish.ProblemOf(err)
}

// reserveQuery charges the lists that a long query has become.
func (s *server) reserveQuery(x *exchange, in *publish.Input) *api.Problem {
	size := 32*cap(in.Fields.Properties) + 16*(cap(in.Fields.LookupKeys)+cap(in.ArrayAt))
	for _, source := range [...]*publish.Source{in.KeyFrom, in.TagFrom, in.IdempotencyKeyFrom, in.LookupKeysFrom} {
		if source != nil {
			size += 16 * cap(source.Pointer)
		}
	}
	if size <= smallHeaders {
		return nil
	}
	return publish.ProblemOf(s.reserve(x, int64(size)))
}

// hasLargeHeaders counts the request line twice, as it came and unescaped, and a map entry for each header.
func (x *exchange) hasLargeHeaders() bool {
	const entryBytes = 96
	if x.memory.headerBytes == 0 {
		size := len(x.r.Host) + len(x.r.Method) + 2*len(x.r.RequestURI)
		for name, values := range x.r.Header {
			for _, value := range values {
				size += entryBytes + len(name) + len(value)
			}
		}
		x.memory.headerBytes = int64(size)
	}
	return x.memory.headerBytes > smallHeaders
}

// reserveReply cannot refuse, because messages may be stored already. A reply that does not fit
// into the budget holds up new requests instead.
func (s *server) reserveReply(x *exchange) {
	if bytes := int64(cap(x.reply.body)); s.reserve(x, bytes) != nil {
		x.memory.overBudget = bytes
		s.overBudget.Add(bytes)
	}
}

// holdAnswers is reserveReply for some lines of a reply, until release is called.
func (s *server) holdAnswers(x *exchange, bytes int64) (release func()) {
	if reservation, err := s.Pool.Reserve(context.Background(), x.topic, bytes, time.Now(), false); err == nil {
		return reservation.Release
	}
	s.overBudget.Add(bytes)
	return func() { s.overBudget.Add(-bytes) }
}

func (s *server) refuseOverBudget(*exchange) *api.Problem {
	if s.overBudget.Load() <= s.maxPendingBytes/8 {
		return nil
	}
	return api.NewProblem(api.CodeMemoryFull, "the memory is taken by callers that have not read their replies, or have "+
		"cancelled their requests; retry shortly, or raise --max-pending-bytes")
}

// closeIfOverloaded closes the connection of a refused caller while there are very many, because
// even an idle HTTP/1 connection holds half a slot. HTTP/2 callers share their connections.
func (s *server) closeIfOverloaded(x *exchange) {
	if x.problem.Status != http.StatusTooManyRequests || x.r.ProtoMajor != 1 {
		return
	}
	if x.memory.slots != nil && x.memory.slots.Load() > freePublishSlots || s.Connections() > freePublishSlots {
		x.Header().Set("Connection", "close")
	}
}
