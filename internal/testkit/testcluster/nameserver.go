package testcluster

import (
	"slices"
	"sync"

	"mqgateway/internal/backend/rocketmq/embedded"
	"mqgateway/internal/backend/rocketmq/wire"
)

// NameServer has its own copy of what the brokers registered, so two can disagree.
type NameServer struct {
	Server
	inner *embedded.NameServer

	routesMu  sync.Mutex
	forgotten map[string]bool // brokers whose registrations do not arrive
	lagging   bool            // no registration arrives, and no broker is dropped
}

func newNameServer(c *Cluster) *NameServer {
	n := &NameServer{inner: c.NewNameServer(), forgotten: map[string]bool{}}
	n.init(c, func(r *Request) *wire.Frame { return n.inner.Handle(r.Request) }, func(bool) { n.update(func() {}) })
	return n
}

// Forget drops the named brokers, or all if none is named, as a restart of a real NameServer
// does. It lasts until Remember, across Stop and Start.
func (n *NameServer) Forget(brokers ...string) { n.update(func() { n.mark(brokers, true) }) }

// Lag keeps the routes as they are now, whatever happens to the brokers, until Remember.
func (n *NameServer) Lag() { n.update(func() { n.lagging = true }) }

// Remember registers the named brokers again, or all if none is named.
func (n *NameServer) Remember(brokers ...string) {
	n.update(func() {
		n.lagging = false
		n.mark(brokers, false)
	})
}

func (n *NameServer) mark(brokers []string, forgotten bool) {
	for _, b := range n.cluster.brokers {
		if len(brokers) == 0 || slices.Contains(brokers, b.Name()) {
			n.forgotten[b.Name()] = forgotten
		}
	}
}

func (n *NameServer) update(change func()) {
	n.routesMu.Lock()
	defer n.routesMu.Unlock()
	change()
	views := map[string]embedded.View{}
	for _, b := range n.cluster.brokers {
		if n.forgotten[b.Name()] {
			views[b.Name()] = embedded.Forgotten
		} else if n.lagging {
			views[b.Name()] = embedded.Stale
		}
	}
	n.inner.SetViews(views)
}
