package idempotency

import (
	"cmp"
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"mqgateway/internal/wait"
	"mqgateway/producerpool"
)

// A request that waits for a busy key polls it. The pause doubles from firstPause to lastPause.
const (
	firstPause = 2 * time.Millisecond
	lastPause  = 200 * time.Millisecond
)

// A call is one request with idempotency keys. It takes one round, or more if another request has one of its keys.
type call struct {
	*Publisher
	request *producerpool.Request
	lease   lease
	results []producerpool.Result
	// waiting are the items without a result, in request order.
	waiting []*item
	// repeats maps a message to an earlier one of the request, whose result it shares.
	repeats map[int]int
	// broken are the ordering keys whose later messages must not be sent.
	broken map[orderKey]bool
	// failures are the results that the pool has not reported.
	failures []producerpool.Result
	// admitted is set once the pool has accepted some messages, and handedOver if the pool will call request.Settled.
	admitted, handedOver bool
	// resendUnknown sends a message again even if a look-up cannot rule out its earlier attempt.
	resendUnknown bool
}

type item struct {
	index   int
	message *producerpool.Message
	// sum is empty for a message without an idempotency key.
	sum string
	// claim is this round's, or nil.
	claim *claim
	// contended marks the first busy item of its ordering key. Later items need not claim their keys yet.
	contended bool
	// unsure says why it is still unknown whether an earlier attempt was stored.
	unsure error
	done   bool
}

type orderKey struct {
	key       string
	partition int
}

func orderOf(m *producerpool.Message) orderKey { return orderKey{m.Key, m.Partition} }

// mark adds a message's ordering key to a set, if it has one.
func mark(set map[orderKey]bool, m *producerpool.Message) {
	if m.Keyed() {
		set[orderOf(m)] = true
	}
}

func marked(set map[orderKey]bool, m *producerpool.Message) bool { return m.Keyed() && set[orderOf(m)] }

func (p *Publisher) newCall(request *producerpool.Request) (*call, error) {
	n := len(request.Messages)
	c := &call{
		Publisher: p, request: request, results: make([]producerpool.Result, n), waiting: make([]*item, 0, n),
		lease:   lease{topic: request.Topic, window: p.config.Window(request.Topic), deadline: request.Deadline},
		repeats: map[int]int{}, broken: map[orderKey]bool{},
	}
	settings := p.config.Pool.Settings(request.Topic)
	c.resendUnknown = cmp.Or(request.OnUnknown, settings.OnUnknown) == producerpool.OnUnknownResend
	if c.lease.deadline.IsZero() {
		c.lease.deadline = time.Now().Add(settings.SendTimeout)
	}
	type identity struct {
		id, sum string
		order   orderKey
	}
	items, firsts := make([]item, n), make(map[identity]int, n)
	for i := range items {
		m := &request.Messages[i]
		if m.ID() == "" {
			if err := p.config.Pool.Prepare(request.Topic, m); err != nil {
				return nil, err
			}
		}
		items[i] = item{index: i, message: m}
		if m.IdempotencyKey != "" {
			items[i].sum = sumOf(m)
			same := identity{m.ID(), items[i].sum, orderOf(m)}
			if first, seen := firsts[same]; seen {
				c.repeats[i] = first
				continue
			}
			firsts[same] = i
		}
		c.waiting = append(c.waiting, &items[i])
	}
	return c, nil
}

func (c *call) run(ctx context.Context) ([]producerpool.Result, error) {
	for pause := firstPause; len(c.waiting) > 0; {
		before := len(c.waiting)
		if err := c.round(ctx, ctx.Err() != nil || c.running.Err() != nil || time.Until(c.lease.deadline) <= 0); err != nil {
			return nil, err
		}
		if len(c.waiting) == before {
			ctx, cancel := c.waitContext(ctx, c.lease.deadline)
			_ = wait.For(ctx, pause/2+mathrand.N(pause/2))
			cancel()
			pause = min(2*pause, lastPause)
		}
	}
	shareResults(c.results, c.repeats)
	for repeat := range c.repeats {
		if c.results[repeat].Err != nil {
			c.failures = append(c.failures, c.results[repeat])
		}
	}
	if len(c.failures) > 0 && c.request.Messages[0].FromSpool == nil { // A spool tries again, and counts what is final.
		c.config.OnFailed(producerpool.Report{Topic: c.lease.topic, Results: c.failures})
	}
	if c.request.Queued && c.request.Settled != nil && !c.handedOver {
		c.request.Settled(c.results)
	}
	return c.results, nil
}

// waitContext also ends with CancelWaits. Only a call that waits makes one, because all of them share a lock.
func (c *call) waitContext(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	stop := context.AfterFunc(c.running, cancel)
	return ctx, func() { stop(); cancel() }
}

func shareResults(results []producerpool.Result, repeats map[int]int) {
	for repeat, first := range repeats {
		results[repeat] = results[first]
		results[repeat].Replayed = results[first].Err == nil
	}
}

// round answers or sends every item that need not wait. The last round leaves none waiting.
func (c *call) round(ctx context.Context, last bool) error {
	c.lease.owner = rand.Text()
	ready, unused := c.holdBack(c.claimKeys(c.likelyBrokers(ctx), last), last)
	// Holding these could deadlock with the request that this one waits for.
	c.release(c.lease, heldClaims(unused))

	c.lookUp(ctx, ready)
	var answered, sending []*item
	for _, it := range ready {
		if result, ok := c.decide(it); ok {
			c.answer(it, result, false)
			answered = append(answered, it)
		} else {
			sending = append(sending, it)
		}
	}
	c.release(c.lease, heldClaims(answered))
	c.waiting = slices.DeleteFunc(c.waiting, func(it *item) bool { return it.done })
	if len(sending) == 0 {
		return nil
	}
	err := c.send(ctx, sending)
	c.waiting = slices.DeleteFunc(c.waiting, func(it *item) bool { return it.done })
	return err
}

// likelyBrokers are saved in the claims, so that other sidecars know where to look if this process dies.
func (c *call) likelyBrokers(ctx context.Context) []string {
	if c.fleet == nil {
		return nil
	}
	snapshot := c.config.Routes.Peek(c.lease.topic)
	if snapshot == nil {
		ctx, cancel := c.waitContext(ctx, time.Now().Add(time.Until(c.lease.deadline)/2))
		defer cancel()
		snapshot, _ = c.config.Routes.Get(ctx, c.lease.topic) // A replay needs no route, and a send gets the same error later.
	}
	return brokersOf(snapshot)
}

// claimKeys returns the items that this round looks at, each with its claim.
func (c *call) claimKeys(brokers []string, last bool) []*item {
	now, behind := time.Now(), map[orderKey]bool{}
	asked, claims := make([]*item, 0, len(c.waiting)), make([]claim, len(c.waiting))
	for i, it := range c.waiting {
		if it.claim = nil; !last && marked(behind, it.message) {
			continue
		}
		asked = append(asked, it)
		if it.sum == "" {
			continue
		}
		claims[i] = claim{id: it.message.ID(), record: record{Sum: it.sum, Since: now.UnixMilli(), Delay: c.delayOf(it.message), Brokers: brokers}}
		it.claim = &claims[i]
		if c.memory.claim(it.claim, now); it.claim.busy || it.contended {
			mark(behind, it.message)
		}
	}
	if c.fleet != nil {
		c.fleet.claim(c.lease, heldClaims(asked))
	}
	return asked
}

// holdBack returns as unused the items whose key is busy, and the later ones with the same ordering key.
func (c *call) holdBack(asked []*item, last bool) (ready, unused []*item) {
	behind := map[orderKey]bool{}
	for _, it := range asked {
		isBehind := marked(behind, it.message)
		it.contended = !isBehind && it.claim != nil && it.claim.busy
		if last || !isBehind && !it.contended {
			ready = append(ready, it)
			continue
		}
		mark(behind, it.message)
		unused = append(unused, it)
	}
	return ready, unused
}

func heldClaims(items []*item) (claims []*claim) {
	for _, it := range items {
		if it.claim != nil && it.claim.held {
			claims = append(claims, it.claim)
		}
	}
	return claims
}

// decide returns the result of an item that must not be sent.
func (c *call) decide(it *item) (producerpool.Result, bool) {
	held := it.claim
	switch {
	case held != nil && held.timedOut:
		return producerpool.Result{Outcome: producerpool.Unknown, Err: undecided(errRedisTimeout)}, true
	case held != nil && held.busy:
		return producerpool.Result{Outcome: producerpool.Unknown, Err: inProgress()}, true
	case held != nil && held.record.Sum != it.sum:
		return mismatch(held.record.MaybeStored), true
	case held != nil && held.record.Stored != nil:
		return held.record.Stored.replay(), true
	case it.unsure != nil && !c.resendUnknown:
		return producerpool.Result{Outcome: producerpool.Unknown, Err: unverifiable(it.unsure)}, true
	case marked(c.broken, it.message):
		return keepUnknown(producerpool.Result{Outcome: producerpool.NotStored, Err: predecessorFailed()}, it.maybeStored()), true
	}
	return producerpool.Result{}, false
}

func (it *item) maybeStored() bool { return it.claim != nil && it.claim.record.MaybeStored }

func (c *call) answer(it *item, result producerpool.Result, reported bool) {
	result.ID = it.message.ID()
	c.results[it.index], it.done = result, true
	if result.Err == nil {
		return
	}
	mark(c.broken, it.message)
	if !reported {
		c.failures = append(c.failures, result)
	}
}
