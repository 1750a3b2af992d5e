package rocketmq

import (
	"context"
	"fmt"
	"strings"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

const (
	// badQueueRemark is how every release refuses a queue id that the topic does not have.
	badQueueRemark    = "request queueId["
	storeBusyRemark   = "[PC_SYNCHRONIZED]"
	fewReplicasRemark = "in-sync replicas"
)

// A meaning is what a reply to a send proves. The zero value proves nothing.
type meaning struct {
	outcome     producerpool.Outcome
	unconfirmed string
	code        producerpool.Code
	retry       producerpool.Retry
	staleRoute  bool
	advice      string
	// setup marks a rejection that every message would get, until an operator changes something.
	setup bool
}

func stored(unconfirmed string) meaning {
	return meaning{outcome: producerpool.Stored, unconfirmed: unconfirmed}
}

func refused(code producerpool.Code, retry producerpool.Retry, advice string) meaning {
	return meaning{outcome: producerpool.NotStored, code: code, retry: retry, advice: advice}
}

func (m meaning) ofSetup(setup bool) meaning {
	m.setup = setup
	return m
}

// moved is a refusal that a fresh route may fix.
func moved(code producerpool.Code, advice string) meaning {
	m := refused(code, producerpool.RetryLater, advice)
	m.staleRoute = true
	return m
}

// dependsOnReplication reports whether meaningOf needs to know how the broker replicates.
func dependsOnReplication(reply response) bool {
	return reply.Code == wire.ReplyFlushSlaveTimeout || strings.Contains(reply.Remark, storeBusyRemark) || strings.Contains(reply.Remark, fewReplicasRemark)
}

// meaningOf is the one table of replies to a send. The first row that fits counts, and a reply
// that fits none leaves the outcome unknown.
func meaningOf(reply response, batch bool, mode replication) meaning {
	const (
		never, later, singly = producerpool.RetryNever, producerpool.RetryLater, producerpool.RetrySingly
		busy, unavailable    = producerpool.CodeBrokerBusy, producerpool.CodePartitionUnavailable
		rejected, denied     = producerpool.CodeBrokerRejected, producerpool.CodeBrokerDenied

		overloaded = "The broker is overloaded; try again shortly"
		stale      = "The topic's queues are changing; try again shortly"
	)
	is := func(code int, remark string) bool {
		return reply.Code == code && strings.Contains(reply.Remark, remark)
	}
	mayBeDLedger := mode == dledger || mode == unknownReplication
	topicType, messageType, wrongType := refusedType(reply)
	switch {
	case is(wire.ReplySuccess, ""):
		return stored("")
	case is(wire.ReplyFlushDiskTimeout, ""):
		return stored("flush")
	case is(wire.ReplyFlushSlaveTimeout, "") && mode == controller:
		return meaning{} // The next master drops what its copy lacks.
	case is(wire.ReplySlaveNotAvailable, ""), is(wire.ReplyFlushSlaveTimeout, ""):
		return stored("replica")

	// Under DLedger these follow a write that missed its quorum, or a batch that stopped in the middle.
	case mayBeDLedger && strings.Contains(reply.Remark, storeBusyRemark) && (batch || reply.Version < wire.Version500),
		mayBeDLedger && is(wire.ReplySystemError, fewReplicasRemark):
		return meaning{}
	case is(wire.ReplySystemError, fewReplicasRemark):
		return moved(unavailable, "Too few of the broker's replicas are up and in sync; start them, or see its inSyncReplicas")

	case is(wire.ReplySystemBusy, "[REJECTREQUEST]"): // also how a 5.x slave refuses
		return moved(busy, overloaded)
	case is(wire.ReplySystemBusy, ""), is(wire.ReplySystemError, storeBusyRemark),
		is(wire.ReplySystemError, "create mapped file failed"), is(wire.ReplySystemError, "unable to service"),
		is(wire.ReplySystemError, "flow control"):
		return refused(busy, later, overloaded)
	case is(wire.ReplyServiceNotAvailable, ""):
		return moved(unavailable, "The broker's disk may be full, or it is stopping or no longer the master")
	case is(wire.ReplyGoAway, ""):
		return moved(producerpool.CodeBrokerUnreachable, "The broker is shutting down; try again shortly")
	case is(wire.ReplyTopicNotExist, ""):
		return moved(unavailable, "The broker does not have the topic; create it there, or try again once the route has caught up")
	case is(wire.ReplySystemError, badQueueRemark), is(wire.ReplyInvalidParameter, badQueueRemark), is(wire.ReplyNotLeaderForQueue, ""):
		return moved(unavailable, stale)
	case is(wire.ReplyNoPermission, "] sending message is forbidden"):
		return moved(unavailable, "The broker is read-only; see its brokerPermission")

	case is(wire.ReplyMessageIllegal, "timer message illegal"):
		return refused(producerpool.CodeInvalidRequest, never, "Keep the delay within that range, or raise the broker's timerMaxDelaySec")
	case is(wire.ReplyMessageIllegal, "message key is missing"):
		return refused(rejected, singly, "The topic is compacted by the property KEYS; set --key-property KEYS for it and give a key, or give lookup_keys")
	case wrongType: // A Proxy treats every batch as NORMAL.
		return refused(rejected, singly, typeAdvice(topicType, messageType)).ofSetup(topicType == wire.TypeUnspecified)
	case is(wire.ReplyMessageIllegal, ""), is(wire.ReplySystemError, "size exceeded"):
		return refused(rejected, singly, "Check the message against the broker's maxMessageSize")
	case is(wire.ReplySystemError, "timerWheelEnable"):
		return refused(producerpool.CodeUnsupportedByBroker, never, "Set timerWheelEnable=true on the broker, or use delay_level")
	case is(wire.ReplyNoPermission, "sending transaction message is forbidden"):
		return refused(producerpool.CodeUnsupportedByBroker, never, "Set rejectTransactionMessage=false on the broker")
	case is(wire.ReplyNoPermission, "Sending message to topic["), is(wire.ReplySystemError, "The specified topic"),
		is(wire.ReplyInvalidParameter, ""), is(wire.ReplyGroupNotExist, ""):
		return refused(rejected, never, "Use another topic").ofSetup(reply.Code == wire.ReplyGroupNotExist)
	case isDenial(reply):
		return refused(denied, never, denialHint(reply, "the right to publish to this topic"))
	case is(wire.ReplyNotSupported, ""):
		return refused(rejected, never, "Check that this address is a broker of RocketMQ 4.9 or later").ofSetup(true)
	}
	return meaning{}
}

// judge turns a reply into a Verdict. due is zero unless the message is delayed.
func (sc *sharedConn) judge(ctx context.Context, b *producerpool.Batch, reply response, due time.Time) producerpool.Verdict {
	c, broker, mode := sc.client, b.Broker, unknownReplication
	if dependsOnReplication(reply) {
		switch settings, err := sc.fixedSettings(ctx, broker.Name, b.Topic); {
		case err == nil:
			mode = settings.replication
		case reply.Code == wire.ReplyFlushSlaveTimeout: // It may be in controller mode.
			return c.unknown(broker, fmt.Sprintf("%s, which cannot be judged (%v)", answered(reply), err))
		}
	}
	m := meaningOf(reply, len(b.Messages) > 1, mode)
	if m.setup && b.Messages[0].FromSpool != nil {
		m.code, m.retry = producerpool.CodePartitionUnavailable, producerpool.RetryNever // The spool tries again, and makes no dead letters.
	}
	verdict := producerpool.Verdict{Outcome: m.outcome, Unconfirmed: m.unconfirmed, Retry: m.retry, StaleRoute: m.staleRoute}
	switch {
	case m.outcome == producerpool.NotStored:
		verdict.Err = &producerpool.Error{Code: m.code, Detail: fmt.Sprintf("%s %s. %s", c.describe(broker), answered(reply), m.advice)}
	case m.outcome != producerpool.Stored:
		return c.unknown(broker, answered(reply))
	case !due.IsZero():
		// The reply's offset is in one of the broker's own topics.
		verdict.DeliverAt, verdict.Handle = due, recallHandle(reply)
	case b.Messages[0].Transaction != "":
		var err error
		if verdict.Handle, err = c.halfHandle(broker, reply); err != nil {
			return c.unknown(broker, fmt.Sprintf("%s, but its %v", answered(reply), err))
		}
		verdict.Offset = -1 // The commit gives it one.
	default:
		var err error
		if verdict.Offset, err = reply.Fields.Int("queueOffset"); err != nil {
			return c.unknown(broker, fmt.Sprintf("%s, but its %v", answered(reply), err))
		}
		if queue, err := reply.Fields.Int("queueId"); err == nil && queue != int64(b.Queue) {
			verdict.Queue = new(int(queue))
		}
	}
	return verdict
}

// answered quotes and shortens the remark, which can be a whole stack trace.
func answered(reply response) string {
	if reply.Remark == "" {
		return fmt.Sprintf("answered with code %d", reply.Code)
	}
	return fmt.Sprintf("answered with code %d, %.300q", reply.Code, reply.quotableRemark())
}
