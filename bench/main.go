// Bench runs the gateway, a plain handler over the official Go client and an
// empty handler in turn under wrk, against one real broker, and compares them.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

type options struct {
	pulsar       bool
	version      harness.Version
	workloads    []workload
	laps         int
	lap, warmUp  time.Duration
	maxStoreMiB  int64
	streamMemory bool
	idleTopics   int
	// baseline is a git revision to compare with, or "".
	baseline    string
	gatewayOnly bool
}

func main() {
	o, err := parseOptions(os.Args[1:])
	if err == nil {
		err = run(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	names := flags.String("workloads", workloadNames(false), "the workloads to run, split by commas; \"variants\" stands for "+workloadNames(true))
	flags.StringVar((*string)(&o.version), "version", "", "the broker's release (default 5.3.3, or 4.0.7 of Pulsar)")
	flags.BoolVar(&o.pulsar, "pulsar", false, "run on Pulsar, in place of RocketMQ")
	flags.IntVar(&o.laps, "laps", 3, "laps for each server and workload")
	flags.DurationVar(&o.lap, "lap", 3*time.Second, "the length of a lap")
	flags.DurationVar(&o.warmUp, "warm-up", 15*time.Second, "how long each server that stores messages warms up the broker")
	flags.Int64Var(&o.maxStoreMiB, "max-store-mib", 24<<10, "fail when the broker's store passes this size")
	flags.BoolVar(&o.streamMemory, "stream-memory", false, "instead, measure the gateway's memory under a 200 MB stream and a 2 GB one")
	flags.IntVar(&o.idleTopics, "idle-topics", 0, "afterwards, measure each gateway's CPU while this many topics are idle")
	flags.StringVar(&o.baseline, "baseline", "", "a git `revision` whose gateway runs in the same laps, to compare this one with")
	flags.BoolVar(&o.gatewayOnly, "gateway-only", false, "leave out the official client and the empty handler")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; choose workloads with -workloads", flags.Arg(0))
	case o.streamMemory && o.baseline != "":
		return o, errors.New("-stream-memory measures this gateway alone; leave out -baseline")
	case o.idleTopics < 0 || o.idleTopics > 10_000 || o.idleTopics > 0 && (o.pulsar || o.version == harness.RocketMQ4):
		return o, errors.New("-idle-topics takes up to 10000, and needs RocketMQ 5")
	case o.laps < 1:
		return o, errors.New("-laps must be at least 1")
	case o.lap < time.Second || o.lap%time.Second != 0:
		return o, errors.New("-lap must be whole seconds, at least 1s")
	case o.warmUp < 0 || o.warmUp%time.Second != 0:
		return o, errors.New("-warm-up must be whole seconds, or 0s for none")
	}
	if o.workloads, err = chooseWorkloads(*names); !o.pulsar {
		o.version = cmp.Or(o.version, harness.RocketMQ5)
		return o, err
	}
	o.version = cmp.Or(o.version, harness.Pulsar40)
	all := len(o.workloads)
	if o.workloads = slices.DeleteFunc(o.workloads, func(w workload) bool { return w.transactional }); len(o.workloads) < all && *names != workloadNames(false) {
		return o, errors.New("there are no transactions on Pulsar; leave that workload out")
	}
	return o, err
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	lab, err := harness.NewLab()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()

	product := map[bool]string{false: "RocketMQ", true: "Pulsar"}[o.pulsar]
	fmt.Printf("%s %s, one broker, %d partitions; %s; %d cores shared by wrk, the server and the broker\n",
		product, o.version, queues, runtime.Version(), runtime.NumCPU())
	r, err := newRig(ctx, lab, o)
	if err != nil {
		return err
	}
	defer r.close()

	group, ctx := errgroup.WithContext(ctx)
	ctx, finished := context.WithCancel(ctx)
	defer finished()
	group.Go(func() error { return r.watchStore(ctx, o.maxStoreMiB<<20) })
	group.Go(func() error {
		defer finished()
		if o.streamMemory {
			return r.streamMemory(ctx, 200, 2000)
		}
		if err := compare(ctx, r, o); err != nil || o.idleTopics == 0 {
			return err
		}
		return r.idleTopics(ctx, o.idleTopics)
	})
	return group.Wait()
}

func compare(ctx context.Context, r *rig, o options) error {
	if err := warmUp(ctx, r, o.warmUp); err != nil {
		return fmt.Errorf("warm-up: %w", err)
	}
	plain := workloads()[0]
	variants := []entry{{plain.name, r.gateway, plain}}
	for _, w := range o.workloads {
		if w.variant && !w.backlog && o.baseline == "" {
			variants = append(variants, entry{w.name, r.gateway, w})
			continue
		}
		var entries []entry
		for _, c := range r.contenders {
			if (c.isGateway || !w.variant) && (!w.transactional || c.stores && c.name != baselineName) {
				entries = append(entries, entry{c.name, c, w})
			}
		}
		if w.sampled > 0 {
			entries = append(entries, entry{"untraced", r.gateway, plain})
		}
		if w.backlog {
			entries = []entry{{w.name, r.gateway, w}, {"batch", r.gateway, workloads()[2]}}
		}
		switch {
		case w.blocksUnderWay == 1:
			entries = []entry{{w.name, r.gateway, w}, {"alone", r.gateway, workloads()[3]}}
		case w.blocksUnderWay > 1:
			entries = []entry{{w.name, r.gateway, w}}
			for _, c := range slices.Backward(r.contenders) {
				if c.stores {
					entries = append(entries, entry{c.name, c, plain})
				}
			}
		}
		if w.transactional { // The broker has other code for these.
			if _, err := race(ctx, r, options{laps: min(1, int(o.warmUp)), lap: o.warmUp}, entries); err != nil {
				return fmt.Errorf("warm-up: %w", err)
			}
		}
		results, err := race(ctx, r, o, entries)
		if err != nil {
			return err
		}
		if err := report(os.Stdout, w, results); err != nil {
			return err
		}
	}
	if len(variants) == 1 {
		return nil
	}
	results, err := race(ctx, r, o, variants)
	if err != nil {
		return err
	}
	return reportVariants(os.Stdout, results)
}

// warmUp lets the JVM compile both of the broker's code paths, for single sends and for batches.
func warmUp(ctx context.Context, r *rig, length time.Duration) error {
	if length == 0 {
		return nil
	}
	for _, c := range slices.Backward(r.contenders) {
		if !c.stores {
			continue
		}
		fmt.Fprintf(os.Stderr, "warming the broker through %s\n", c.name)
		if _, err := r.lap(ctx, c, workloads()[0], length); err != nil {
			return err
		}
		if _, err := r.lap(ctx, c, workloads()[2], time.Second); err != nil {
			return err
		}
	}
	return nil
}

// An entry is one row of a report.
type entry struct {
	name   string
	server contender
	work   workload
}

// race gives each entry its laps in turn, so that changes in the machine's speed affect all of them equally.
func race(ctx context.Context, r *rig, o options, entries []entry) ([]series, error) {
	results := make([]series, len(entries))
	for lap := range o.laps {
		for turn := range entries {
			i := (lap + turn) % len(entries) // A different entry goes first in each lap.
			e := entries[i]
			s, err := r.lap(ctx, e.server, e.work, o.lap)
			if err != nil {
				return nil, fmt.Errorf("%s, lap %d: %w", e.work.name, lap+1, err)
			}
			fmt.Fprintf(os.Stderr, "%s, lap %d, %s: %.0f messages/s\n", e.work.name, lap+1, e.server.name, s.rate)
			results[i] = series{e.name, append(results[i].laps, s)}
		}
	}
	return results, nil
}
