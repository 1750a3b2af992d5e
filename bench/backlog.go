package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"mqgateway/e2e/harness"
)

// backlogMessages fill about 440 MB, which is within one topic's share of the default spool.
const backlogMessages = 400_000

func (r *rig) spoolDir() string { return filepath.Join(r.scratch, "spool") }

func (r *rig) fillSpool(ctx context.Context, w workload) error {
	config, err := r.lab.CutOff(r.spoolDir())
	if err != nil {
		return err
	}
	gateway, err := r.lab.StartGateway(ctx, config)
	if err != nil {
		return err
	}
	defer gateway.Kill()
	for range backlogMessages / w.messages {
		if reply, err := gateway.API.Do(ctx, http.MethodPost, w.path(), nil, w.body); err != nil || reply.Status != http.StatusAccepted {
			return errors.Join(fmt.Errorf("filling the spool: %v", reply), err)
		}
	}
	return nil
}

// measureBacklog times a gateway that has just started on a full spool, until that is empty.
func (r *rig) measureBacklog(ctx context.Context, server *harness.Process, _ *harness.Endpoint, _ workload, _ time.Duration) (s sample, acknowledged int64, err error) {
	start, startErr := server.Usage()
	began := time.Now()
	left, leftErr := r.ops.Spooled(ctx)
	err = r.ops.AwaitEmptySpool(ctx)
	took := time.Since(began)
	end, endErr := server.Usage()
	return sample{
		rate:    float64(left) / took.Seconds(),
		cpu:     float64((end.CPU - start.CPU).Microseconds()) / float64(left),
		idleRSS: float64(start.RSS) / 1e6,
		peakRSS: float64(end.PeakRSS) / 1e6,
	}, backlogMessages, errors.Join(startErr, leftErr, err, endErr)
}
