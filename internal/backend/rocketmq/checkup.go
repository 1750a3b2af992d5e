package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// noTopic stands in when only the credentials are in question.
const noTopic = "GATEWAY_NO_TOPIC"

// Masters returns the broker groups that one NameServer lists, sorted by name. A group without a
// master has no Address. A Proxy shows only the groups that make topics on demand.
func (c *Client) Masters(ctx context.Context, address string) (masters []routecache.Broker, proxy bool, err error) {
	server := &nameServer{address: address}
	reply, err := c.callNameServer(server, question{code: wire.RequestClusterInfo})
	if _, ok := errors.AsType[*handshakeError](err); ok {
		return nil, false, err
	}
	switch {
	case err != nil:
		return nil, false, fmt.Errorf("%w. Check that it runs, and that --nameserver has its host and port", err)
	case reply.Code == wire.ReplyNotSupported:
		if err := c.checkProxy(server); err != nil {
			return nil, false, err
		}
		// The template topic may be missing, or closed to the gateway's user.
		if listed, _ := c.ask(ctx, []*nameServer{server}, question{code: wire.RequestRoute, topic: wire.TemplateTopic}).united(); listed != nil {
			for _, name := range slices.Sorted(maps.Keys(listed.groups)) {
				masters = append(masters, routecache.Broker{Name: name, Address: listed.groups[name].master})
			}
		}
		return masters, true, nil
	case reply.Code != wire.ReplySuccess:
		return nil, false, notANameServer(reply)
	}
	info, err := wire.ParseClusterInfo(reply.Body)
	if err != nil {
		return nil, false, fmt.Errorf("%w. Check that --nameserver names a NameServer of RocketMQ 4.9 or later", err)
	}
	for _, name := range slices.Sorted(maps.Keys(info.Brokers)) {
		masters = append(masters, routecache.Broker{Name: name, Address: info.Brokers[name].Addresses[wire.MasterID]})
	}
	return masters, false, nil
}

func notANameServer(reply response) error {
	return fmt.Errorf("it %s. Check that --nameserver names a NameServer (port 9876) or a Proxy (8080), not a broker (10911)", answered(reply))
}

// A Checkup is what a broker made of sends that cannot be stored.
type Checkup struct {
	// Address is the one that was dialled.
	Address string
	// Unreachable is set if there was no answer, Denied if the answer refuses our credentials,
	// and Unwilling if it refuses for another reason. Each names the fix.
	Unreachable, Denied, Unwilling error
	// StoreUntried is set if no topic was at hand on which to try the broker's store.
	StoreUntried bool
}

// CheckBroker finds out whether the broker would take a send to the queue, without storing
// anything or making the topic. With no topic, it asks whether the broker knows our credentials.
func (c *Client) CheckBroker(ctx context.Context, q Queue) Checkup {
	checkup := Checkup{Address: c.reach(q.Broker)}
	asked, broker := q.Topic, routecache.Broker{Name: q.Broker.Name, Address: q.Broker.Address}
	if q.Topic == "" {
		asked = noTopic
	}
	reply, err := c.sendNowhere(ctx, broker, asked, skipTypeCheck)
	if err != nil {
		checkup.Unreachable = err
		return checkup
	}
	_, _, stoppedAtProxy := refusedType(reply)
	switch m := meaningOf(reply, false, unknownReplication); {
	case reply.Code == wire.ReplyTopicNotExist, m.code == producerpool.CodeBrokerDenied && q.Topic == "" && lacksRight(reply):
		// Rights are looked at only once the signature has passed. Each broker has a topic of its own name.
		c.checkStore(ctx, &checkup, broker, broker.Name, 0)
	case reply.Code == wire.ReplyNotLeaderForQueue, strings.Contains(reply.Remark, badQueueRemark):
		c.checkStore(ctx, &checkup, broker, c.prefix+q.Topic, q.ID)
	case stoppedAtProxy:
		checkup.StoreUntried = true
	case m.code == producerpool.CodeBrokerDenied:
		checkup.Denied = fmt.Errorf("it %s. %s", answered(reply), m.advice)
	case m.advice != "":
		checkup.Unwilling = fmt.Errorf("it %s. %s", answered(reply), m.advice)
	default:
		checkup.Unwilling = fmt.Errorf("it %s. See the broker's log", answered(reply))
	}
	return checkup
}

// checkStore sends a batch that is marked as rolled back. Every broker refuses that as illegal, but
// only after it has found its store writable.
func (c *Client) checkStore(ctx context.Context, checkup *Checkup, broker routecache.Broker, fullTopic string, queue int) {
	fields := append(c.appendSendFields(nil, broker, fullTopic, queue, wire.SysFlagRolledBack),
		wire.Field{Name: wire.SendBatch, Value: "true"}, wire.Field{Name: wire.SendProperties, Value: skipTypeCheck})
	reply, err := c.callBroker(ctx, broker, wire.RequestSend, fields, wire.AppendEntry(nil, wire.Entry{Body: []byte{0}}))
	switch {
	case err != nil:
		checkup.Unreachable = err
	case reply.Code == wire.ReplyServiceNotAvailable:
		checkup.Unwilling = fmt.Errorf("its store takes no writes: it %s. If its disk is full, free space until under 85%% is used", answered(reply))
	case reply.Code != wire.ReplyMessageIllegal:
		checkup.StoreUntried = true
	}
}

// CheckSettings returns a warning for each setting of the broker that makes a reply worth less, or that differs
// from the gateway's. An error means that the settings could not be read.
func (c *Client) CheckSettings(ctx context.Context, broker routecache.Broker) (warnings []string, err error) {
	s, err := c.settingsOf(ctx, broker, noTopic)
	if err != nil {
		return nil, err
	}
	if s.hidden != nil {
		return nil, fmt.Errorf("%w, so the gateway trusts --delay-levels", s.hidden)
	}
	if !slices.Equal(s.levels, c.config.DelayLevels) {
		warnings = append(warnings, fmt.Sprintf("its delay levels are %q, but --delay-levels has %q. The gateway uses the broker's; "+
			"set the flag to match, for when they cannot be read", s.levels, c.config.DelayLevels))
	}
	if s.noIndex != "" {
		warnings = append(warnings, fmt.Sprintf("it keeps no index, so `find` fails and an idempotency key with an unknown outcome stays unknown. Set its %s to true", s.noIndex))
	}
	return append(warnings, s.risks...), nil
}

// risksOf describes the settings under which a broker acknowledges messages that consumers may not get.
func risksOf(told map[string]string) (risks []string) {
	if told["duplicationEnable"] == "true" {
		risks = append(risks, "with duplicationEnable=true it acknowledges messages, but delivers them only once another system confirms them. Set it to false")
	}
	if told[wire.SettingController] == "true" && told["allAckInSyncStateSet"] != "true" && told["inSyncReplicas"] == "1" {
		risks = append(risks, "it acknowledges messages before a replica has them, so a fail-over can lose them. Set allAckInSyncStateSet=true")
	}
	if told[wire.SettingDLedger] == "true" && told["recheckReputOffsetFromCq"] == "false" {
		risks = append(risks, "after a crash it can leave gaps in its queues, where consumers miss stored messages. Set recheckReputOffsetFromCq=true")
	}
	for _, name := range [...]string{"timerStopEnqueue", "timerStopDequeue"} {
		if told[name] == "true" && told["timerRocksDBEnable"] != "true" {
			risks = append(risks, fmt.Sprintf("with %s=true it acknowledges delayed messages, and holds them past their time. Set it to false", name))
		}
	}
	file, fileErr := strconv.Atoi(told["mappedFileSizeCommitLog"])
	message, messageErr := strconv.Atoi(told["maxMessageSize"])
	if fileErr == nil && messageErr == nil && file <= message {
		risks = append(risks, "it acknowledges and drops a message that is larger than a file of its log. Raise mappedFileSizeCommitLog well above maxMessageSize")
	}
	return risks
}

// CheckKeys returns what a Proxy would answer to a message with a key in __SHARDINGKEY, if it would refuse it.
func (c *Client) CheckKeys(ctx context.Context, broker routecache.Broker, topic string) error {
	reply, err := c.sendNowhere(ctx, broker, topic, string(wire.AppendProperty(nil, wire.PropertyShardingKey, "key")))
	if topicType, messageType, refused := refusedType(reply); refused && topicType != wire.TypeDelay {
		return fmt.Errorf("its type is %s, so the Proxy refuses messages with a key. %s", topicType, typeAdvice(topicType, messageType))
	}
	return err
}
