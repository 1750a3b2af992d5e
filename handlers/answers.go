package handlers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/internal/text"
)

// answers is the reply to a stream with reply=each. The status comes first, so only its lines say what was stored.
type answers struct {
	server *server
	x      *exchange
	// idle is how long the caller may leave some lines unread.
	idle time.Duration
	// unsent are lines of one chunk.
	unsent []byte
	// summary is the stream's. After a panic it is what was known then.
	summary *api.StreamReply
	// broken is set once a write has failed.
	broken *api.Problem
}

func (a *answers) begin() {
	x := a.x
	if x.r.ProtoMajor == 1 {
		if x.header("Expect") != "" { // net/http would send it only with the first read, which is too late.
			x.WriteHeader(http.StatusContinue)
		}
		_ = x.control().EnableFullDuplex()
		x.Header().Set("Connection", "close") // The stream may stop in the middle of its body.
	}
	x.Header().Set("Content-Type", "application/x-ndjson")
	x.Header().Set("X-Content-Type-Options", "nosniff")
	x.Header().Set("X-Accel-Buffering", "no") // nginx would hold the lines back.
	x.WriteHeader(http.StatusOK)
	x.answering = a
	a.write()
}

func (a *answers) addSuccess(line *publish.Line) {
	a.unsent = text.AppendNumber(a.unsent, `{"line":`, line.Number)
	brace := len(a.unsent)
	a.unsent = append(appendResult(a.unsent, line.Topic, line.Result), '\n')
	a.unsent[brace] = ','
}

func (a *answers) add(value any) {
	line, _ := json.Marshal(value) // Strings, numbers and booleans always encode.
	a.unsent = append(append(a.unsent, line...), '\n')
}

// flush waits while the caller does not read, which slows the stream.
func (a *answers) flush() *api.Problem {
	if len(a.unsent) > 0 {
		a.write()
	}
	return a.broken
}

func (a *answers) write() {
	lines, control := a.unsent, a.x.control()
	if a.unsent = lines[:0]; cap(lines) > smallReply {
		a.unsent = nil
		defer a.server.holdAnswers(a.x, int64(cap(lines)))()
	}
	// On HTTP/2 a deadline ends the stream even while nothing is being written, so it is removed afterwards.
	_ = control.SetWriteDeadline(time.Now().Add(a.idle))
	_, _ = a.x.Write(lines) // The flush has the same error.
	if control.Flush() == nil {
		_ = control.SetWriteDeadline(time.Time{})
	} else {
		a.broken = api.NewProblem(api.CodeRequestTimeout, fmt.Sprintf("the caller hung up, or did not read its answers for %v; read them while you send", a.idle))
	}
}

// end returns the lines that are left, and the summary. The problem may be nil.
func (a *answers) end(problem *api.Problem) reply {
	last := api.StreamEnd{State: api.StateEnd, StreamReply: *a.summary}
	if problem != nil {
		bare := *problem
		last.Error, bare.Stream = &bare, nil
	}
	a.add(last)
	lines := a.unsent
	a.unsent, a.summary = nil, nil // The stream may stay in memory longer than its reply.
	return reply{status: http.StatusOK, body: lines, begun: true}
}
