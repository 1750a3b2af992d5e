package rocketmq

import (
	"sync"

	"mqgateway/internal/backend/rocketmq/wire"
)

const maxDecodedRoutes, maxDecodedRouteBytes = 64, 16 << 10

// decodedRoutes saves decoding the same bytes again. A route does not name its topic,
// so thousands of topics have only a few routes between them.
type decodedRoutes struct {
	mu     sync.Mutex
	byBody map[string]*wire.Route
}

// decode returns a route that is shared, and must not be changed.
func (d *decodedRoutes) decode(body []byte) (*wire.Route, error) {
	if len(body) > maxDecodedRouteBytes {
		return wire.ParseRoute(body)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if route := d.byBody[string(body)]; route != nil {
		return route, nil
	}
	route, err := wire.ParseRoute(body)
	if err != nil {
		return nil, err
	}
	if d.byBody == nil || len(d.byBody) == maxDecodedRoutes {
		d.byBody = map[string]*wire.Route{}
	}
	d.byBody[string(body)] = route
	return route, nil
}
