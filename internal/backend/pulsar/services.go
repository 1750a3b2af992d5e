package pulsar

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
)

// requestTimeout bounds one question to one server.
const requestTimeout = 3 * time.Second

// A service is one address of --pulsar.
type service struct {
	address string
	state   atomic.Value // of backend.ServerState
}

// tryServices goes on to the next service unless one has done the work, or has refused it for a cause that all share.
func (c *Client) tryServices(ctx context.Context, work func(context.Context, *service) error) error {
	var failures []string
	first := int(c.preferred.Load())
	for i := range c.services {
		at := (first + i) % len(c.services)
		s := c.services[at]
		err := work(ctx, s)
		if refusal, _ := errors.AsType[*wire.Refusal](err); err == nil || refusal != nil && !isTemporary(refusal) {
			c.preferred.Store(int32(at))
			return err
		}
		// The next request begins elsewhere, even if this one has no time left.
		c.preferred.CompareAndSwap(int32(at), int32((at+1)%len(c.services)))
		if failures = append(failures, fmt.Sprintf("%s: %v", s.address, err)); ctx.Err() != nil {
			break
		}
	}
	return fmt.Errorf("Pulsar does not answer at %s", strings.Join(failures, "; ")) //nolint:staticcheck // It is a name.
}

// askServices makes a request that any broker or proxy can answer.
func (c *Client) askServices(ctx context.Context, ask func(context.Context, *wire.Conn) error) error {
	return c.tryServices(ctx, func(ctx context.Context, s *service) error { return c.askService(ctx, s, ask) })
}

func (c *Client) askService(ctx context.Context, s *service, ask func(context.Context, *wire.Conn) error) error {
	conn, err := c.connect(ctx, linkKey{address: s.address, token: c.presentToken(), use: lookingUp})
	if err == nil {
		limited, cancel := backend.WithTimeout(ctx, requestTimeout)
		defer cancel()
		err = ask(limited, conn)
	}
	if _, refused := errors.AsType[*wire.Refusal](err); err == nil || refused && conn != nil {
		s.state.Store(backend.Answering)
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		s.state.Store(backend.NotAnswering)
	}
	return err
}

// Ping returns nil if any service answers.
func (c *Client) Ping(ctx context.Context) error { return c.askServices(ctx, c.ping) }

// ping asks about a topic, since any answer to that comes from a broker. A proxy would answer a PING by itself.
func (c *Client) ping(ctx context.Context, conn *wire.Conn) error {
	_, err := c.partitions(ctx, conn, "mqgateway-ping", false)
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && !isTemporary(refusal) {
		return nil
	}
	return err
}

// NameServers reports how the last request to each service ended.
func (c *Client) NameServers() (servers []backend.Server) {
	for _, s := range c.services {
		state, asked := s.state.Load().(backend.ServerState)
		if !asked {
			state = backend.NoAnswerYet
		}
		servers = append(servers, backend.Server{Address: s.address, State: state})
	}
	return servers
}
