package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

// A fault breaks something, calls wait, and repairs it. Faults with the same target run one at a time.
type fault struct {
	name, target string
	do           func(ctx context.Context, s *activeFault) error
}

// hidesOutcomes reports whether a send may get no clear answer. A gateway's own crash is recorded apart.
func (f fault) hidesOutcomes() bool {
	return f.target == "broker" || f.target == "proxy" || f.name == "freeze a gateway"
}

// An activeFault is one fault in progress.
type activeFault struct {
	*scheduleRun
	// which picks the server; any number will do.
	which int
	// wait lasts for length.
	length time.Duration
	wait   func()
	window *window
}

// A step is one line of a schedule.
type step struct {
	fault      fault
	which      int
	at, length time.Duration
}

func (s step) String() string {
	return fmt.Sprintf("at %v for %v: %s (%d)", s.at, s.length, s.fault.name, s.which)
}

// plan takes faults from a list that is shuffled again when it runs out, so that consecutive seeds cover them all.
// With a mode, every second fault hits the group. Every tenth seed only resizes a topic.
func plan(mode harness.Mode, seed uint64, count int, length time.Duration) (steps []step) {
	all, random := faults(), rand.New(rand.NewPCG(seed, 0))
	if mode == onPulsar {
		all = pulsarFaults()
	}
	lists, resizes := [][]fault{all}, slices.DeleteFunc(slices.Clone(all), func(f fault) bool { return f.target != "shape" })
	if mode != "" && mode != onPulsar {
		lists = [][]fault{groupFaults(), slices.DeleteFunc(faults(), func(f fault) bool { return f.target == "broker" })}
	}
	for i := range count {
		position := int(seed)*count + i
		list := lists[position%len(lists)]
		position /= len(lists)
		s := step{
			fault: list[rand.New(rand.NewPCG(uint64(position/len(list)), 1)).Perm(len(list))[position%len(list)]], which: random.IntN(6),
			at:     (time.Second + length*time.Duration(i)/time.Duration(count) + time.Duration(random.IntN(2000))*time.Millisecond).Round(time.Millisecond),
			length: time.Duration(2000+random.IntN(4000)) * time.Millisecond,
		}
		if seed%10 == 0 {
			s.fault = resizes[i%len(resizes)]
		}
		steps = append(steps, s)
	}
	return steps
}

func faults() []fault {
	return []fault{
		{"kill a master whose slave lives", "broker", func(ctx context.Context, s *activeFault) error {
			return s.kill(ctx, s.broker(0).Process, s.broker(0).Restart)
		}},
		{"kill a lone master", "broker", func(ctx context.Context, s *activeFault) error {
			return s.kill(ctx, s.broker(1).Process, s.broker(1).Restart)
		}},
		{"bring a master back on a new port", "broker", func(ctx context.Context, s *activeFault) error {
			return s.kill(ctx, s.broker(1).Process, s.broker(1).RestartOnNewPort)
		}},
		{"stop and start a master", "broker", func(ctx context.Context, s *activeFault) error {
			b := s.broker(s.which)
			signalErr := b.Signal(syscall.SIGTERM)
			_, err := b.Wait(ctx)
			return errors.Join(signalErr, err, b.Restart(ctx))
		}},
		{"kill both masters", "broker", func(ctx context.Context, s *activeFault) error {
			s.cluster.Brokers[1].Kill()
			var restarts errgroup.Group
			err := s.kill(ctx, s.cluster.Brokers[0].Process, func(ctx context.Context) error {
				restarts.Go(func() error { return s.cluster.Brokers[1].Restart(ctx) })
				return s.cluster.Brokers[0].Restart(ctx)
			})
			return errors.Join(err, restarts.Wait())
		}},
		{"freeze a master", "broker", func(_ context.Context, s *activeFault) error { return s.freeze(s.broker(s.which).Process) }},

		{"kill a NameServer", "nameserver", func(ctx context.Context, s *activeFault) error { return s.killNameServers(ctx, s.which%2) }},
		{"kill both NameServers", "nameserver", func(ctx context.Context, s *activeFault) error { return s.killNameServers(ctx, 0, 1) }},
		{"freeze a NameServer", "nameserver", func(_ context.Context, s *activeFault) error {
			return s.affectsNoSend(s.freeze(s.cluster.NameServers[s.which%2].Process))
		}},

		{"kill Redis", "redis", func(ctx context.Context, s *activeFault) error {
			return s.affectsNoSend(s.kill(ctx, s.redis.Process, s.redis.Restart))
		}},
		{"freeze Redis", "redis", func(_ context.Context, s *activeFault) error { return s.affectsNoSend(s.freeze(s.redis.Process)) }},
		{"flush Redis", "redis", func(ctx context.Context, s *activeFault) error { return s.flushRedis(ctx) }},

		{"kill a gateway", "gateway", func(ctx context.Context, s *activeFault) error { return s.killGateway(ctx) }},
		{"stop and start a gateway", "gateway", func(ctx context.Context, s *activeFault) error { return s.stopGateway(ctx) }},
		{"freeze a gateway", "gateway", func(_ context.Context, s *activeFault) error { return s.freeze(s.gateway().Process) }},

		{"fill a spool's disk", "disk", func(ctx context.Context, s *activeFault) error { return s.fillDisk(ctx) }},

		networkFault("delay frames", delay),
		networkFault("reset connections", reset),
		networkFault("half-close connections", halfClose),
		networkFault("cut requests short", cutRequest),
		networkFault("cut replies short", cutReply),
		networkFault("drop only replies", dropReplies),

		resize("grow a topic", harness.TopicConfig{WriteQueues: readQueues}),
		resize("shrink a topic", harness.TopicConfig{WriteQueues: 1}),
		resize("make a broker read-only", harness.TopicConfig{WriteQueues: writeQueues, ReadOnly: true}),
		{"delete a topic", "deletion", func(ctx context.Context, s *activeFault) error {
			s.record(func(h *history) { h.deleted = s.topics.deletable })
			err := harness.Await(ctx, func() error { return s.cluster.DeleteTopic(ctx, s.topics.deletable) })
			s.wait()
			return errors.Join(err, s.cluster.CreateTopic(ctx, s.topics.deletable, writeQueues))
		}},
	}
}

func networkFault(name string, m frameFault) fault {
	return fault{name, "proxy", func(_ context.Context, s *activeFault) error {
		for _, next := range []frameFault{m, forward} {
			for _, p := range s.proxies {
				p.frameFault.Store(int32(next))
			}
			if next != forward {
				s.wait()
			}
		}
		return nil
	}}
}

func resize(name string, config harness.TopicConfig) fault {
	config.ReadQueues = readQueues
	return fault{name, "shape", func(ctx context.Context, s *activeFault) error {
		broker := s.cluster.Brokers[s.which%2]
		set := func(config harness.TopicConfig) error {
			return errors.Join(broker.SetTopic(ctx, s.topics.main, config), broker.SetTopic(ctx, s.topics.spooled, config))
		}
		err := set(config)
		s.wait()
		return errors.Join(err, set(harness.TopicConfig{WriteQueues: writeQueues, ReadQueues: readQueues}))
	}}
}

// broker notes that the other master's own topic must go on.
func (s *activeFault) broker(which int) *harness.Broker {
	s.window.unaffected = s.topics.only[1-which%2]
	return s.cluster.Brokers[which%2]
}

func (s *activeFault) gateway() *harness.Gateway {
	s.window.gateway = s.which % len(s.gateways)
	return s.gateways[s.window.gateway]
}

// affectsNoSend notes that the fault must stop no send.
func (s *activeFault) affectsNoSend(err error) error {
	s.window.unaffected = s.topics.only[s.which%2]
	return err
}

func (s *activeFault) kill(ctx context.Context, p *harness.Process, restart func(context.Context) error) error {
	p.Kill()
	s.wait()
	return restart(ctx)
}

func (s *activeFault) freeze(p *harness.Process) error {
	err := p.Freeze()
	s.wait()
	return errors.Join(err, p.Thaw())
}

func (s *activeFault) killNameServers(ctx context.Context, which ...int) (err error) {
	for _, i := range which {
		s.cluster.NameServers[i].Kill()
	}
	s.wait()
	for _, i := range which {
		err = errors.Join(err, s.cluster.NameServers[i].Restart(ctx))
	}
	return s.affectsNoSend(err)
}

func (s *activeFault) killGateway(ctx context.Context) error {
	g := s.gateway()
	err := s.collectCounters(ctx, s.window.gateway)
	g.Kill()
	s.crashed(s.window.gateway, time.Now())
	s.wait()
	return errors.Join(err, g.Restart(ctx))
}

// stopGateway reads the counters during the shutdown delay. What fails later shows in the exit status.
func (s *activeFault) stopGateway(ctx context.Context) error {
	g, signalled := s.gateway(), time.Now()
	err := errors.Join(g.Signal(syscall.SIGTERM), s.collectCounters(ctx, s.window.gateway))
	status, waitErr := g.Wait(ctx)
	if status != 0 {
		s.crashed(s.window.gateway, signalled)
		s.crashed(s.window.gateway, signalled.Add(shutdownDelay))
	}
	return errors.Join(err, waitErr, g.Restart(ctx))
}
