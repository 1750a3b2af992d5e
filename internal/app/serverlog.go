package app

import (
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// A serverLog limits what net/http logs, since any client can cause an error there.
// Failed handshakes have their own limit, so that they hide no other error.
type serverLog struct {
	logger             *slog.Logger
	handshakes, others rate.Sometimes
}

func newServerLog(logger *slog.Logger) *serverLog {
	return &serverLog{logger, rate.Sometimes{First: 5, Interval: time.Minute}, rate.Sometimes{First: 5, Interval: 10 * time.Second}}
}

func (l *serverLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	warn := func() { l.logger.Warn("a connection failed", "error", text) }
	if !strings.Contains(text, "TLS handshake error") {
		l.others.Do(warn)
	} else if !strings.HasSuffix(text, ": EOF") { // A TCP health check connects and hangs up.
		l.handshakes.Do(warn)
	}
	return len(line), nil
}
