package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/redisconn"
	"mqgateway/internal/text"
)

// doctorTimeout bounds all the checks together.
const doctorTimeout = 30 * time.Second

// A Setup is what Doctor checks.
type Setup struct {
	// Doctor closes the Client.
	Client backend.Client
	// Warnings are about the settings.
	Warnings []string
	// Topic may be empty. KeyProperty and AutoCreate are the gateway's settings for it.
	Topic, KeyProperty string
	AutoCreate         bool
	// Redis is not checked if it has no Target.
	Redis redisconn.Config
	// SpoolDir is not checked if it is empty.
	SpoolDir, Namespace string
}

// Doctor prints a line for each check, and returns an error if any failed. Each line of an error
// from open counts as a failed check of the settings.
func Doctor(ctx context.Context, open func() (Setup, error), output io.Writer) error {
	r := &report{output: output}
	setup, err := open()
	if err != nil {
		for problem := range strings.SplitSeq(err.Error(), "\n") {
			r.add(backend.Failed.For("settings", "%s", problem))
		}
		return r.result()
	}
	defer setup.Client.Close()
	r.add(backend.Passed.For("settings", "valid"))
	for _, warning := range setup.Warnings {
		r.add(backend.Warning.For("settings", "%s", warning))
	}
	if setup.SpoolDir != "" {
		r.add(checkSpool(setup))
	}

	ctx, cancel := context.WithTimeoutCause(ctx, doctorTimeout, fmt.Errorf("the checks ran out of time after %v", doctorTimeout))
	defer cancel()
	// Some requests take no context, and end only when the client closes.
	defer context.AfterFunc(ctx, setup.Client.Close)()

	var background sync.WaitGroup
	var redis []backend.Finding
	if setup.Redis.Target != nil {
		background.Go(func() { redis = append(redis, checkRedis(ctx, setup.Redis)) })
	}
	setup.Client.Diagnose(ctx, backend.Topic{Name: setup.Topic, KeyProperty: setup.KeyProperty, AutoCreate: setup.AutoCreate}, r.add)
	background.Wait()
	r.add(redis...)
	return r.result()
}

type report struct {
	output   io.Writer
	failures int
	err      error
}

func (r *report) add(findings ...backend.Finding) {
	const maxLineBytes = 2000
	for _, f := range findings {
		if f.Result == backend.Failed {
			r.failures++
		}
		if r.err == nil {
			_, r.err = fmt.Fprintf(r.output, "%-4s  %s\n", f.Result, text.Preview([]byte(f.Subject+": "+f.Text), maxLineBytes))
		}
	}
}

func (r *report) result() error {
	switch r.failures {
	case 0:
		return r.err
	case 1:
		return errors.Join(errors.New("1 check failed"), r.err)
	default:
		return errors.Join(fmt.Errorf("%d checks failed", r.failures), r.err)
	}
}
