package producerpool

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	// probeEvery is how often a broker that cannot be reached is dialled again.
	probeEvery = 500 * time.Millisecond
	// After this many dials, probing ends if no topic has the broker any more.
	probesPerCheck = 20
)

// unreachable holds the brokers whose last dial failed. All topics share it.
type unreachable struct {
	// causes maps addresses to *Error. Each entry has a goroutine that probes it, and alone removes it.
	causes sync.Map
	// count spares the send path a look-up while every broker is up.
	count atomic.Int32
}

func (u *unreachable) cause(address string) *Error {
	if u.count.Load() == 0 {
		return nil
	}
	value, _ := u.causes.Load(address)
	cause, _ := value.(*Error)
	return cause
}

// noteDial records how a dial ended. The cause is nil if it succeeded.
func (p *Pool) noteDial(b routecache.Broker, cause *Error) {
	u := &p.unreachable
	if cause == nil {
		if old := u.cause(b.Address); old != nil {
			u.causes.CompareAndSwap(b.Address, old, cause)
		}
		return
	}
	if _, probed := u.causes.Swap(b.Address, cause); !probed {
		u.count.Add(1)
		p.running.Go(func() { p.probe(b) })
	}
}

// probe dials until the broker is back. Refused messages cause no dial, so nothing else would notice that.
func (p *Pool) probe(b routecache.Broker) {
	defer p.unreachable.count.Add(-1)
	defer p.unreachable.causes.Delete(b.Address)
	for probes := 1; wait.For(p.ctx, probeEvery) == nil; probes++ {
		if _, err := p.config.Backend.Connect(p.ctx, b); err == nil || probes%probesPerCheck == 0 && !p.usesAddress(b.Address) {
			return
		}
	}
}

func (p *Pool) usesAddress(address string) bool {
	return slices.ContainsFunc(p.config.Routes.Snapshots(), func(s *routecache.Snapshot) bool {
		return slices.ContainsFunc(s.Route.Brokers, func(b routecache.Broker) bool { return b.Address == address })
	})
}

func (t *topic) isDown(b *broker) bool { return t.whyDown(b) != nil }

// whyDown returns nil if the broker is not down.
func (t *topic) whyDown(b *broker) *Error {
	if b.live {
		return t.pool.unreachable.cause(b.Address)
	}
	if b.noMaster == nil {
		b.noMaster = &Error{Code: CodeBrokerUnreachable, Detail: fmt.Sprintf("broker %.200q has no master; retry once it is back", b.Name)}
	}
	return b.noMaster
}

// downFor returns nil unless every partition that the message could take is down.
func (t *topic) downFor(m *Message) (cause *Error) {
	if m.Keyed() {
		if p := t.partitionOf(m); p != nil {
			return t.whyDown(p.broker)
		}
		return nil
	}
	for _, p := range t.rotation {
		if cause = t.whyDown(p.broker); cause == nil {
			break
		}
	}
	return cause
}

// allDown returns the refusal of a call that does not wait for brokers, and has no message that could be sent.
func (t *topic) allDown(c *call) (cause *Error) {
	if !c.rejectWhenDown {
		return nil
	}
	if len(t.snapshot.Route.Brokers) == 0 {
		return &Error{Code: CodeBrokerUnreachable, Detail: fmt.Sprintf("no broker of the topic %q has a master; retry once one is back", t.name)}
	}
	for i := range c.items {
		if cause = t.downFor(c.items[i].message); cause == nil {
			break
		}
	}
	return cause
}

// rejectDown fails the call's unsent messages whose partitions are down.
func (t *topic) rejectDown(c *call) {
	for i := range c.items {
		if it := &c.items[i]; it.state == unadmitted || it.state == enqueued {
			if cause := t.downFor(it.message); cause != nil {
				t.fail(it, cause)
			}
		}
	}
	c.unadmitted = slices.DeleteFunc(c.unadmitted, func(it *item) bool { return it.state == finished })
}

// rejectPending is rejectDown for the calls that were admitted before their brokers were known to be down.
// A message whose caller has been told "queued" keeps its whole timeout.
func (t *topic) rejectPending() {
	anyDown := false
	for _, b := range t.brokers {
		anyDown = anyDown || t.isDown(b)
	}
	if !anyDown {
		return
	}
	for _, c := range slices.Clone(t.calls) { // A call that ends leaves the heap.
		if c.rejectWhenDown && c.answer == nil {
			t.rejectDown(c)
		}
	}
}
