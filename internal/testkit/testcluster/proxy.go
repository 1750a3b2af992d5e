package testcluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Proxy is the remoting port of a 5.x Proxy in cluster mode. Unlike a real one, it caches neither
// routes nor types. Requests that it forwards skip the broker's hooks.
type Proxy struct {
	Server
	lastOpaque atomic.Int32
}

func (p *Proxy) handle(r *Request) *wire.Frame {
	var reply *wire.Frame
	switch {
	case r.Code == wire.RequestRoute:
		reply = p.route(r)
	case r.IsSend():
		if reply = p.checkType(r); reply == nil {
			reply = p.forward(r, r.Fields.Get(wire.SendBroker))
		}
	case r.Code == wire.RequestPull, r.Code == wire.RequestMinOffset, r.Code == wire.RequestMaxOffset, r.Code == wire.RequestOffsetAtTime:
		reply = p.forward(r, r.Fields.Get(wire.FieldBroker))
	default:
		return refusal(wire.ReplyNotSupported, " request type %d not supported", r.Code)
	}
	if reply.Fields.Get(wire.FieldTraceOn) == "" {
		reply.Fields = append(reply.Fields, wire.Field{Name: "MSG_REGION", Value: "DefaultRegion"}, wire.Field{Name: wire.FieldTraceOn, Value: "false"})
	}
	return reply
}

func (p *Proxy) route(r *Request) *wire.Frame {
	reply := p.cluster.nameServers[0].handle(r)
	if reply.Code != wire.ReplySuccess {
		return reply
	}
	route, err := wire.ParseRoute(reply.Body)
	if err != nil {
		return refusal(wire.ReplySystemError, "%v", err)
	}
	for i := range route.Brokers {
		route.Brokers[i].Addresses[wire.MasterID], route.Brokers[i].ActingMaster = p.Address(), false
	}
	standard := json.Valid(reply.Body)
	if reply.Body, err = json.Marshal(route); err != nil {
		return refusal(wire.ReplySystemError, "%v", err)
	}
	if !standard {
		reply.Body = wire.UnquoteIntegerKeys(reply.Body)
	}
	return reply
}

func refusal(code int, format string, args ...any) *wire.Frame {
	return &wire.Frame{Code: code, Remark: fmt.Sprintf(format, args...)}
}

// checkType looks only at the request's own properties, and so takes every batch for NORMAL.
func (p *Proxy) checkType(r *Request) *wire.Frame {
	properties := wire.ParseProperties(r.Fields.Get(wire.SendProperties))
	actual := wire.TypeNormal
	if cmp.Or(properties["TIMER_DELAY_SEC"], properties[wire.PropertyTimerDelay], properties[wire.PropertyTimerDeliver], properties[wire.PropertyDelayLevel]) != "" {
		actual = wire.TypeDelay
	} else if properties[wire.PropertyShardingKey] != "" {
		actual = wire.TypeFIFO
	}
	expected := wire.TypeUnspecified
	for _, b := range p.cluster.brokers {
		if config, ok := b.Topic(r.Topic()); ok {
			expected = cmp.Or(config.Type, wire.TypeNormal)
		}
	}
	if expected == actual || expected == wire.TypeMixed || properties["TRANSFER_FLAG"] != "" {
		return nil
	}
	return refusal(wire.ReplyMessageIllegal, "TopicMessageType validate failed, the expected type is %s, but actual type is %s", expected, actual)
}

func (p *Proxy) forward(r *Request, name string) *wire.Frame {
	if name == "" {
		return refusal(wire.ReplyNoBrokerName, "Request doesn't have field bname")
	}
	opaque := p.lastOpaque.Add(1)
	if b := p.cluster.Broker(name); b != nil && b.running() {
		return b.handle(r)
	}
	r.Opaque = opaque // A real Proxy does not restore the caller's opaque here either.
	return refusal(wire.ReplyTopicNotExist, "No topic route info in name server for the topic: %s", name)
}
