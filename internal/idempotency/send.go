package idempotency

import (
	"context"
	"slices"
	"strings"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

// An attempt is the part of a call that one round gives to the pool. It does not point to the
// request, because a queued one's results arrive after Publish has returned.
type attempt struct {
	lease lease
	parts []part
	// before is the topic's snapshot at the start, or nil.
	before *routecache.Snapshot
}

type part struct {
	index       int
	claim       *claim
	maybeStored bool
	delay       int64
}

// send returns an error only if the pool refused the whole request, and no message has an earlier result.
func (c *call) send(ctx context.Context, items []*item) error {
	a := &attempt{lease: c.lease, parts: make([]part, len(items)), before: c.config.Routes.Peek(c.lease.topic)}
	anyMaybeStored := false
	for i, it := range items {
		a.parts[i] = part{index: it.index, claim: it.claim, maybeStored: it.maybeStored(), delay: c.delayOf(it.message)}
		anyMaybeStored = anyMaybeStored || it.maybeStored()
	}
	request := &producerpool.Request{
		Topic: c.lease.topic, Messages: c.messagesOf(items), Deadline: c.lease.deadline, Wait: c.request.Wait || c.admitted,
		OnUnknown: c.request.OnUnknown, WhenDown: c.request.WhenDown,
	}
	// Items that still wait must learn whether their predecessors were stored. They also need the
	// reservation to go on covering them, and the pool would free it when this part is done.
	if len(items) == len(c.waiting) {
		request.Queued, request.Reservation = c.request.Queued, c.request.Reservation
	}
	if request.Queued {
		request.Settled = c.settleLater(a)
	}

	results, err := c.config.Next.Publish(ctx, request)
	if err != nil {
		results = slices.Repeat([]producerpool.Result{{Outcome: producerpool.NotStored, Err: producerpool.RouteError(err)}}, len(items))
	}
	c.admitted, c.handedOver = c.admitted || err == nil, request.Queued && err == nil
	if !c.handedOver {
		c.release(a.lease, a.settle(results, c.config.Routes))
	}
	if err != nil && !anyMaybeStored && len(items)+len(c.repeats) == len(c.results) {
		return err
	}
	for i, it := range items {
		// A spool must see a refusal for good as that, or it would try again for ever.
		c.answer(it, keepUnknown(results[i], a.parts[i].maybeStored && it.message.FromSpool == nil), err == nil)
	}
	return nil
}

func (c *call) messagesOf(items []*item) []producerpool.Message {
	if len(items) == len(c.request.Messages) {
		return c.request.Messages
	}
	messages := make([]producerpool.Message, len(items))
	for i, it := range items {
		messages[i] = *it.message
	}
	return messages
}

// settleLater returns the Settled callback for the last attempt of a queued call.
func (c *call) settleLater(a *attempt) func([]producerpool.Result) {
	a.lease.topic = strings.Clone(a.lease.topic) // It may be a slice of a request that is reused.
	p, repeats, settled := c.Publisher, c.repeats, c.request.Settled
	var final []producerpool.Result
	if settled != nil {
		final = slices.Clone(c.results)
	}
	return func(results []producerpool.Result) {
		p.releaseLater(a.lease, a.settle(results, p.config.Routes))
		if settled == nil {
			return
		}
		for i, part := range a.parts {
			final[part.index] = keepUnknown(results[i], part.maybeStored)
		}
		shareResults(final, repeats)
		settled(final)
	}
}

// settle copies the pool's final results into the claims, and returns the claims.
func (a *attempt) settle(results []producerpool.Result, routes *routecache.Cache) (claims []*claim) {
	var reached []string
	for i, part := range a.parts {
		if part.claim == nil {
			continue
		}
		claims = append(claims, part.claim)
		switch r := &part.claim.record; results[i].Outcome {
		case producerpool.Stored:
			r.Stored, r.Brokers = receiptOf(&results[i]), nil
		case producerpool.Unknown:
			if reached == nil {
				reached = union(brokersOf(a.before), brokersOf(routes.Peek(a.lease.topic)))
			}
			r.MaybeStored, r.absentSince = true, 0
			r.Delay, r.Brokers = max(r.Delay, part.delay), union(r.Brokers, reached)
		}
	}
	return claims
}
