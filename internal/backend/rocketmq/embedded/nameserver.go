package embedded

import (
	"encoding/json"
	"maps"
	"slices"

	"mqgateway/internal/backend/rocketmq/wire"
)

// NameServer serves routes from its own copy of what the brokers registered, so two can disagree.
type NameServer struct {
	cluster *Cluster

	// These are by broker name, and guarded by Cluster.mu.
	registered map[string]*registration
	views      map[string]View
}

// A View says whether a NameServer follows a broker's changes.
type View int

// A Stale broker stays in the routes as it was, and a Forgotten one is left out.
const (
	Current View = iota
	Stale
	Forgotten
)

type registration struct {
	address string
	topics  map[string]TopicConfig
}

// NewNameServer adds a NameServer that knows the brokers that have registered.
func (c *Cluster) NewNameServer() *NameServer {
	n := &NameServer{cluster: c, registered: map[string]*registration{}}
	c.mu.Lock()
	c.nameServers = append(c.nameServers, n)
	c.mu.Unlock()
	n.SetViews(nil)
	return n
}

// SetViews takes a View for each broker's name, and registers the Current ones again.
func (n *NameServer) SetViews(views map[string]View) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.views = views
	for _, b := range n.cluster.brokers {
		n.register(b)
	}
}

// register replaces all that is known of b.
func (n *NameServer) register(b *Broker) {
	switch view := n.views[b.name]; {
	case view == Stale:
	case view == Forgotten || b.address == "":
		delete(n.registered, b.name)
	default:
		topics := make(map[string]TopicConfig, len(b.topics))
		for name, t := range b.topics {
			topics[name] = t.config
		}
		n.registered[b.name] = &registration{address: b.address, topics: topics}
	}
}

// Handle carries out a request. It returns nil if a real NameServer would not answer.
func (n *NameServer) Handle(r *Request) *wire.Frame {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	switch r.Code {
	case wire.RequestRoute:
		return n.route(r)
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
func (n *NameServer) route(r *Request) *wire.Frame {
	var route wire.Route
	for name, entry := range n.registered {
		if t, ok := entry.topics[r.Topic()]; ok {
			route.Brokers = append(route.Brokers, n.brokerData(name))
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
