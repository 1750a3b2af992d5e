package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"mqgateway/e2e/harness"
)

// A load is what load.lua reports of one run of wrk. Times are in microseconds.
type load struct {
	Replies, Refused, Broken int64
	Micros, P50, P99         float64
}

// runWrk applies a workload to a server, and fails unless every request succeeded.
func (r *rig) runWrk(ctx context.Context, w workload, server *harness.Endpoint, length time.Duration) (load, error) {
	if w.blocksUnderWay > 0 {
		return runEach(ctx, w, server, length)
	}
	body := filepath.Join(r.scratch, "body")
	if err := os.WriteFile(body, w.body, 0o600); err != nil {
		return load{}, err
	}
	output, err := exec.CommandContext(ctx, r.wrk,
		"--threads", "1", "--connections", strconv.Itoa(w.connections), "--duration", strconv.Itoa(int(length.Seconds())), "--timeout", "10",
		"--script", filepath.Join(r.lab.Root(), "bench", "load.lua"), server.URL("/"),
		"--", body, w.path(), strconv.Itoa(w.topics), rand.Text(),
	).CombinedOutput()
	if err != nil {
		return load{}, fmt.Errorf("wrk: %w\n%s", err, output)
	}
	return parseLoad(output)
}

func parseLoad(output []byte) (l load, err error) {
	_, result, _ := bytes.Cut(output, []byte("RESULT "))
	switch err := json.Unmarshal(result, &l); {
	case err != nil:
		return l, fmt.Errorf("read wrk's result: %w\n%s", err, output)
	case l.Refused+l.Broken > 0:
		return l, fmt.Errorf("%d requests were refused, and %d broke or timed out", l.Refused, l.Broken)
	case l.Replies == 0:
		return l, errors.New("no request was answered")
	}
	return l, nil
}
