package rocketmq_test

import (
	"fmt"
	"strings"
	"testing"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

func TestEveryReplyToASend(t *testing.T) {
	type meaning struct {
		outcome     producerpool.Outcome
		unconfirmed string
		code        producerpool.Code
		retry       producerpool.Retry
		staleRoute  bool
	}
	stored := func(unconfirmed string) meaning {
		return meaning{outcome: producerpool.Stored, unconfirmed: unconfirmed}
	}
	refused := func(code producerpool.Code, retry producerpool.Retry, staleRoute bool) meaning {
		return meaning{producerpool.NotStored, "", code, retry, staleRoute}
	}
	var (
		unknown  = meaning{outcome: producerpool.Unknown, code: producerpool.CodeOutcomeUnknown}
		busy     = refused(producerpool.CodeBrokerBusy, producerpool.RetryLater, false)
		moved    = refused(producerpool.CodePartitionUnavailable, producerpool.RetryLater, true)
		rejected = refused(producerpool.CodeBrokerRejected, producerpool.RetryNever, false)
		illegal  = refused(producerpool.CodeBrokerRejected, producerpool.RetrySingly, false)
		denied   = refused(producerpool.CodeBrokerDenied, producerpool.RetryNever, false)
	)
	const v4, v5 = wire.Version497, wire.Version533
	for _, c := range []struct {
		version, code int
		remark        string
		want          meaning
	}{
		{v5, 0, "", stored("")},
		{v5, 10, "", stored("flush")},
		{v4, 11, "", stored("replica")},
		{v5, 12, "", stored("replica")},

		{v5, 2, "[REJECTREQUEST]system busy", refused(producerpool.CodeBrokerBusy, producerpool.RetryLater, true)},
		{v5, 2, "[OVERLOAD]system busy", busy},
		{v4, 2, "[TIMEOUT_CLEAN_QUEUE]broker busy", busy},
		{v5, 2, "[PCBUSY_CLEAN_QUEUE]broker busy", busy},
		{v5, 2, "[PC_SYNCHRONIZED]broker busy", busy},
		{v5, 1, "[PC_SYNCHRONIZED]broker busy", busy},
		{v4, 1, "[PC_SYNCHRONIZED]broker busy", busy},
		{v5, 1, "in-sync replicas not enough", moved},
		{v5, 1, "create mapped file failed, server is busy or broken.", busy},
		{v5, 1, "broker is unable to service", busy},
		{v5, 1, "timer message is under flow control", busy},
		{v4, 1, "request queueId[9] is illegal", moved},
		{v4, 1, "The specified topic contains illegal characters", rejected},
		{v4, 1, "AclException: Check signature failed", denied},
		{v5, 1, "check signature failed.", denied},
		{v5, 1, "User:bob is not found.", denied},
		{v5, 1, "User:bob has no permission to access Topic:orders from 192.0.2.1", denied},
		{v5, 1, "timerWheelEnable is false", refused(producerpool.CodeUnsupportedByBroker, producerpool.RetryNever, false)},
		{v5, 1, "message body size exceeded", illegal},
		{v5, 1, "UNKNOWN_ERROR", unknown},
		{v5, 1, "java.lang.NullPointerException", unknown},
		{v5, 1, "", unknown},

		{v5, 3, "request type 310 not supported", rejected},
		{v5, 13, "the message is illegal", illegal},
		{v5, 13, "Required message key is missing", illegal},
		{v5, 13, "TopicMessageType validate failed, the expected type is FIFO, but actual type is NORMAL", illegal},
		{v5, 14, "service not available now", moved},
		{v5, 16, "Sending message to topic[orders] is forbidden.", rejected},
		{v5, 16, "User:bob has no permission to access Topic:orders", denied},
		{v5, 16, "the broker[192.0.2.1] sending message is forbidden", moved},
		{v5, 17, "topic[orders] not exist", moved},
		{v5, 26, "subscription group not exist", rejected},
		{v5, 29, "request queueId[9] is illegal", moved},
		{v5, 29, "The specified topic is blank", rejected},
		{v5, 501, "", moved},
		{v5, 1500, "", refused(producerpool.CodeBrokerUnreachable, producerpool.RetryLater, true)},
		{v5, 204, "", unknown},
		{v5, 205, "", unknown},
		{v5, 215, "", unknown},
		{v5, 9999, "", unknown},
	} {
		t.Run(fmt.Sprint(c.version, " ", c.code, " ", c.remark), func(t *testing.T) {
			simtest.Run(t, testcluster.Config{Brokers: 1, Version: c.version}, func(t *testing.T, w *simtest.World) {
				w.CreateTopic(testTopic, 1)
				broker, s := w.Broker("broker-a"), w.Sidecar(simtest.Options{NoRedis: true})
				action := testcluster.StoreThenReply(c.code, c.remark)
				if c.want.outcome == producerpool.NotStored {
					action = testcluster.Reply(c.code, c.remark)
				}

				// Behind a pool, a message is sent again only if that is both safe and of use.
				broker.Intercept(wire.RequestSend, testcluster.Times(1, action))
				outcome, code, sends := c.want.outcome, c.want.code, 1
				if c.want.retry == producerpool.RetryLater {
					outcome, code, sends = producerpool.Stored, producerpool.Error{}.Code, 2
				}
				result := s.Send(testTopic, producerpool.Message{})
				if n := broker.Requests(wire.RequestSend); result.Outcome != outcome || failureOf(result.Err).Code != code || n != sends {
					t.Errorf("after %d sends the result is %+v", n, result)
				}

				broker.Intercept(wire.RequestSend, testcluster.Always(action))
				v := attempt(t, w, s.Client, producerpool.Message{})
				if got := (meaning{v.Outcome, v.Unconfirmed, failureOf(v.Err).Code, v.Retry, v.StaleRoute}); got != c.want {
					t.Fatalf("the verdict is %+v, want %+v", got, c.want)
				}
				if v.Outcome == producerpool.Stored {
					if v.Offset != 1 {
						t.Errorf("the second message has the offset %d", v.Offset)
					}
					return
				}
				for _, part := range []string{"broker-a", broker.Address(), fmt.Sprint("code ", c.code), c.remark} {
					if !strings.Contains(v.Err.Detail, part) {
						t.Errorf("%q is missing from %q", part, v.Err.Detail)
					}
				}
			})
		})
	}
}

func TestRepliesThatDependOnHowTheBrokerReplicates(t *testing.T) {
	const (
		v4, v5                      = wire.Version497, wire.Version533
		busy, fewReplicas           = "[PC_SYNCHRONIZED]broker busy, start flow control for a while", "in-sync replicas not enough"
		stored, notStored, unknown  = producerpool.Stored, producerpool.NotStored, producerpool.Unknown
		hidden, dledger, controller = "hidden", wire.SettingDLedger, wire.SettingController
		silent                      = "silent"
	)
	for _, c := range []struct {
		mode                    string
		version, messages, code int
		remark                  string
		want                    producerpool.Outcome
	}{
		{"", v5, 2, 2, busy, notStored},
		{controller, v5, 2, 2, busy, notStored},
		{hidden, v5, 2, 2, busy, unknown},
		{hidden, v5, 2, 1, busy, unknown},
		{hidden, v5, 1, 2, busy, notStored},
		{dledger, v5, 1, 2, busy, notStored},
		{dledger, v4, 1, 1, busy, unknown},
		{hidden, v4, 1, 1, busy, unknown},
		{controller, v5, 1, 1, fewReplicas, notStored},
		{dledger, v5, 1, 1, fewReplicas, unknown},
		{hidden, v5, 1, 1, fewReplicas, unknown},
		{controller, v5, 1, 12, "", unknown},
		{hidden, v5, 1, 12, "", stored},
		{silent, v5, 1, 12, "", unknown},
		{silent, v5, 1, 1, fewReplicas, unknown},
		{silent, v5, 1, 2, busy, notStored},
	} {
		simtest.Run(t, testcluster.Config{Version: c.version, Settings: map[string]string{c.mode: "true"}}, func(t *testing.T, w *simtest.World) {
			w.CreateTopic(testTopic, 1)
			broker := w.Broker("broker-a")
			switch c.mode {
			case hidden:
				broker.Intercept(wire.RequestBrokerConfig, testcluster.Always(testcluster.Reply(wire.ReplyNoPermission, "")))
			case silent:
				broker.Intercept(wire.RequestBrokerConfig, testcluster.Always(testcluster.HangUp()))
			}
			broker.Intercept(wire.RequestSend, testcluster.Always(testcluster.StoreThenReply(c.code, c.remark)))
			if v := attempt(t, w, wireClient(t, w, rocketmq.Config{}), make([]producerpool.Message, c.messages)...); v.Outcome != c.want {
				t.Errorf("%+v gave %v: %v", c, v.Outcome, v.Err)
			}
		})
	}
}
