// would stop it. It stores nothing and creates no topic.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/config"
	"mqgateway/internal/text"
)

// patience bounds all the checks together.
const patience = 30 * time.Second

// Doctor prints a line for each check, and returns an error if any failed. The topic may be empty.
func Doctor(ctx context.Context, load func() (*config.Config, error), open func(*config.Config) (*rocketmq.Client, error), topic string, output io.Writer) error {
	r := &report{output: output}
	settings, err := load()
	var client *rocketmq.Client
	if err == nil {
		client, err = open(settings)
	}
	if err != nil {
		for problem := range strings.SplitSeq(err.Error(), "\n") {
			r.add(failed("settings", "%s", problem))
		}
		return r.conclude()
	}
	defer client.Close()
	r.add(passed("settings", "valid"))
	for _, warning := range settings.Warnings {
		r.add(warned("settings", "%s", warning))
	}

	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the checks ran out of time after %v", patience))
	defer cancel()
	// Requests to NameServers take no context, and end with the client.
	defer context.AfterFunc(ctx, client.Close)()

	var background sync.WaitGroup
	var redis finding
	if settings.Redis != nil {
		background.Go(func() { redis = checkRedis(ctx, settings) })
	}
	(&cluster{client: client, settings: settings, topic: topic}).check(ctx, r)
	background.Wait()
	if settings.Redis != nil {
		r.add(redis)
	}
	return r.conclude()
}

type status string

const (
	statusOK      status = "ok"
	statusWarning status = "warn"
	statusFailed  status = "FAIL"
	statusSkipped status = "skip"
)

// A finding is the result of one check.
type finding struct {
	status        status
	subject, text string
}

func passed(subject, format string, args ...any) finding {
	return finding{statusOK, subject, fmt.Sprintf(format, args...)}
}

func warned(subject, format string, args ...any) finding {
	return finding{statusWarning, subject, fmt.Sprintf(format, args...)}
}

func failed(subject, format string, args ...any) finding {
	return finding{statusFailed, subject, fmt.Sprintf(format, args...)}
}

func skipped(subject, why string) finding { return finding{statusSkipped, subject, why} }

type report struct {
	output   io.Writer
	failures int
	err      error
}

func (r *report) add(findings ...finding) {
	const maxLineBytes = 2000
	for _, f := range findings {
		if f.status == statusFailed {
			r.failures++
		}
		if r.err == nil {
			_, r.err = fmt.Fprintf(r.output, "%-4s  %s\n", f.status, text.Preview([]byte(f.subject+": "+f.text), maxLineBytes))
		}
	}
}

func (r *report) conclude() error {
	if r.failures == 0 {
		return r.err
	}
	return errors.Join(fmt.Errorf("%s failed", count(r.failures, "check")), r.err)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// each returns check's result for every item, in order, and runs a bounded number at once.
func each[Item, Result any](items []Item, check func(Item) Result) []Result {
	results, turns := make([]Result, len(items)), make(chan struct{}, 64)
	var running sync.WaitGroup
	for i, item := range items {
		turns <- struct{}{}
		running.Go(func() {
			results[i] = check(item)
			<-turns
		})
	}
	running.Wait()
	return results
}
