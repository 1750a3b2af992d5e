package inspect

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const probeTimeout = 3 * time.Second

// Probe asks the gateway at an address whether it is alive or, if ready is set, ready.
func Probe(ctx context.Context, network, address string, ready bool) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return probe(ctx, "http", network, address, ready)
}

func probe(ctx context.Context, scheme, network, address string, ready bool) error {
	path := "/healthz"
	if ready {
		path = "/readyz"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://localhost"+path, nil)
	if err != nil {
		return err
	}
	// A bare transport uses no proxy and follows no redirect.
	transport := &http.Transport{
		DisableKeepAlives: true,
		//nolint:gosec // A probe sends no secret, and the certificate need not name the address that it dials.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no gateway answers at %s; give probe the gateway's --ops-listen or --listen: %w", address, err)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return fmt.Errorf("reading %s at %s: %w", path, address, err)
	}
	if response.StatusCode == http.StatusOK {
		return nil
	}
	if scheme == "http" && response.StatusCode == http.StatusBadRequest && bytes.Contains(body, []byte("HTTPS server")) {
		return probe(ctx, "https", network, address, ready)
	}
	var problem struct {
		Detail string `json:"detail"`
	}
	if json.Unmarshal(body, &problem) != nil || problem.Detail == "" {
		problem.Detail = string(body)
	}
	return fmt.Errorf("%s at %s answers %d: %s", path, address, response.StatusCode, problem.Detail)
}
