// Faults runs callers against real gateways, brokers, NameServers and Redis, breaks and repairs those by a seeded
// schedule, reads every queue, and checks that every reply was true.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"mqgateway/e2e/harness"
)

const (
	defaultFaults = 4
	defaultLength = 15 * time.Second
	// runSlack bounds a schedule's recovery and reading, and faultSlack each fault's restarts.
	runSlack   = 6 * time.Minute
	faultSlack = 45 * time.Second
	maxShown   = 20

	onPulsar harness.Mode = "pulsar"
)

type options struct {
	versions string
	mode     harness.Mode
	settings map[string]string
	first    uint64
	seeds    uint64
	faults   int
	length   time.Duration
}

func main() {
	o := options{settings: map[string]string{}}
	flag.StringVar(&o.versions, "versions", "", "the releases, split by commas, such as 5.5.0 (default 5.3.3 and, except in controller mode, 4.9.7; or 4.0.7 of Pulsar)")
	flag.StringVar((*string)(&o.mode), "mode", "", "dledger or controller makes broker-a three members that elect their master, and pulsar runs two brokers of Pulsar (default a fixed master and a slave)")
	flag.Func("set", "a `key=value` for broker-a's configuration; may be repeated", func(setting string) error {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			return errors.New("want key=value")
		}
		o.settings[key] = value
		return nil
	})
	flag.Uint64Var(&o.first, "seed", 1, "the first seed")
	flag.Uint64Var(&o.seeds, "seeds", 20, "how many seeds to run on each release")
	flag.IntVar(&o.faults, "faults", defaultFaults, fmt.Sprintf("faults in each schedule; there are %d kinds, %d for a group, and %d on Pulsar",
		len(faults()), len(groupFaults()), len(pulsarFaults())))
	flag.DurationVar(&o.length, "length", defaultLength, "the time over which a schedule's faults begin")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	if flag.NArg() > 0 || o.seeds == 0 || o.faults < 1 {
		return errors.New("it takes only flags, and at least one seed and one fault; see -h")
	}
	switch o.mode {
	case "", harness.DLedger:
		o.versions = cmp.Or(o.versions, "5.3.3,4.9.7")
	case harness.ControllerMode:
		o.versions = cmp.Or(o.versions, "5.3.3")
	case onPulsar:
		o.versions = cmp.Or(o.versions, string(harness.Pulsar40))
	default:
		return fmt.Errorf("-mode is %s, %s or %s, not %q", harness.DLedger, harness.ControllerMode, onPulsar, o.mode)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	lab, err := harness.NewLab()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	// A slow build must not use up the first seed's time.
	if _, err := lab.GatewayBinary(); err != nil {
		return err
	}
	for version := range strings.SplitSeq(o.versions, ",") {
		err = errors.Join(err, runVersion(ctx, lab, harness.Version(strings.TrimSpace(version)), o))
	}
	return err
}

func runVersion(ctx context.Context, lab *harness.Lab, version harness.Version, o options) (err error) {
	if o.mode == onPulsar {
		pulsar, err := lab.StartPulsar(ctx, harness.PulsarConfig{Version: version, Brokers: 2, Settings: o.settings})
		if err != nil {
			return err
		}
		defer pulsar.Close()
		return runSeeds(ctx, lab, o, func() *scheduleRun { return &scheduleRun{brokers: pulsarCluster{pulsar}, pulsar: pulsar} })
	}
	cluster, err := lab.StartCluster(ctx, harness.ClusterConfig{
		Version: version, Mode: o.mode, NameServers: 2, SettingsByBroker: map[string]map[string]string{"broker-a": o.settings},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	if cluster.Group == nil {
		if _, err := cluster.StartSlave(ctx, cluster.Brokers[0]); err != nil {
			return err
		}
	}
	return runSeeds(ctx, lab, o, func() *scheduleRun { return &scheduleRun{brokers: rocketMQCluster{cluster}, cluster: cluster} })
}

func runSeeds(ctx context.Context, lab *harness.Lab, o options, newRun func() *scheduleRun) error {
	var total figures
	var failed []uint64
	cluster := newRun().brokers
	for seed := o.first; seed < o.first+o.seeds; seed++ {
		t := newRun()
		t.seed = seed
		v, err := runSeed(ctx, lab, t, o)
		if err != nil {
			return fmt.Errorf("%v, seed %d could not be run: %w", cluster, seed, err)
		}
		if total.add(v.figures); len(v.violations) > 0 {
			failed = append(failed, seed)
		}
	}
	fmt.Printf("%v, %d seeds: %v\n", cluster, o.seeds, &total)
	if len(failed) > 0 {
		return fmt.Errorf("on %v, the seeds %v violated a guarantee", cluster, failed)
	}
	return nil
}

func runSeed(ctx context.Context, lab *harness.Lab, t *scheduleRun, o options) (verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, o.length+runSlack+time.Duration(o.faults)*faultSlack)
	defer cancel()
	defer t.close()
	if err := t.open(ctx, lab); err != nil {
		return verdict{}, err
	}
	steps, began := plan(o.mode, t.seed, o.faults, o.length), time.Now()
	if err := t.run(ctx, steps, o.length); err != nil {
		return verdict{}, fmt.Errorf("%w\nThe schedule: %q", err, steps)
	}
	v := check(&t.history)
	fmt.Printf("%v, seed %d, %v: %v\n", t.brokers, t.seed, time.Since(began).Round(time.Second), &v.figures)
	if len(v.violations) == 0 {
		return v, nil
	}

	fmt.Printf("FAILED with %d violations. To run it again: make faults FAULTFLAGS='%s -versions %s -seed %d -seeds 1'\n",
		len(v.violations), strings.Join(os.Args[1:], " "), strings.Fields(t.brokers.String())[1], t.seed)
	for _, s := range steps {
		fmt.Println("  planned", s)
	}
	for _, w := range t.history.windows {
		fmt.Printf("  from %s to %s: %s\n", clock(w.began), clock(w.ended), w.name)
	}
	for _, violation := range v.violations[:min(len(v.violations), maxShown)] {
		fmt.Println(" ", violation)
	}
	for i, gateway := range t.gateways {
		fmt.Printf("The log of gateway %d ends:\n%s\n", i, gateway.LogTail())
	}
	return v, nil
}
