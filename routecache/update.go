package routecache

import (
	"errors"
	"fmt"
	"time"

	"mqgateway/internal/wait"
)

const (
	// noFetch, as a maximum age, reads Redis and never asks the Source.
	noFetch = -time.Millisecond
	// cutoverLead is how long before its start a new layout is announced.
	cutoverLead = 3 * time.Second
	// growthDelay is how long new partitions stay unused if Redis is down, and so cannot schedule the cut-over.
	growthDelay = time.Minute
	// A first look-up waits this long for another sidecar's, before it makes its own.
	leaseWait = 500 * time.Millisecond
	leasePoll = 20 * time.Millisecond
	maxSwaps  = 8
)

// An update brings one topic up to date: load from Redis, perhaps fetch from the Source, commit.
// Updates of one topic may overlap, here and across the fleet, because entries merge.
type update struct {
	cache       *Cache
	name        string
	settings    TopicConfig
	held        localState
	heldVersion int64

	// known is the newest of what this process held, what Redis holds and what was fetched.
	known entry
	view  view
	// shared is set while Redis answers; redisErr says why it no longer does.
	shared   bool
	redisErr error
	// mayFetch is set if the route is due, and it is this process's turn to ask.
	mayFetch bool
	fetched  bool
	// awaited is set if a caller waits for the topic's first route.
	awaited bool
	// announce is set if the fleet must be told, even if nothing has changed.
	announce bool
}

func (c *Cache) newUpdate(name string) *update {
	u := &update{cache: c, name: name, settings: c.config.Topic(name), shared: c.fleet != nil}
	if t := c.topic(name); t != nil {
		u.held, u.heldVersion = t.state()
	}
	u.view.clock = ownClock()
	if c.fleet != nil {
		if last := c.fleet.lastClock.Load(); last != nil {
			u.view.clock = *last
		}
	}
	u.known, u.announce = u.held.entry.translated(u.held.clock, u.view.clock), u.held.mustAnnounce
	return u
}

func (u *update) load(maxAge time.Duration) {
	if u.shared {
		v, err := u.cache.fleet.load(u.name, maxAge, u.held.lastShared)
		if err == nil {
			u.view, u.known, u.mayFetch = v, merge(u.known.translated(u.view.clock, v.clock), v.entry), v.granted
			return
		}
		u.skipRedis(err)
	}
	age := u.view.clock.now() - u.known.fetchedAt
	u.mayFetch = maxAge != noFetch && (age >= maxAge.Milliseconds() || age < 0)
}

func (u *update) skipRedis(err error) {
	u.shared, u.redisErr = false, err
	u.cache.redisFailed(err)
}

// loadFirst waits a little if another sidecar is making the topic's first look-up.
func (u *update) loadFirst(maxAge time.Duration) {
	giveUp := time.Now().Add(leaseWait)
	u.load(maxAge)
	for u.shared && !u.mayFetch && u.view.text == "" && time.Now().Before(giveUp) && wait.For(u.cache.ctx, leasePoll) == nil {
		u.load(maxAge)
	}
}

// fetch asks the Source. After an error that is not ErrNotFound, the route known before stays.
func (u *update) fetch(create bool) error {
	c, began := u.cache, u.view.clock.now()
	route, err := c.config.Source.Lookup(c.ctx, Query{
		Topic: u.name, Previous: u.known.withoutOverdue(u.settings.KeyHold), Away: u.known.awayBrokers(), Create: create, Background: !u.awaited,
	})
	if route.onlyTemplate() {
		c.lookups.template.Add(1)
	} else {
		c.lookups.nameServer.Add(1)
	}
	switch {
	case err == nil:
		if route.onlyTemplate() && !u.known.hasRoute() {
			c.log.Warn("the topic does not exist, and will be created from the template by its first message", "topic", u.name)
		}
		u.known, u.fetched = u.known.withRoute(route, began), true
	case c.ctx.Err() != nil:
		return ErrClosed
	case !errors.Is(err, ErrNotFound):
		c.sourceWarnings.Do(func() { c.log.Warn("a route could not be fetched", "topic", u.name, "error", err) })
	case u.known.hasRoute():
		u.known = u.known.deleted(began)
	}
	return err
}

// abandon ends an update that found no route, and leaves nothing behind in Redis.
func (u *update) abandon() {
	if u.shared && u.view.granted {
		if err := u.cache.fleet.release(u.name); err != nil {
			u.skipRedis(err)
		}
	}
}

// commit schedules any cut-over, shares the result and makes it this process's snapshot.
func (u *update) commit() (*Snapshot, error) {
	if u.known.fetchedAt == 0 {
		return nil, u.notFound() // The topic was dropped while this update began.
	}
	if u.shared {
		if err := u.share(); err != nil {
			u.skipRedis(err)
		}
	}
	if !u.shared {
		u.planLocally()
	}
	return u.cache.adopt(u)
}

func (u *update) notFound() error { return fmt.Errorf("%w: %q no longer exists", ErrNotFound, u.name) }

func (u *update) share() error {
	c := u.cache
	for range maxSwaps {
		plan := planning{now: u.view.clock.now(), hold: u.settings.KeyHold, lead: cutoverLead, floor: u.heldVersion}
		e := merge(u.known, u.view.entry).planned(plan)
		e.private = false
		if ahead := time.Duration(e.latest().version-plan.now) * time.Millisecond; ahead > maxClockLead {
			// The others would take it for corrupt, and replace it as often as it was written.
			return fmt.Errorf("the layout of %q was dated while this machine's clock was %v ahead of Redis's; set the clock and restart", u.name, ahead)
		}
		text, err := encodeEntry(e)
		if err != nil {
			return err
		}
		if text != u.view.text {
			current, err := c.fleet.swap(u.name, u.view, e, text)
			if err != nil {
				u.announce = true // The write may have been made.
				return err
			}
			if !current.granted && current.text != text { // A cluster client may have repeated the write.
				u.view = current
				continue
			}
			u.announce = u.announce || !e.sameEffect(u.view.entry)
		}
		u.known, u.view.decoded = e, decoded{e, text}
		if u.announce {
			if err := c.fleet.announce(u.name); err != nil {
				return err
			}
			u.announce = false
		}
		return nil
	}
	return fmt.Errorf("the entry of %q was changed by another sidecar during %d writes in a row", u.name, maxSwaps)
}

// planLocally changes the layout without telling any other process. In a fleet, growth first waits growthDelay for Redis.
func (u *update) planLocally() {
	inFleet := u.cache.fleet != nil
	mayPostpone := u.held.unsharedSince.IsZero() || time.Since(u.held.unsharedSince) < growthDelay
	before := u.known.latest().version
	u.known = u.known.planned(planning{
		now: u.view.clock.now(), hold: u.settings.KeyHold, floor: u.heldVersion,
		postponeGrowth: inFleet && !u.known.private && mayPostpone,
	})
	if inFleet && u.known.latest().version != before {
		u.known.private = true
	}
}
