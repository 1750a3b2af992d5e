package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"syscall"
)

// GatewayConfig is what `gateway serve` gets besides its two listeners.
type GatewayConfig struct {
	Args []string
	// Env holds NAME=value pairs. Nothing is inherited.
	Env []string
	// Binary is the program to run. If it is empty, the lab builds the working tree.
	Binary string
}

// A Gateway is a `gateway serve` process.
type Gateway struct {
	*Process
	// API and Ops reach the two listeners.
	API, Ops *Endpoint
	config   GatewayConfig
}

// GatewayBinary builds cmd/gateway, once for the lab, and returns its path.
func (l *Lab) GatewayBinary() (string, error) { return l.gatewayBinary() }

// StartGateway returns as soon as the gateway listens, which may be before it is ready.
func (l *Lab) StartGateway(ctx context.Context, config GatewayConfig) (*Gateway, error) {
	process, processErr := l.newProcess("gateway")
	api, apiErr := l.NewEndpoint()
	ops, opsErr := l.NewEndpoint()
	if err := errors.Join(processErr, apiErr, opsErr); err != nil {
		return nil, err
	}
	g := &Gateway{Process: process, API: api, Ops: ops, config: config}
	return g, g.Restart(ctx)
}

// CutOff configures a gateway with a spool and a NameServer that does not exist, so it delivers nothing.
func (l *Lab) CutOff(spoolDir string) (GatewayConfig, error) {
	nobody, err := l.NewEndpoint()
	if err != nil {
		return GatewayConfig{}, err
	}
	return GatewayConfig{Args: []string{"--nameserver", nobody.Address, "--spool-dir", spoolDir}}, nil
}

// Restart kills the gateway if it runs, and starts it on the same ports.
func (g *Gateway) Restart(ctx context.Context) (err error) {
	binary := g.config.Binary
	if binary == "" {
		if binary, err = g.lab.GatewayBinary(); err != nil {
			return err
		}
	}
	cmd := g.command(binary, slices.Concat([]string{"serve", "--listen", g.API.Address, "--ops-listen", g.Ops.Address}, g.config.Args)...)
	cmd.Env = append(cmd.Env, g.config.Env...)
	return g.launch(ctx, cmd, func() error { return errors.Join(g.API.Listening(), g.Ops.Listening()) })
}

// AwaitReady waits until /readyz answers 200.
func (g *Gateway) AwaitReady(ctx context.Context) error {
	return g.await(ctx, func() error {
		reply, err := g.Ops.Get(ctx, "/readyz")
		if err == nil && reply.Status != http.StatusOK {
			return fmt.Errorf("/readyz: %s", reply)
		}
		return err
	})
}

// Stop sends SIGTERM and returns the exit status.
func (g *Gateway) Stop(ctx context.Context) (int, error) {
	if err := g.Signal(syscall.SIGTERM); err != nil {
		return 0, err
	}
	return g.Wait(ctx)
}

// A Result is the gateway's answer to one message: a receipt or a problem.
// It is declared here, not imported, so that a renamed field fails the tests.
type Result struct {
	*Reply    `json:"-"`
	State     string `json:"state"`
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Broker    string `json:"broker"`
	Queue     int    `json:"queue"`
	Offset    int64  `json:"offset"`
	MessageID string `json:"message_id"`
	Recall    string `json:"recall"`
	Code      string `json:"code"`
	Outcome   string `json:"outcome"`
	Detail    string `json:"detail"`
}

// Publish posts one message. A refusal is a Result, not an error.
func (g *Gateway) Publish(ctx context.Context, topic string, query url.Values, payload []byte) (Result, error) {
	target := url.URL{Path: "/v1/topics/" + topic + "/messages", RawQuery: query.Encode()}
	reply, err := g.API.Do(ctx, http.MethodPost, target.String(), nil, payload)
	if err != nil {
		return Result{}, err
	}
	result := Result{Reply: reply}
	err = reply.Decode(&result)
	return result, err
}
