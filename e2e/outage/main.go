// Outage kills every broker of a real cluster. It checks that a PHP site stays fast meanwhile, that large
// backlogs need little memory and do not slow a restart, and that every message arrives afterwards.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

const (
	maxLength = 10 * time.Minute
	// slack bounds one release's starting, filling, draining and counting.
	slack  = 12 * time.Minute
	queues = 4
)

// A scenario has gateways of its own. All scenarios share one outage.
type scenario interface {
	// before runs while the brokers are up, during while they are dead, and after once they are back.
	before(context.Context) error
	during(context.Context) error
	after(context.Context) error
}

// servers are shared by all scenarios.
type servers struct {
	lab     *harness.Lab
	cluster *harness.Cluster
	redis   *harness.Redis
}

func main() {
	versions := flag.String("versions", "5.3.3,4.9.7", "the RocketMQ releases, split by commas")
	length := flag.Duration("length", 2*time.Minute, "how long the PHP site runs without brokers")
	flag.Parse()
	if err := run(*versions, *length); err != nil {
		fmt.Fprintln(os.Stderr, "outage:", err)
		os.Exit(1)
	}
}

func run(versions string, length time.Duration) (err error) {
	if flag.NArg() > 0 || length <= 0 || length > maxLength {
		return fmt.Errorf("it takes only flags, and a -length of up to %v; see -h", maxLength)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for version := range strings.SplitSeq(versions, ",") {
		fmt.Println("RocketMQ", version)
		err = errors.Join(err, runVersion(ctx, harness.Version(strings.TrimSpace(version)), length))
	}
	return err
}

func runVersion(ctx context.Context, version harness.Version, length time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, length+slack)
	defer cancel()
	s := new(servers)
	if s.lab, err = harness.NewLab(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.lab.Close()) }()
	if s.redis, err = s.lab.StartRedis(ctx); err != nil {
		return err
	}
	if s.cluster, err = s.lab.StartCluster(ctx, harness.ClusterConfig{Version: version}); err != nil {
		return err
	}

	scenarios := []scenario{&site{servers: s, length: length}, &backlog{servers: s, name: "deep", topics: 1}, &backlog{servers: s, name: "wide", topics: 1000}}
	each := func(step func(scenario, context.Context) error) (err error) {
		for _, one := range scenarios {
			err = errors.Join(err, step(one, ctx))
		}
		return err
	}
	if err := each(scenario.before); err != nil {
		return err
	}
	for _, broker := range s.cluster.Brokers {
		broker.Kill()
	}
	err = each(scenario.during)
	var restarts errgroup.Group
	for _, broker := range s.cluster.Brokers {
		restarts.Go(func() error { return broker.Restart(ctx) })
	}
	if restartErr := restarts.Wait(); restartErr != nil {
		return errors.Join(err, restartErr)
	}
	return errors.Join(err, each(scenario.after))
}

func (s *servers) startGateway(ctx context.Context, args ...string) (*harness.Gateway, error) {
	dir, err := s.lab.TempDir("spool")
	if err != nil {
		return nil, err
	}
	args = append(args, "--nameserver", s.cluster.NameServerList(), "--redis", s.redis.URL(), "--spool-dir", dir)
	return s.lab.StartGateway(ctx, harness.GatewayConfig{Args: args})
}
