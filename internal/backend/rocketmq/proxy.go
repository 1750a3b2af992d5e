package rocketmq

import (
	"context"
	"fmt"
	"regexp"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

// A 5.x Proxy in cluster mode acts as the NameServers and as every broker. It answers requests
// for routes, passes sends and pulls on to the broker that they name, and refuses the rest.

// skipTypeCheck is the property for which a Proxy of 5.3.3 or later passes on a send of any type.
const skipTypeCheck = "TRANSFER_FLAG\x01true\x02"

var typeRefusal = regexp.MustCompile(`expected type is (\w+), but actual type is (\w+)`)

// isProxysRoute tells a Proxy's reply to a request for a route from a NameServer's, which has no fields.
func isProxysRoute(reply response) bool { return reply.Fields.Get(wire.FieldTraceOn) != "" }

// checkProxy returns nil if a server that does not list brokers is a Proxy, and accepts our credentials.
func (c *Client) checkProxy(server *nameServer) error {
	reply, err := c.callNameServer(server, question{code: wire.RequestRoute, topic: wire.TemplateTopic})
	switch {
	case err != nil:
		return err
	case !isProxysRoute(reply):
		return hinted("it %s. Check that --nameserver names a NameServer (port 9876) or a Proxy (8080), not a broker (10911)", answered(reply))
	case reply.Code == wire.ReplySuccess, reply.Code == wire.ReplyTopicNotExist, lacksRight(reply):
		return nil
	case isDenial(reply):
		return hinted("it is a Proxy, and %s. %s", answered(reply), denialHint(reply, "the right to publish"))
	default:
		return hinted("it is a Proxy, and %s. Check its namesrvAddr", answered(reply))
	}
}

// masterBehindProxy returns the address of a group's master, or "". Each broker has a topic of its own name.
func (c *Client) masterBehindProxy(ctx context.Context, servers []*nameServer, group string) string {
	listed, err := c.ask(ctx, servers, question{code: wire.RequestRoute, topic: group}).merged()
	if err != nil || listed == nil {
		return ""
	}
	return listed.groups[group].master
}

// dropUnforwarded leaves out the returning brokers that the Proxy would not pass a send on to. It finds a broker
// by a cached route of the broker's own topic, and renews that only after a request has failed on it. That
// request should be this one, because a send would get no answer.
func (c *Client) dropUnforwarded(ctx context.Context, servers []*nameServer, l *listing, previous routecache.Route) error {
	for name := range l.groups {
		if _, live := previous.Broker(name); live {
			continue
		}
		if own, err := c.ask(ctx, servers, question{code: wire.RequestRoute, topic: name}).merged(); own == nil && err == nil {
			if delete(l.groups, name); len(l.groups) == 0 {
				return fmt.Errorf("the Proxy lists %.200q, but does not pass requests on to it yet", name)
			}
		}
	}
	return nil
}

// refusedType returns the topic's and the message's type, if a Proxy refused a send because they differ.
func refusedType(reply response) (topic, message string, ok bool) {
	if reply.Frame == nil || reply.Code != wire.ReplyMessageIllegal {
		return "", "", false
	}
	types := typeRefusal.FindStringSubmatch(reply.Remark)
	if types == nil {
		return "", "", false
	}
	return types[1], types[2], true
}

// typeAdvice says how to make a message of one type fit a topic of another.
func typeAdvice(topic, message string) string {
	switch {
	case topic == wire.TypeUnspecified:
		return "The Proxy could not read the topic's message.type. Check that the topic exists and has a type; the Proxy notices a change within about 20 s"
	case message == wire.TypeDelay:
		return "Send delayed messages to a topic of the type DELAY"
	case topic == wire.TypeDelay:
		return "Give the message a delay, or a deliver_at in the future"
	case topic == wire.TypeFIFO:
		return fmt.Sprintf("Give the message a key, and leave --key-property at %s", wire.PropertyShardingKey)
	case topic == wire.TypeNormal:
		return fmt.Sprintf("A key in %s makes a message FIFO; set --key-property to KEYS, a name of your own or none, or use a FIFO topic", wire.PropertyShardingKey)
	default:
		return fmt.Sprintf("The gateway cannot send messages of the type %s; use a topic of another type", topic)
	}
}
