package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
)

// A RocketMQProxy is the remoting side of a real 5.x Proxy in cluster mode. It has no gRPC port.
// Its Address serves as a NameServer's, and its routes name it as every broker.
type RocketMQProxy struct {
	*server
	settings map[string]any
}

// StartProxy starts a Proxy in front of the cluster, with settings that override its rmq-proxy.json. It is closed with the cluster.
// A Proxy keeps a topic's route and type for 20 s, so create a topic before anything asks the Proxy for it.
func (c *Cluster) StartProxy(ctx context.Context, settings map[string]any) (*RocketMQProxy, error) {
	if c.Version.is4() {
		return nil, fmt.Errorf("RocketMQ %s has no Proxy", c.Version)
	}
	s, err := c.newServer("proxy")
	if err != nil {
		return nil, err
	}
	p := &RocketMQProxy{server: s, settings: settings}
	return p, p.Restart(ctx)
}

// Restart kills the Proxy if it runs, and starts it on the same port.
func (p *RocketMQProxy) Restart(ctx context.Context) error {
	settings := map[string]any{
		"rocketMQClusterName": p.cluster.name(),
		"proxyMode":           "CLUSTER",
		"namesrvAddr":         p.cluster.NameServerList(),
		"remotingListenPort":  p.port.Load(),
		"remotingAccessAddr":  "127.0.0.1",
		"localServeAddr":      "127.0.0.1",
		// Nothing listens there, but the Proxy passes HTTP/2 connections on to this port.
		"grpcServerPort": p.port.Load() + 1,
	}
	maps.Copy(settings, p.settings)
	text, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	if err := p.writeFiles(map[string]string{"conf/rmq-proxy.json": string(text)}); err != nil {
		return err
	}
	return p.launch(ctx, p.cluster.javaCommand(p.Process, p.cluster.config.JVMFlags, "LoopbackProxy"), p.printed("proxy ready"))
}
