package embedded

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"mqgateway/internal/backend/rocketmq/wire"
)

// NameServer serves routes from its own copy of what the brokers registered, so two can disagree.
type NameServer struct {
	Server

	// Guarded by Cluster.mu.
	registered map[string]*registration // by broker name
	forgotten  map[string]bool          // brokers whose registrations do not arrive
	lagging    bool                     // no registration arrives, and no broker is dropped
}

type registration struct {
	address string
	topics  map[string]TopicConfig
}

func newNameServer(c *Cluster) *NameServer {
	n := &NameServer{registered: map[string]*registration{}, forgotten: map[string]bool{}}
	n.init(c, n.handle, func(bool) { n.registerAll() })
	return n
}

// Forget drops the named brokers, or all if none is named, as a restart of a real NameServer
// does. It lasts until Remember, across Stop and Start.
func (n *NameServer) Forget(brokers ...string) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	for _, b := range n.cluster.brokers {
		if len(brokers) == 0 || slices.Contains(brokers, b.name) {
			n.forgotten[b.name] = true
			delete(n.registered, b.name)
		}
	}
}

// Lag keeps the routes as they are now, whatever happens to the brokers, until Remember.
func (n *NameServer) Lag() {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.lagging = true
}

// Remember registers the named brokers again, or all if none is named.
func (n *NameServer) Remember(brokers ...string) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.lagging = false
	for _, b := range n.cluster.brokers {
		if len(brokers) == 0 || slices.Contains(brokers, b.name) {
			delete(n.forgotten, b.name)
			n.register(b)
		}
	}
}

func (n *NameServer) registerAll() {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	for _, b := range n.cluster.brokers {
		n.register(b)
	}
}

// register replaces all that is known of b.
func (n *NameServer) register(b *Broker) {
	if n.lagging || n.forgotten[b.name] {
		return
	}
	if !b.listed {
		delete(n.registered, b.name)
		return
	}
	topics := make(map[string]TopicConfig, len(b.topics))
	for name, t := range b.topics {
		topics[name] = t.config
	}
	n.registered[b.name] = &registration{address: cmp.Or(b.advertised, b.Address()), topics: topics}
}

// entryToUpdate returns b's entry, or nil if changes on b do not reach this NameServer.
func (n *NameServer) entryToUpdate(b *Broker) *registration {
	if n.lagging {
		return nil
	}
	return n.registered[b.name]
}

func (n *NameServer) handle(r *Request) *wire.Frame {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	switch r.Code {
	case wire.RequestRoute:
		return n.route(r, func(*wire.BrokerData) {})
	case wire.RequestClusterInfo:
		return n.clusterInfo()
	case wire.RequestTopicList:
		return n.topicList()
	case wire.RequestDeleteInRoutes:
		for _, entry := range n.registered {
			delete(entry.topics, r.Topic())
		}
		return success()
	case wire.RequestWipeWritePerm:
		return n.changePerms(r, "wipeTopicCount", func(perm int) int { return perm &^ wire.PermWrite })
	case wire.RequestAddWritePerm:
		return n.changePerms(r, "addTopicCount", func(int) int { return wire.PermRead | wire.PermWrite })
	}
	if !n.cluster.is5x() {
		return nil
	}
	return unsupported(r)
}

func (n *NameServer) brokerData(name string) wire.BrokerData {
	return wire.BrokerData{
		Name: name, Cluster: Name, Addresses: map[int64]string{wire.MasterID: n.registered[name].address},
		ActingMaster: n.cluster.settings.is("enableSlaveActingMaster", "true"),
	}
}

// route lists brokers in map order, since a real NameServer promises no order either.
func (n *NameServer) route(r *Request, change func(*wire.BrokerData)) *wire.Frame {
	var route wire.Route
	for name, entry := range n.registered {
		if t, ok := entry.topics[r.Topic()]; ok {
			group := n.brokerData(name)
			change(&group)
			route.Brokers = append(route.Brokers, group)
			route.Queues = append(route.Queues, wire.QueueData{Broker: name, Perm: t.Perm, ReadQueues: t.ReadQueues, WriteQueues: t.WriteQueues})
		}
	}
	if len(route.Queues) == 0 {
		return refusal(wire.ReplyTopicNotExist, "No topic route info in name server for the topic: %s", r.Topic())
	}
	return jsonReply(route, r.Version >= wire.Version494 || r.Fields.Get("acceptStandardJsonOnly") == "true")
}

func (n *NameServer) clusterInfo() *wire.Frame {
	info := wire.ClusterInfo{Brokers: map[string]wire.BrokerData{}, Clusters: map[string][]string{}}
	for name := range n.registered {
		info.Brokers[name] = n.brokerData(name)
		info.Clusters[Name] = append(info.Clusters[Name], name)
	}
	return jsonReply(info, false)
}

func (n *NameServer) topicList() *wire.Frame {
	topics := map[string]TopicConfig{}
	for _, entry := range n.registered {
		maps.Copy(topics, entry.topics)
	}
	return jsonReply(map[string][]string{"topicList": slices.AppendSeq([]string{}, maps.Keys(topics))}, true)
}

func (n *NameServer) changePerms(r *Request, countField string, change func(perm int) int) *wire.Frame {
	entry := n.registered[r.Fields.Get("brokerName")]
	if entry == nil {
		return success(numberField(countField, 0))
	}
	for name, t := range entry.topics {
		t.Perm = change(t.Perm)
		entry.topics[name] = t
	}
	return success(numberField(countField, len(entry.topics)))
}

func jsonReply(value any, standard bool) *wire.Frame {
	body, err := json.Marshal(value)
	if err != nil {
		return refusal(wire.ReplySystemError, "%v", err)
	}
	if !standard {
		body = wire.UnquoteIntegerKeys(body)
	}
	return &wire.Frame{Body: body}
}
