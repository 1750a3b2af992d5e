package rocketmq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// noTopic is the topic of a request that tests only the credentials.
const noTopic = "GATEWAY_NO_TOPIC"

// checkBroker finds out whether the broker would accept a send, without storing anything. It tests the
// right to publish only if the route has a queue on this broker, and else only the credentials.
func (d *doctor) checkBroker(ctx context.Context, broker routecache.Broker, route routecache.Route) []backend.Finding {
	name := fmt.Sprintf("%.100s", broker.Name)
	subject, credentials := "broker "+name, "credentials at "+name
	if broker.Address == "" {
		return []backend.Finding{backend.Failed.For(subject, "it has no master, so it takes no messages. Start the broker that has brokerId=0")}
	}
	reached := backend.Passed.For(subject, "answers at %s", d.dialAddress(broker))
	if d.dialAddress(broker) != broker.Address {
		reached.Text += ", advertised as " + broker.Address
	}
	user := "the access key"
	if d.keys == nil {
		user = "a client without keys"
	}
	topic, queue, allowed := noTopic, 0, backend.Passed.For(credentials, "%s is accepted", user)
	if i := slices.IndexFunc(route.Queues, func(q routecache.Queue) bool { return q.Broker == broker.Name }); i >= 0 {
		topic, queue, allowed = d.topic.Name, route.Queues[i].ID, backend.Passed.For(credentials, "%s may publish to %s", user, d.topic.Name)
	}
	unreachable := func(err error) []backend.Finding {
		if d.proxy {
			err = fmt.Errorf("%w. A Proxy is silent if it cannot reach the broker, or runs in local mode; only cluster mode works", err)
		}
		return []backend.Finding{backend.Failed.For(subject, "%v", err), backend.Skipped.For(credentials, "the broker did not answer")}
	}
	takesNoSends := backend.Skipped.For(credentials, "the broker takes no sends")

	ctx, cancel := backend.WithTimeout(ctx, brokerCheckTimeout)
	defer cancel()
	broker.Template = false // so that the broker does not create the topic
	reply, err := d.sendNowhere(ctx, broker, topic, skipTypeCheck)
	if err != nil {
		return unreachable(err)
	}
	var store response
	_, _, stoppedAtProxy := refusedType(reply)
	switch m := meaningOf(reply, false, unknownReplication); {
	case reply.Code == wire.ReplyTopicNotExist, m.code == producerpool.CodeBrokerDenied && topic == noTopic && lacksRight(reply):
		// The signature was accepted, since rights are checked after it. Each broker has a topic of its own name.
		store, err = d.tryStore(ctx, broker, broker.Name, 0)
	case reply.Code == wire.ReplyNotLeaderForQueue, strings.Contains(reply.Remark, badQueueRemark):
		store, err = d.tryStore(ctx, broker, d.prefix+topic, queue)
	case m.code == producerpool.CodeBrokerDenied:
		return []backend.Finding{reached, backend.Failed.For(credentials, "it %s. %s", answered(reply), m.advice)}
	case !stoppedAtProxy:
		return []backend.Finding{backend.Failed.For(subject, "it %s. %s", answered(reply), cmp.Or(m.advice, "See the broker's log")), takesNoSends}
	}
	findings := []backend.Finding{reached, allowed}
	switch {
	case err != nil:
		return unreachable(err)
	case !stoppedAtProxy && store.Code == wire.ReplyServiceNotAvailable:
		const full = "its store takes no writes: it %s. If its disk is full, free space until under 85%% is used"
		return []backend.Finding{backend.Failed.For(subject, full, answered(store)), takesNoSends}
	case stoppedAtProxy || store.Code != wire.ReplyMessageIllegal:
		findings = append(findings, backend.Skipped.For("disk of "+name, "trying it needs a topic that the broker has; name one"))
	}
	return append(findings, d.checkSettings(ctx, broker, "settings of "+name)...)
}

// tryStore sends a batch that is marked as rolled back. Every broker refuses that as illegal, but
// only after it has checked that its store is writable.
func (d *doctor) tryStore(ctx context.Context, broker routecache.Broker, fullTopic string, queue int) (response, error) {
	fields := append(d.appendSendFields(nil, broker, fullTopic, queue, wire.SysFlagRolledBack),
		wire.Field{Name: wire.SendBatch, Value: "true"}, wire.Field{Name: wire.SendProperties, Value: skipTypeCheck})
	return d.callBroker(ctx, broker, wire.RequestSend, fields, wire.AppendEntry(nil, wire.Entry{Body: []byte{0}}))
}

// checkSettings returns nothing for a broker whose settings are as the gateway expects.
func (d *doctor) checkSettings(ctx context.Context, broker routecache.Broker, subject string) (findings []backend.Finding) {
	s, err := d.settingsOf(ctx, broker, noTopic)
	if err != nil {
		return []backend.Finding{backend.Skipped.For(subject, "%v", err)}
	}
	if s.hidden != nil {
		return []backend.Finding{backend.Skipped.For(subject, "%v, so the gateway trusts --delay-levels", s.hidden)}
	}
	warn := func(format string, args ...any) {
		findings = append(findings, backend.Warning.For(subject, format, args...))
	}
	if !slices.Equal(s.levels, d.config.DelayLevels) {
		warn("its delay levels are %q, but --delay-levels has %q. The gateway uses the broker's; "+
			"set the flag to match, for when they cannot be read", s.levels, d.config.DelayLevels)
	}
	if s.noIndex != "" {
		warn("it keeps no index, so `find` fails and an idempotency key with an unknown outcome stays unknown. Set its %s to true", s.noIndex)
	}
	for _, risk := range s.risks {
		warn("%s", risk)
	}
	return findings
}

// risksOf describes the settings under which a broker acknowledges messages that consumers may not get.
func risksOf(values map[string]string) (risks []string) {
	if values["duplicationEnable"] == "true" {
		risks = append(risks, "with duplicationEnable=true it acknowledges messages, but delivers them only once another system confirms them. Set it to false")
	}
	if values[wire.SettingController] == "true" && values["allAckInSyncStateSet"] != "true" && values["inSyncReplicas"] == "1" {
		risks = append(risks, "it acknowledges messages before a replica has them, so a fail-over can lose them. Set allAckInSyncStateSet=true")
	}
	if values[wire.SettingDLedger] == "true" && values["recheckReputOffsetFromCq"] == "false" {
		risks = append(risks, "after a crash it can leave gaps in its queues, where consumers miss stored messages. Set recheckReputOffsetFromCq=true")
	}
	for _, name := range [...]string{"timerStopEnqueue", "timerStopDequeue"} {
		if values[name] == "true" && values["timerRocksDBEnable"] != "true" {
			risks = append(risks, fmt.Sprintf("with %s=true it acknowledges delayed messages, and holds them past their time. Set it to false", name))
		}
	}
	file, fileErr := strconv.Atoi(values["mappedFileSizeCommitLog"])
	message, messageErr := strconv.Atoi(values["maxMessageSize"])
	if fileErr == nil && messageErr == nil && file <= message {
		risks = append(risks, "it acknowledges and drops a message that is larger than a file of its log. Raise mappedFileSizeCommitLog well above maxMessageSize")
	}
	return risks
}
