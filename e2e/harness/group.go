package harness

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
)

// A Mode is a way for brokers of one name to choose their master.
type Mode string

// The modes. Both need two of the three members to acknowledge a message.
const (
	// DLedger is RocketMQ's Raft log.
	DLedger Mode = "dledger"
	// ControllerMode has a controller elect the master among the members that are in sync. It needs 5.x.
	ControllerMode Mode = "controller"
)

const (
	groupSize           = 3
	requestBrokerConfig = 26
	// masterPollInterval is long, because a broker writes out its whole configuration for each answer.
	masterPollInterval = 250 * time.Millisecond
	// catchUpTime covers a member's next registration, and its next try to connect to the master.
	catchUpTime = 2 * registrationPeriod
)

var masterID = regexp.MustCompile(`(?m)^brokerId=0$`)

// A Group is three brokers of one name that elect their master. Any member can be killed, frozen and restarted.
type Group struct {
	Members []*Broker
	// Controller is nil under DLedger.
	Controller *Controller

	election election
}

// An election is what differs between the modes.
type election interface {
	settings(member *Broker) map[string]string
	// handOver asks once for next to replace master, and may return before it has.
	handOver(ctx context.Context, master, next *Broker) error
	// behind returns the members that do not follow master.
	behind(ctx context.Context, master *Broker) ([]*Broker, error)
}

// newGroup makes a group around its first member. It starts nothing.
func (c *Cluster) newGroup(first *Broker) (g *Group, err error) {
	g = &Group{Members: []*Broker{first}}
	first.group = g
	for i := 1; i < groupSize; i++ {
		s, err := c.newServer(fmt.Sprintf("%s-member%d", first.Name, i))
		if err != nil {
			return nil, err
		}
		g.Members = append(g.Members, &Broker{server: s, Name: first.Name, group: g})
	}
	switch {
	case c.config.Mode == DLedger:
		g.election, err = newDLedger(c.lab, g.Members)
	case c.config.Mode == ControllerMode && !c.Version.is4():
		g.Controller, err = c.newController()
		g.election = g.Controller
	default:
		err = fmt.Errorf("it has no mode %q", c.config.Mode)
	}
	return g, err
}

// Master waits until exactly one of the members that run says that it is the master, and returns it.
// The NameServers may not know yet.
func (g *Group) Master(ctx context.Context) (master *Broker, err error) {
	err = awaitEvery(ctx, masterPollInterval, func() error {
		master, err = g.askForMaster(ctx)
		return err
	})
	return master, err
}

func (g *Group) askForMaster(ctx context.Context) (*Broker, error) {
	var masters []*Broker
	for _, member := range g.Members {
		if !member.running() {
			continue
		}
		reply, err := member.cluster.Call(ctx, member.Address(), Command{Code: requestBrokerConfig})
		if err != nil {
			return nil, err
		}
		if masterID.Match(reply.Body) {
			masters = append(masters, member)
		}
	}
	if len(masters) != 1 {
		return nil, fmt.Errorf("%d members of %s say that they are its master", len(masters), g.Members[0].Name)
	}
	return masters[0], nil
}

// Followers returns the members other than master.
func (g *Group) Followers(master *Broker) []*Broker {
	return slices.DeleteFunc(slices.Clone(g.Members), func(member *Broker) bool { return member == master })
}

// HandOver asks once for another master, and does not wait for the outcome.
func (g *Group) HandOver(ctx context.Context, master, next *Broker) error {
	return g.election.handOver(ctx, master, next)
}

// Elect makes a member the master, as an operator would, and returns when it says that it is.
func (g *Group) Elect(ctx context.Context, next *Broker) error {
	return awaitEvery(ctx, masterPollInterval, func() error {
		master, err := g.askForMaster(ctx)
		if err != nil || master == next {
			return err
		}
		if err := g.election.handOver(ctx, master, next); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, repeatAfter)
		defer cancel()
		return awaitEvery(ctx, masterPollInterval, func() error {
			master, err := g.askForMaster(ctx)
			if err == nil && master != next {
				return fmt.Errorf("the master is %s, not %s", master.name, next.name)
			}
			return err
		})
	})
}

// AwaitHealthy waits until every member follows one master, and every NameServer lists it as the master.
//
// It restarts a member that stays behind in controller mode. If a member asks a NameServer before the new master
// has registered, it gets the old master's address, and copies from there for as long as the old master runs.
func (g *Group) AwaitHealthy(ctx context.Context) error {
	var since time.Time
	return awaitEvery(ctx, masterPollInterval, func() error {
		master, err := g.listedMaster(ctx)
		if err != nil {
			since = time.Time{}
			return err
		}
		behind, err := g.election.behind(ctx, master)
		if err != nil || len(behind) == 0 {
			return err
		}
		if since.IsZero() {
			since = time.Now()
		}
		if member := behind[0]; g.Controller != nil && member.running() && time.Since(since) > catchUpTime {
			since, err = time.Time{}, member.Restart(ctx)
		}
		return errors.Join(fmt.Errorf("%s does not follow %s", behind[0].name, master.name), err)
	})
}

// listedMaster returns the master if every NameServer lists it as the master, or does so soon.
func (g *Group) listedMaster(ctx context.Context) (*Broker, error) {
	master, err := g.askForMaster(ctx)
	if err != nil {
		return nil, err
	}
	return master, master.awaitListedOnce(ctx, func(id int) bool { return id == 0 })
}

// command sends a request to every member. The master is first, because the others copy its topics now and then.
func (g *Group) command(ctx context.Context, code int, fields map[string]string) error {
	master, err := g.Master(ctx)
	if err != nil {
		return err
	}
	for _, member := range append([]*Broker{master}, g.Followers(master)...) {
		err = errors.Join(err, member.cluster.command(ctx, member.Address(), code, fields))
	}
	return err
}

// awaitReadable keeps the Java client from reading a former master, which may lack the latest messages.
func (c *Cluster) awaitReadable(ctx context.Context) error {
	if c.Group == nil {
		return nil
	}
	return awaitEvery(ctx, masterPollInterval, func() error {
		_, err := c.Group.listedMaster(ctx)
		return err
	})
}
