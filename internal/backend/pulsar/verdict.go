package pulsar

import (
	"errors"
	"fmt"
	"strings"

	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
	"mqgateway/routecache"
)

const deniedAdvice = "Check --pulsar-token-file or --broker-cert-file, and grant their role the action produce (consume, to read)"

func hasCode(err error, code wire.Code) bool {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	return ok && refusal.Code == code
}

func isDenial(err error) bool {
	return hasCode(err, wire.CodeAuthentication) || hasCode(err, wire.CodeAuthorization)
}

// isTemporary reports whether another broker, or a later request, may get another answer.
func isTemporary(r *wire.Refusal) bool {
	return r.Code == wire.CodeUnknown || r.Code == wire.CodeMetadata || r.Code == wire.CodePersistence ||
		r.Code == wire.CodeNotReady || r.Code == wire.CodeTooManyRequests
}

func notStored(code producerpool.Code, retry producerpool.Retry, detail string) producerpool.Verdict {
	return producerpool.Verdict{Outcome: producerpool.NotStored, Retry: retry, Err: &producerpool.Error{Code: code, Detail: detail}}
}

// A meaning is what a refusal that stores nothing means to a caller.
type meaning struct {
	code   producerpool.Code
	retry  producerpool.Retry
	advice string
}

func meaningOf(code wire.Code) meaning {
	const never, later = producerpool.RetryNever, producerpool.RetryLater
	const quota = "The topic's backlog quota is used up; let consumers catch up, or raise the quota"
	switch code {
	case wire.CodeAuthentication, wire.CodeAuthorization:
		return meaning{producerpool.CodeBrokerDenied, never, deniedAdvice}
	case wire.CodeQuotaHold:
		return meaning{producerpool.CodeBrokerBusy, later, quota}
	case wire.CodeQuotaException:
		return meaning{producerpool.CodeBrokerBusy, never, quota}
	case wire.CodeTerminated:
		return meaning{producerpool.CodeBrokerRejected, never, "The topic is terminated, and takes no more messages; publish to another, or delete it and create it anew"}
	case wire.CodeSchema:
		return meaning{producerpool.CodeBrokerRejected, never, "The gateway sends no schema; turn schemaValidationEnforced off for the topic"}
	case wire.CodeProducerBusy, wire.CodeFenced:
		return meaning{producerpool.CodePartitionUnavailable, later, "Another producer has exclusive access, or the topic has all the producers that it allows"}
	case wire.CodeNotReady:
		return meaning{producerpool.CodePartitionUnavailable, later, "The partition is moving or loading; retry shortly"}
	case wire.CodeMetadata:
		return meaning{producerpool.CodeBrokerBusy, never, "Check the broker's metadata store, and that the topic does not require encryption"}
	case wire.CodeInvalidTopicName, wire.CodeNotAllowed:
		return meaning{producerpool.CodeBrokerRejected, never, "Check the topic's policies"}
	default:
		return meaning{producerpool.CodeBrokerBusy, later, "Retry shortly; the broker's log has the cause"}
	}
}

func (c *Client) refusedBy(broker routecache.Broker, refusal *wire.Refusal) producerpool.Verdict {
	m := meaningOf(refusal.Code)
	verdict := notStored(m.code, m.retry, fmt.Sprintf("for %s, %s %v. %s", broker.Name, c.describe(broker), refusal, m.advice))
	verdict.StaleRoute = refusal.Code == wire.CodeNotReady || refusal.Code == wire.CodeNotAllowed
	return verdict
}

// judgeOpening is the verdict on every message of a partition whose producer could not be opened.
func (c *Client) judgeOpening(broker routecache.Broker, err error) (verdict producerpool.Verdict) {
	topic, _ := splitPartition(broker.Name)
	refusal, _ := errors.AsType[*wire.Refusal](err)
	isMissing := hasCode(err, wire.CodeTopicNotFound)
	switch {
	case isMissing && (c.config.MayCreate == nil || !c.config.MayCreate(topic)):
		verdict = notStored(producerpool.CodeTopicNotFound, producerpool.RetryNever, fmt.Sprintf("the topic %q has been deleted; create it with pulsar-admin", topic))
	case isMissing || errors.Is(err, errGone):
		verdict = notStored(producerpool.CodePartitionUnavailable, producerpool.RetryNever, fmt.Sprintf("%s: %v; retry shortly", broker.Name, errGone))
	case refusal != nil:
		return c.refusedBy(broker, refusal)
	default:
		verdict = notStored(producerpool.CodePartitionUnavailable, producerpool.RetryLater, fmt.Sprintf("%s did not open %s: %v", c.describe(broker), broker.Name, err))
	}
	verdict.StaleRoute = true
	return verdict
}

// isUnknown is true for an entry that was sent, unless the broker has said what became of it.
func (e *entry) isUnknown() bool {
	if e.state != refused {
		return e.state == unanswered
	}
	switch text := e.refusal.Text; e.refusal.Code {
	case wire.CodeChecksum, wire.CodeNotAllowed, wire.CodeTerminated, wire.CodeMetadata:
		return false
	case wire.CodePersistence: // These two come before any write.
		return !strings.Contains(text, "TopicFencedException") && !strings.Contains(text, "Producer is closed")
	default:
		return true
	}
}

// mayHavePassed reports whether the entry may be stored without an earlier one that has that answer.
// Receipts come in order, so one that follows a gap is suspect.
func (e *entry) mayHavePassed(earlier answer) bool {
	return e.state == stored || earlier.state == refused && e.isUnknown()
}

// judge gives each message the verdict of its entry. s is the session that the attempt began with.
func (p *producer) judge(a *attempt, s *session, unsettled error) producerpool.Verdict {
	each := make([]producerpool.Verdict, len(a.messages))
	for _, e := range a.entries {
		verdict := p.judgeEntry(a, e, s, unsettled)
		for index, i := range e.members {
			if each[i] = verdict; e.state == stored && e.position.Ledger >= 0 {
				if len(e.members) == 1 {
					index = -1
				}
				each[i].Position = messageID(e.position, p.index, index)
			}
		}
	}
	return producerpool.Verdict{Each: each}
}

func (p *producer) judgeEntry(a *attempt, e *entry, s *session, unsettled error) producerpool.Verdict {
	c := p.client
	switch {
	case e.state == stored:
		// The route is stale if a resend has found another owner.
		return producerpool.Verdict{Outcome: producerpool.Stored, Offset: -1, Owner: e.owner, DeliverAt: e.due, StaleRoute: e.owner != s.broker.Address}
	case e.isUnknown():
		detail := c.describe(s.broker) + " did not answer for " + p.name
		if e.state == refused {
			detail = fmt.Sprintf("for %s, %s %v", p.name, c.describe(s.broker), e.refusal)
		}
		if detail += ". The message may have been stored, so sending it again may duplicate it"; unsettled != nil {
			detail += "; " + unsettled.Error()
		} else if !a.needsResend(e) {
			detail += "; it was not resent, because its deadline or that of a message in the same entry had passed"
		}
		return producerpool.Verdict{StaleRoute: true, Err: &producerpool.Error{Code: producerpool.CodeOutcomeUnknown, Detail: detail}}
	case e.size > s.conn.MaxBytes:
		return tooLarge(e, fmt.Sprintf("it takes %d bytes with its metadata, and the broker's maxMessageSize is %d", e.size, s.conn.MaxBytes))
	case e.state == dropped:
		return notStored(producerpool.CodeBrokerBusy, producerpool.RetryLater, c.describe(s.broker)+" took a new message for a repeat, and dropped it; retry")
	case e.state == unsent || e.refusal.Code == wire.CodePersistence:
		return p.notOpen()
	case e.refusal.Code != wire.CodeNotAllowed:
		return c.refusedBy(s.broker, e.refusal)
	case !e.due.IsZero() && strings.Contains(strings.ToLower(e.refusal.Text), "delay"):
		refusal := invalid("delay", "%s %v; ask for a shorter one, or raise the topic's limit", c.describe(s.broker), e.refusal)
		if a.messages[e.members[0]].Delay == 0 {
			refusal.Field = "deliver_at"
		}
		return producerpool.Verdict{Outcome: producerpool.NotStored, Err: refusal}
	case strings.Contains(strings.ToLower(e.refusal.Text), "size"):
		return tooLarge(e, fmt.Sprintf("it takes %d bytes with its metadata, and %s %v", e.size, c.describe(s.broker), e.refusal))
	default:
		return c.refusedBy(s.broker, e.refusal)
	}
}

func tooLarge(e *entry, cause string) producerpool.Verdict {
	verdict := notStored(producerpool.CodeTooLarge, producerpool.RetryNever, cause+"; send less, or raise the limit in Pulsar")
	if len(e.members) > 1 {
		verdict.Retry = producerpool.RetrySingly
	}
	return verdict
}
