package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"
)

// An Endpoint is the loopback address of an HTTP server, with a client for it.
type Endpoint struct {
	Address string
	client  *http.Client
}

// A Reply is an HTTP response, fully read.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// NewEndpoint reserves an address for a server that has not started yet.
func (l *Lab) NewEndpoint() (*Endpoint, error) {
	address, err := l.Address()
	if err != nil {
		return nil, err
	}
	client := &http.Client{Timeout: waitTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	l.onClose(client.CloseIdleConnections)
	return &Endpoint{Address: address, client: client}, nil
}

// URL is the full form of a path, which may have a query.
func (e *Endpoint) URL(path string) string { return "http://" + e.Address + path }

// Listening returns nil if the address accepts a connection.
func (e *Endpoint) Listening() error {
	conn, err := net.DialTimeout("tcp", e.Address, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Get is Do for a plain GET.
func (e *Endpoint) Get(ctx context.Context, path string) (*Reply, error) {
	return e.Do(ctx, http.MethodGet, path, nil, nil)
}

// Do makes one request.
func (e *Endpoint) Do(ctx context.Context, method, path string, header http.Header, body []byte) (*Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.URL(path), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply := &Reply{Status: response.StatusCode, Header: response.Header}
	reply.Body, err = io.ReadAll(response.Body)
	return reply, err
}

// Decode reads the body as JSON.
func (r *Reply) Decode(into any) error {
	if err := json.Unmarshal(r.Body, into); err != nil {
		return fmt.Errorf("decode %s: %w", r, err)
	}
	return nil
}

func (r *Reply) String() string { return fmt.Sprintf("%d %.1000s", r.Status, bytes.TrimSpace(r.Body)) }
