// Overload offers a real gateway more than it or its broker can take, and checks that it refuses what it
// does not store and stays under 200 MB. With -soak it runs a long, light load instead, and checks that nothing leaks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"mqgateway/e2e/harness"
)

const (
	// maxLength and maxSoak bound, with the throttle's rate, what a run writes.
	maxLength = 15 * time.Second
	maxSoak   = time.Hour
	// slack bounds a run's starting, draining and counting.
	slack = 8 * time.Minute
)

type options struct {
	only         string
	length, soak time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.only, "only", "", "the scenarios to run, split by commas: "+scenarioNames())
	flag.DurationVar(&o.length, "length", 8*time.Second, "how long each scenario's callers send")
	flag.DurationVar(&o.soak, "soak", 0, "run the soak for this long, in place of the scenarios")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "overload:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	if flag.NArg() > 0 || o.length <= 0 || o.length > maxLength || o.soak < 0 || o.soak > maxSoak {
		return fmt.Errorf("it takes only flags, a -length of up to %v and a -soak of up to %v; see -h", maxLength, maxSoak)
	}
	chosen, err := chooseScenarios(o.only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, o.soak+slack)
	defer cancel()
	lab, err := harness.NewLab()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	r, err := startServers(ctx, lab)
	if err != nil {
		return err
	}
	if o.soak > 0 {
		return soak(ctx, r, o.soak)
	}
	for _, s := range chosen {
		if failure := s.run(ctx, r, o.length); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
		}
	}
	return err
}
