package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"mqgateway/e2e/harness"
)

const (
	emptyName = "empty"
	topic     = "bench"
	queues    = 8

	baselineName = "baseline"
)

// A rig is one real broker and Redis, and the servers that take turns in front of them.
type rig struct {
	lab       *harness.Lab
	broker    *broker
	redis     *harness.Redis
	distance  *harness.Proxy
	collector *collector
	// application answers the checks of transactions that a lap has left open.
	application  *httptest.Server
	wrk, scratch string
	// made holds the topics that exist.
	made    map[string]bool
	gateway contender
	// ops belongs to the gateway that was started last.
	ops *harness.Endpoint
	// contenders starts with gateway.
	contenders []contender
}

// A contender is restarted for each lap, so that its peak memory is that lap's.
type contender struct {
	name   string
	stores bool
	// isGateway is set if it runs the variants too, and on SIGTERM stores what it has queued and exits 0.
	isGateway bool
	start     func(context.Context, workload) (*harness.Process, *harness.Endpoint, error)
}

func newRig(ctx context.Context, lab *harness.Lab, o options) (r *rig, err error) {
	r = &rig{lab: lab, made: map[string]bool{}}
	if r.wrk, err = harness.Require("wrk", "wrk"); err != nil {
		return nil, err
	}
	if r.scratch, err = lab.TempDir("wrk"); err != nil {
		return nil, err
	}
	if err := r.addGateways(ctx, o.baseline); err != nil {
		return nil, err
	}
	if r.redis, err = lab.StartRedis(ctx); err != nil {
		return nil, err
	}
	start := startRocketMQ
	if o.pulsar {
		start = startPulsar
	}
	if r.broker, err = start(ctx, lab, o.version); err != nil {
		return nil, err
	}
	if !o.gatewayOnly {
		for _, official := range r.broker.officials {
			err = errors.Join(err, r.addServer(ctx, official, true))
		}
		if err := errors.Join(err, r.addServer(ctx, program{name: emptyName, dir: "empty"}, false)); err != nil {
			return nil, err
		}
	}
	if err := r.makeTopics(ctx, []string{topic}); err != nil {
		return nil, err
	}
	if r.distance, err = harness.StartProxy(r.broker.address, harness.Forward, delayReplies); err != nil {
		return nil, err
	}
	r.collector = startCollector()
	r.application = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"decision":"rollback"}`) }))
	return r, nil
}

func (r *rig) close() {
	r.distance.Close()
	r.collector.Close()
	r.application.Close()
}

func (r *rig) makeTopics(ctx context.Context, names []string) error {
	for _, name := range names {
		if r.made[name] {
			continue
		}
		if err := r.broker.createTopic(ctx, name, queues); err != nil {
			return err
		}
		r.made[name] = true
	}
	return nil
}

// addGateways builds the working tree, and the baseline revision if there is one.
func (r *rig) addGateways(ctx context.Context, baseline string) error {
	add := func(name, binary string, buildErr error) error {
		start := func(ctx context.Context, w workload) (*harness.Process, *harness.Endpoint, error) {
			return r.startGateway(ctx, binary, w)
		}
		r.contenders = append(r.contenders, contender{name: name, stores: true, isGateway: true, start: start})
		return uncache(binary, buildErr)
	}
	binary, err := r.lab.GatewayBinary()
	if err := add("gateway", binary, err); err != nil {
		return err
	}
	r.gateway = r.contenders[0]
	if baseline == "" {
		return nil
	}
	binary, err = r.lab.BuildRevision(ctx, baseline)
	return add(baselineName, binary, err)
}

func (r *rig) startGateway(ctx context.Context, binary string, w workload) (*harness.Process, *harness.Endpoint, error) {
	config := harness.GatewayConfig{Binary: binary, Args: slices.Clone(r.broker.flags)}
	if !w.noRedis {
		config.Args = append(config.Args, "--redis", r.redis.URL())
	}
	if w.spooled {
		config.Args = append(config.Args, "--spool-dir", r.spoolDir())
	}
	if w.transactional {
		config.Args = append(config.Args, "--transaction-group", "bench-gateway", "--transaction-check-url", r.application.URL)
	}
	if w.distant {
		config.Args = append(config.Args, "--broker-address", r.distance.Mapping())
	}
	if w.sampled > 0 {
		config.Env = []string{
			"OTEL_EXPORTER_OTLP_ENDPOINT=" + r.collector.URL,
			"OTEL_TRACES_SAMPLER=parentbased_traceidratio", fmt.Sprint("OTEL_TRACES_SAMPLER_ARG=", w.sampled),
		}
	}
	gateway, err := r.lab.StartGateway(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	r.ops = gateway.Ops
	return gateway.Process, gateway.API, gateway.AwaitReady(ctx)
}

// addServer builds one of the programs in servers/.
func (r *rig) addServer(ctx context.Context, p program, stores bool) error {
	binary, err := r.lab.Build(ctx, filepath.Join(r.lab.Root(), "bench"), "./servers/"+p.dir)
	r.contenders = append(r.contenders, contender{name: p.name, stores: stores, start: func(ctx context.Context, w workload) (*harness.Process, *harness.Endpoint, error) {
		endpoint, err := r.lab.NewEndpoint()
		if err != nil {
			return nil, nil, err
		}
		all := append([]string{"-listen", endpoint.Address}, p.args...)
		if w.transactional {
			all = append(all, "-transactions")
		}
		process, err := r.lab.Start(ctx, p.name, endpoint.Listening, binary, all...)
		return process, endpoint, err
	}})
	return uncache(binary, err)
}

// uncache drops a program from the page cache, so that it is read from disk like an installed one.
// The linker leaves it cached in such large blocks that megabytes of unused code would count as resident.
func uncache(binary string, buildErr error) error {
	if buildErr != nil {
		return buildErr
	}
	f, err := os.Open(binary)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
}

// watchStore returns an error once the broker's store passes limit, or nil when ctx ends.
func (r *rig) watchStore(ctx context.Context, limit int64) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(250 * time.Millisecond):
		}
		var size int64
		_ = filepath.Walk(r.broker.store, func(_ string, info os.FileInfo, err error) error {
			if err == nil { // Files come and go.
				size += info.Size()
			}
			return nil
		})
		if size > limit {
			return fmt.Errorf("the broker's store passed %d MiB; run fewer or shorter laps, or raise -max-store-mib", limit>>20)
		}
	}
}
