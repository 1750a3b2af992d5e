package handlers

import (
	"log/slog"
	"net/http"
	"sync/atomic"

	"mqgateway/internal/publish"

	"golang.org/x/time/rate"
)

// A failureLog logs failed requests at a bounded rate. Each kind has its own limit,
// so that a caller's many mistakes cannot hide an outage or a bug.
type failureLog struct {
	logger                    *slog.Logger
	refusals, outages, panics limitedLog
}

type limitedLog struct {
	level   slog.Level
	message string
	limiter *rate.Limiter
	// suppressed counts the failures not logged since the last one that was.
	suppressed atomic.Int64
}

func newFailureLog(logger *slog.Logger) *failureLog {
	const perSecond, burst = 1, 10
	return &failureLog{
		logger:   logger,
		refusals: limitedLog{level: slog.LevelInfo, message: "request refused", limiter: rate.NewLimiter(perSecond, burst)},
		outages:  limitedLog{level: slog.LevelWarn, message: "request failed", limiter: rate.NewLimiter(perSecond, burst)},
		panics:   limitedLog{level: slog.LevelError, message: "request panicked", limiter: rate.NewLimiter(perSecond, burst)},
	}
}

func (l *failureLog) record(x *exchange) {
	problem, kind := x.problem, &l.refusals
	switch {
	case x.stack != nil:
		kind = &l.panics
	case x.quiet:
		return
	case problem.Status >= http.StatusInternalServerError || problem.Status == http.StatusTooManyRequests:
		kind = &l.outages
	}
	ctx := x.r.Context()
	if !l.logger.Enabled(ctx, kind.level) {
		return
	}
	if !kind.limiter.Allow() {
		kind.suppressed.Add(1)
		return
	}
	attrs := []slog.Attr{
		slog.String("method", publish.Shorten(x.r.Method)),
		slog.String("path", publish.Shorten(x.r.URL.Path)),
		slog.String("code", string(problem.Code)),
		slog.String("outcome", string(problem.Outcome)),
		slog.String("detail", problem.Detail),
	}
	if problem.ID != "" {
		attrs = append(attrs, slog.String("id", problem.ID))
	}
	if n := kind.suppressed.Swap(0); n > 0 {
		attrs = append(attrs, slog.Int64("suppressed", n))
	}
	if x.stack != nil {
		attrs = append(attrs, slog.String("stack", string(x.stack)))
	}
	l.logger.LogAttrs(ctx, kind.level, kind.message, attrs...)
}
