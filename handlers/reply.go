package handlers

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	"mqgateway/api"
)

const (
	// smallReply is what fits into any socket's buffer. A caller has maxReplyTime to read a larger one.
	smallReply   = 4 << 10
	maxReplyTime = 30 * time.Second
	// discardTime is how long input is discarded after an early reply. Many clients read nothing
	// until they have sent everything, and would see a reset in place of the reply.
	discardTime = 10 * time.Second
	// An unwanted body of up to smallBody bytes gets smallBodyTime to arrive before the reply,
	// so that a refusal under load does not cost the caller its connection.
	smallBody     = 64 << 10
	smallBodyTime = 250 * time.Millisecond
	// unreservedTime replaces both waits for input if large headers are not in the budget, or come without a token.
	unreservedTime = 20 * time.Millisecond
)

type reply struct {
	status      int
	contentType []string
	body        []byte
	// shared is set if the body is not this request's own memory.
	shared bool
	// begun is set if the header has been written, and the body is only the reply's end.
	begun bool
}

// send writes the reply. A failed write means that the caller has gone, which changes nothing.
func (s *server) send(x *exchange) {
	header, control := x.Header(), x.control()
	if x.reply.contentType != nil {
		header["Content-Type"] = x.reply.contentType
	}
	large := len(x.reply.body) > smallReply
	if large && !x.reply.shared {
		s.reserveReply(x)
	}
	// HTTP/2 stops an unwanted upload by itself, without harm to the reply.
	uploading := x.r.ProtoMajor == 1 && (x.stream != nil || !x.bodyRead && !x.skipSmallBody())
	if uploading {
		header.Set("Connection", "close")
		_ = control.EnableFullDuplex()
	}
	// The write may block. If it does, that must be while the request's memory is still counted.
	flush := uploading || large || x.hasLargeHeaders() || x.reply.begun
	if flush && !x.reply.begun {
		header.Set("Content-Length", strconv.Itoa(len(x.reply.body)))
	}
	if flush || x.r.ProtoMajor == 2 {
		_ = control.SetWriteDeadline(time.Now().Add(maxReplyTime))
	}
	if !x.reply.begun {
		x.WriteHeader(x.reply.status)
	}
	_, _ = x.Write(x.reply.body)
	x.reply = reply{}
	flushed := flush && control.Flush() == nil

	discardUntil := time.Time{}
	if uploading && flushed {
		discardUntil = x.waitForInput(discardTime)
	}
	if x.stream != nil {
		x.stream.finish(discardUntil)
	}
	if !discardUntil.IsZero() {
		x.discardBody(discardUntil)
	}
}

// waitForInput returns how long a refused request may wait for input that nobody wants.
func (x *exchange) waitForInput(usual time.Duration) time.Time {
	if x.hasLargeHeaders() && (!x.memory.headersReserved || x.caller == nil) {
		usual = unreservedTime
	}
	return time.Now().Add(usual)
}

// skipSmallBody reports whether the whole body has been read, so that the connection can be kept.
func (x *exchange) skipSmallBody() bool {
	small := x.r.ContentLength > 0 && x.r.ContentLength <= smallBody
	// With Expect, a read would tell the caller to send the body.
	return small && x.header("Expect") == "" && x.r.Context().Err() == nil && x.discardBody(x.waitForInput(smallBodyTime))
}

// discardBody reports whether the body ended in time.
func (x *exchange) discardBody(deadline time.Time) bool {
	if x.control().SetReadDeadline(deadline) != nil {
		return false
	}
	_, err := io.Copy(io.Discard, x.r.Body)
	return err == nil
}

// success is the reply to a request that needs no sending again.
func (s *server) success(options *api.SendOptions, accepted bool, body []byte) reply {
	answer := reply{status: http.StatusOK, contentType: s.jsonType, body: body}
	if accepted {
		answer.status = http.StatusAccepted
	}
	if options.Reply == "none" {
		answer.contentType, answer.body = nil, nil
	}
	return answer
}

func (s *server) jsonReply(value any) (reply, *api.Problem) {
	body, err := json.Marshal(value)
	if err != nil {
		return reply{}, api.NewProblem(api.CodeInternal, "the reply could not be encoded: "+err.Error())
	}
	return reply{status: http.StatusOK, contentType: s.jsonType, body: append(body, '\n')}, nil
}

func problemReply(header http.Header, problem *api.Problem) reply {
	temporary := problem.Status == http.StatusTooManyRequests || problem.Status == http.StatusServiceUnavailable
	if temporary && header.Get("Retry-After") == "" {
		header.Set("Retry-After", "1")
	}
	header.Set("X-Content-Type-Options", "nosniff")
	body, _ := json.Marshal(problem) // Strings, numbers and booleans always encode.
	return reply{status: problem.Status, contentType: []string{"application/problem+json"}, body: append(body, '\n')}
}
