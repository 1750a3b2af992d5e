package main

import (
	"fmt"
	"time"

	"mqgateway/e2e/harness"
)

// The outcomes of an attempt. One without a reply is unknown.
const (
	stored    = "stored"
	queued    = "queued"
	spooled   = "spooled"
	notStored = "not_stored"
	unknown   = "unknown"
)

// A history is all that one schedule's callers were told, and what the brokers held afterwards.
type history struct {
	// messages are in each caller's order. Only one caller uses a key.
	messages []*message
	// held is each topic's content.
	held map[string][]harness.Message
	// deleted is the topic that was deleted under load, or "".
	deleted string
	// spoolTopic gets all spooled messages. resent is how many each gateway logged as sent again from its spool.
	spoolTopic string
	resent     map[int]int

	windows []window
	// crashes are when gateways were killed, or stopped with messages unfinished.
	crashes []crash
	// lost is each gateway's count of queued messages that failed; unclean is each topic's of such cut-overs.
	lost    map[int]int
	unclean map[string]int
	// healthy is set if nothing was broken, and topics were only resized.
	healthy bool
	// liveViolations are what the run itself found: limits exceeded, and topics that did not recover.
	liveViolations []string
}

type message struct {
	// name is unique, and is the payload.
	name, topic, key string
	attempts         []attempt
}

type attempt struct {
	gateway int
	period
	outcome  string
	code, id string
	// unconfirmed is what the broker had not done when it stored the message, if the reply said.
	unconfirmed string
	// timed is set for a single or batch request that was uploaded whole.
	timed bool
	// spooled is set for ack=spooled. Such an attempt is its message's only one.
	spooled bool
	// place is where the reply said that the message is, if it said.
	place *place
	// settled is set if Pulsar confirmed a resend as a repeat.
	settled bool
}

type place struct {
	queue  harness.Queue
	offset int64
}

type period struct{ began, ended time.Time }

func (p period) overlaps(other period) bool {
	return p.began.Before(other.ended) && other.began.Before(p.ended)
}

// A window is the time of one fault.
type window struct {
	name string
	period
	// gateway is the one that was not running, or -1.
	gateway int
	// unaffected is a topic that the fault must not stop, or "".
	unaffected string
	// hidesOutcomes is set if a gateway may not learn whether a broker stored its messages.
	hidesOutcomes bool
}

type crash struct {
	gateway int
	at      time.Time
}

func (m *message) had(outcome string) (n int) {
	for _, a := range m.attempts {
		if a.outcome == outcome {
			n++
		}
	}
	return n
}

func (m *message) String() string {
	text := fmt.Sprintf("%s (topic %s, key %q)", m.name, m.topic, m.key)
	for _, a := range m.attempts {
		text += fmt.Sprintf("; gateway %d at %s said %s %s after %v", a.gateway, clock(a.began), a.outcome, a.code, a.ended.Sub(a.began).Round(time.Millisecond))
		if a.place != nil {
			text += fmt.Sprintf(" in %v", *a.place)
		}
		if a.unconfirmed != "" {
			text += ", unconfirmed: " + a.unconfirmed
		}
	}
	return text
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }

func placeOf(m harness.Message) place { return place{m.Queue, m.Offset} }
