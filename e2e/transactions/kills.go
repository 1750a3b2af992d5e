package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"mqgateway/internal/wait"
)

// A step is a moment in a transaction. The request or reply of that moment is held while a server is killed.
type step string

const (
	beforePrepare step = "before the prepare"
	halfStored    step = "when the broker has the half message"
	afterPrepare  step = "before the database commits"
	beforeCommit  step = "after the database has committed"
	endSent       step = "before the broker gets the commit"
	endStored     step = "when the broker has stored the commit"
	afterCommit   step = "before the commit's reply"
	inRollback    step = "before the rollback's reply"
	beforeCheck   step = "before a check-back"
	afterCheck    step = "before a check-back's answer"
)

type victim string

const (
	application victim = "the application"
	sidecar     victim = "the sidecar"
	redisKept   victim = "Redis"
	redisWiped  victim = "Redis, with its data"
	broker      victim = "the broker"
)

// A place is the pod and the broker that a step involves.
type place struct{ pod, broker int }

type kill struct {
	step   step
	victim victim
	// done gets the place, once the victim is dead.
	done chan place
}

func plan(seed uint64) (kills []kill) {
	for _, s := range []step{beforePrepare, halfStored, afterPrepare, beforeCommit, endSent, endStored, afterCommit, inRollback, beforeCheck, afterCheck} {
		for _, v := range []victim{application, sidecar, redisKept, redisWiped, broker} {
			kills = append(kills, kill{s, v, make(chan place, 1)})
		}
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(kills), func(i, j int) { kills[i], kills[j] = kills[j], kills[i] })
	return kills
}

// reach kills the victim that waits for this step, if there is one, and reports which that was.
func (r *rig) reach(s step, at place) victim {
	k := r.armed.Load()
	if k == nil || k.step != s || !r.armed.CompareAndSwap(k, nil) {
		return ""
	}
	r.history.beginOutage(k.victim, r.cluster.Brokers[at.broker].Name)
	switch k.victim {
	case application:
		r.pods[at.pod].service.Kill()
	case sidecar:
		r.pods[at.pod].sidecar.Kill()
	case redisKept, redisWiped:
		r.redis.Kill()
	case broker:
		r.cluster.Brokers[at.broker].Kill()
	}
	k.done <- at
	return k.victim
}

func (r *rig) restart(ctx context.Context, v victim, at place) error {
	switch v {
	case application:
		return r.pods[at.pod].service.Restart(ctx)
	case sidecar:
		return r.pods[at.pod].sidecar.Restart(ctx)
	case broker:
		return r.cluster.Brokers[at.broker].Restart(ctx)
	case redisWiped:
		if err := os.RemoveAll(filepath.Join(r.redis.Dir(), "appendonlydir")); err != nil {
			return err
		}
	case redisKept:
	}
	return r.redis.Restart(ctx)
}

// loadAndKill places orders until every kill has been made, and that many transactions have been prepared.
func (r *rig) loadAndKill(ctx context.Context, count int64, seed uint64) error {
	const callersPerPod, downTime, upTime = 5, 500 * time.Millisecond, 2500 * time.Millisecond
	loading, stop := context.WithCancel(ctx)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for i := range callersPerPod * len(r.pods) {
		callers.Go(func() { r.order(ctx, loading, i%len(r.pods)) })
	}
	r.lossy.Store(true)
	defer r.lossy.Store(false)

	for _, k := range plan(seed) {
		r.armed.Store(&k)
		var at place
		select {
		case at = <-k.done:
		case <-ctx.Done():
			return fmt.Errorf("no transaction came to the moment %s: %w", k.step, context.Cause(ctx))
		}
		fmt.Fprintf(os.Stderr, "killed %s %s, after %d transactions\n", k.victim, k.step, r.history.prepared.Load())
		_ = wait.For(ctx, downTime)
		if err := r.restart(ctx, k.victim, at); err != nil {
			return fmt.Errorf("restarting %s: %w", k.victim, err)
		}
		r.history.endOutage()
		_ = wait.For(ctx, upTime)
	}
	for r.history.prepared.Load() < count {
		if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// order makes one order in ten too large, so that the database refuses it.
func (r *rig) order(ctx, loading context.Context, pod int) {
	const pauseAfterFailure = 50 * time.Millisecond
	for loading.Err() == nil {
		reply, err := r.pods[pod].service.Order(ctx, 1+rand.IntN(111))
		if err != nil || reply.Status >= http.StatusInternalServerError {
			_ = wait.For(loading, pauseAfterFailure)
		}
	}
}
