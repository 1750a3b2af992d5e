// Package ops serves the read-only routes of the operations listener: health, metrics and the status page.
package ops

import (
	"context"
	"embed"
	"encoding/json"
	"net/http"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/spool"
	"mqgateway/internal/telemetry"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

//go:embed page
var page embed.FS

// contentPolicy lets the page load only its own files, and makes the browser refuse to parse a string as HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// maxViewers bounds the statuses being built at once. Others wait their turn.
const maxViewers = 2

// Config holds what the routes serve. Only Redis and Spool may be nil.
type Config struct {
	// Public answers /healthz, /readyz and /openapi.yaml, so that both listeners say the same.
	Public  http.Handler
	Metrics http.Handler

	// The status page reads the rest.
	Version, Fleet string
	Ready          func(context.Context) error
	Counters       *telemetry.Counters
	Pool           *producerpool.Pool
	Routes         *routecache.Cache
	Client         backend.Client
	RedisAddress   string
	Redis          *redisconn.Conn
	Spool          *spool.Spool
}

// New returns the handler of the operations listener.
func New(config Config) http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{"/healthz", "/readyz", "/openapi.yaml"} {
		mux.Handle("GET "+path, config.Public)
	}
	mux.Handle("GET /metrics", config.Metrics)
	mux.Handle("GET /{$}", pageFile("status.html", "text/html"))
	mux.Handle("GET /status.css", pageFile("status.css", "text/css"))
	mux.Handle("GET /status.js", pageFile("status.js", "text/javascript"))
	mux.Handle("GET /status.json", statusHandler(config))
	return mux
}

func setHeaders(w http.ResponseWriter, contentType string) {
	header := w.Header()
	header.Set("Content-Type", contentType+"; charset=utf-8")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
}

func pageFile(name, contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w, contentType)
		http.ServeFileFS(w, r, page, "page/"+name)
	}
}

func statusHandler(config Config) http.HandlerFunc {
	turns := make(chan struct{}, maxViewers)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
		case <-r.Context().Done():
			return
		}
		defer func() { <-turns }()
		setHeaders(w, "application/json")
		// Encoding fails only if the viewer has gone.
		_ = json.NewEncoder(w).Encode(config.status(r.Context(), strings.TrimSpace(r.URL.Query().Get("topic"))))
	}
}
