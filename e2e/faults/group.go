package main

import (
	"context"
	"errors"
	"syscall"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

// groupFaults hit a group that elects its master. All but the last two change the master.
func groupFaults() []fault {
	return []fault{
		onGroup("elect another master, twice", func(ctx context.Context, s *activeFault, _ *harness.Broker, followers []*harness.Broker) error {
			err := s.cluster.Group.Elect(ctx, followers[s.which%2])
			s.wait()
			return errors.Join(err, s.cluster.Group.AwaitHealthy(ctx), s.cluster.Group.Elect(ctx, followers[1-s.which%2]))
		}),
		onGroup("kill the group's master", func(ctx context.Context, s *activeFault, master *harness.Broker, _ []*harness.Broker) error {
			master.Kill()
			return errors.Join(s.awaitFailOver(ctx), master.Restart(ctx))
		}),
		onGroup("stop the group's master", func(ctx context.Context, s *activeFault, master *harness.Broker, _ []*harness.Broker) error {
			signalErr := master.Signal(syscall.SIGTERM)
			_, err := master.Wait(ctx)
			return errors.Join(signalErr, err, s.awaitFailOver(ctx), master.Restart(ctx))
		}),
		// It wakes as a second master, with old requests to serve.
		onGroup("freeze the group's master until it is replaced", func(ctx context.Context, s *activeFault, master *harness.Broker, _ []*harness.Broker) error {
			return errors.Join(master.Freeze(), s.awaitFailOver(ctx), master.Thaw())
		}),
		onGroup("lose what only the group's master has", loseLastWrites),
		// The master's writes time out, and commit later.
		onGroup("freeze both followers", func(_ context.Context, s *activeFault, _ *harness.Broker, followers []*harness.Broker) error {
			return errors.Join(followers[0].Freeze(), s.freeze(followers[1].Process), followers[0].Thaw())
		}),
		onGroup("kill a follower", func(ctx context.Context, s *activeFault, _ *harness.Broker, followers []*harness.Broker) error {
			return s.kill(ctx, followers[s.which%2].Process, followers[s.which%2].Restart)
		}),
	}
}

// onGroup makes a fault that lasts until the group is whole again, and must not stop the lone master's topic.
func onGroup(name string, do func(ctx context.Context, s *activeFault, master *harness.Broker, followers []*harness.Broker) error) fault {
	return fault{name, "broker", func(ctx context.Context, s *activeFault) error {
		s.window.unaffected = s.topics.only[1]
		group := s.cluster.Group
		master, err := group.Master(ctx)
		if err != nil {
			return err
		}
		if err := do(ctx, s, master, group.Followers(master)); err != nil {
			return err
		}
		return group.AwaitHealthy(ctx)
	}}
}

// awaitFailOver lets the next master serve for the length of the fault.
func (s *activeFault) awaitFailOver(ctx context.Context) error {
	_, err := s.cluster.Group.Master(ctx)
	s.wait()
	return err
}

// loseLastWrites has the master write alone, and then elects a master that never saw those writes.
// The followers are killed too, or they would read them from their sockets when they wake.
func loseLastWrites(ctx context.Context, s *activeFault, master *harness.Broker, followers []*harness.Broker) error {
	if err := errors.Join(followers[0].Freeze(), followers[1].Freeze()); err != nil {
		return err
	}
	s.wait()
	master.Kill()
	var restarts errgroup.Group
	for _, follower := range followers {
		restarts.Go(func() error { return follower.Restart(ctx) })
	}
	return errors.Join(restarts.Wait(), s.awaitFailOver(ctx), master.Restart(ctx))
}
