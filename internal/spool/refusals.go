package spool

import (
	"errors"
	"fmt"

	"mqgateway/api"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const (
	codeFull        = producerpool.Code(api.CodeSpoolFull)
	codeUnavailable = producerpool.Code(api.CodeSpoolUnavailable)
	codeBehind      = producerpool.Code(api.CodeBehindSpool)
)

func refusal(code producerpool.Code, format string, args ...any) *producerpool.Error {
	return &producerpool.Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func shuttingDown() *producerpool.Error { return producerpool.RouteError(routecache.ErrClosed) }

func (s *store) full(l *topicLog) *producerpool.Error {
	return refusal(codeFull, "the spool holds %d of %d bytes, %d of them for this topic, which can use half of what the others leave free; "+
		"retry once it has drained, clear dead letters, or raise --spool-max-bytes", s.used.Load(), s.maxBytes, l.usage.bytes.Load())
}

func writeFailed(cause error) *producerpool.Error {
	if errors.Is(cause, errMaybeWritten) {
		return refusal(producerpool.CodeOutcomeUnknown, "the spool failed in the middle of a write (%s); check its disk. "+
			"The message may still be delivered, so sending it again may duplicate it", text.Line(cause.Error()))
	}
	return refusal(codeUnavailable, "the spool cannot be written (%s); retry, and check that its disk has space and works", text.Line(cause.Error()))
}

// isFinal reports whether no retry and no operator can get the message stored as it is.
func isFinal(err *producerpool.Error) bool {
	switch err.Code {
	case producerpool.CodeInvalidRequest, producerpool.CodeTooLarge, producerpool.CodeUnsupportedByBroker,
		producerpool.CodeBrokerRejected, producerpool.CodeIdempotencyMismatch:
		return true
	default:
		return false
	}
}
