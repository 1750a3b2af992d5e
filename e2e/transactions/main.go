// Transactions drives examples/orders.py through three sidecars on real RocketMQ and Redis. It kills each kind of
// server at each step of a transaction, loses replies, and then compares the database with what a consumer gets.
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

	"mqgateway/e2e/harness"
)

// runTimeout bounds the run on one release.
const runTimeout = 25 * time.Minute

func main() {
	versions := flag.String("versions", "5.3.3,4.9.7", "the RocketMQ releases, split by commas")
	count := flag.Int64("transactions", 50_000, "the least number of transactions on each release")
	seed := flag.Uint64("seed", 1, "decides the order of the kills")
	flag.Parse()
	if err := run(strings.Split(*versions, ","), *count, *seed); err != nil {
		fmt.Fprintln(os.Stderr, "transactions:", err)
		os.Exit(1)
	}
}

func run(versions []string, count int64, seed uint64) (err error) {
	if flag.NArg() > 0 || count < 1 {
		return errors.New("it takes only flags, and at least one transaction; see -h")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, version := range versions {
		if failure := runVersion(ctx, harness.Version(strings.TrimSpace(version)), count, seed); failure != nil {
			err = errors.Join(err, fmt.Errorf("RocketMQ %s: %w", version, failure))
		}
	}
	return err
}

func runVersion(ctx context.Context, version harness.Version, count int64, seed uint64) (err error) {
	const maxShown = 20
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	lab, err := harness.NewLab()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	r := &rig{history: history{transactions: map[string]*transaction{}, commits: map[string][]*commit{}}}
	defer r.close()
	if err := r.open(ctx, lab, version); err != nil {
		return err
	}
	began := time.Now()
	if err := r.loadAndKill(ctx, count, seed); err != nil {
		return err
	}
	rows, messages, err := r.settle(ctx)
	if err != nil {
		return err
	}
	figures, violations := r.history.check(rows, messages)
	fmt.Printf("RocketMQ %s, %v: %s\n", version, time.Since(began).Round(time.Second), figures)
	for _, violation := range violations[:min(len(violations), maxShown)] {
		fmt.Println(" ", violation)
	}
	if len(violations) > 0 {
		return fmt.Errorf("%d promises were broken", len(violations))
	}
	return nil
}
