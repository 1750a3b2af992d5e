package transaction

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxConflicts is far more than a fleet causes, since each conflict is another sidecar's progress.
const maxConflicts = 100

var errConflicts = errors.New("other sidecars kept changing the transaction's record in Redis")

// A store keeps the records in memory and, if there is one, in Redis.
type store struct {
	table  table
	fleet  *fleet // nil without Redis
	window time.Duration
}

func newStore(config Config) *store {
	s := &store{table: table{limit: config.MaxRecords, entries: map[key]*entry{}}, window: config.Window}
	if config.Redis != nil {
		s.fleet = newFleet(config)
	}
	return s
}

// A view is a record after an update.
type view struct {
	record
	// alone is set if Redis has failed, so that other sidecars may know better.
	alone bool
}

// update changes a record atomically across the fleet. change reports whether it has changed anything.
// It is called again if Redis turns out to have another record, so only its last call counts.
// If Redis fails, the change is made in memory, and shared later.
func (s *store) update(k key, change func(*record) bool) (view, error) {
	e := s.table.acquire(k)
	defer s.table.release(e, s.fleet != nil)
	for range maxConflicts {
		next := e.record
		changed := change(&next)
		if changed {
			next.complete(&e.record, s.window)
		}
		if s.fleet == nil {
			e.record = next
			return view{record: next}, nil
		}
		var result swapResult
		if changed || e.unshared {
			result = s.fleet.swap(k, e.stamp, &next, e.unshared || next.Due != e.record.Due)
		} else {
			result = s.fleet.confirm(k, e.stamp)
		}
		switch {
		case result.failed:
			e.record, e.unshared = next, e.unshared || changed
			return view{next, true}, nil
		case result.conflict:
			s.adopt(e, result)
		default:
			e.record, e.unshared, e.stamp, e.confirmedAt = next, false, result.stamp, time.Now()
			return view{record: next}, nil
		}
	}
	return view{}, errConflicts
}

func (s *store) adopt(e *entry, found swapResult) {
	if !e.unshared && time.Since(e.confirmedAt) >= s.window { // It may have been finished and forgotten since.
		e.record = record{}
	}
	e.record, e.unshared = merge(e.record, found.record, e.unshared)
	e.stamp, e.confirmedAt = found.stamp, time.Now()
}

func (s *store) read(k key) (view, error) { return s.update(k, func(*record) bool { return false }) }

// shareChanges gives Redis what it has missed, until that fails.
func (s *store) shareChanges(ctx context.Context) {
	const atOnce = 64
	errAlone := errors.New("no Redis")
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(atOnce)
	for _, k := range s.table.collect(func(e *entry) bool { return e.unshared }) {
		if ctx.Err() != nil {
			break
		}
		writes.Go(func() error {
			if v, _ := s.read(k); v.alone { // After conflicts it is still unshared.
				return errAlone
			}
			return nil
		})
	}
	_ = writes.Wait() // The fleet has logged the cause, and the next call goes on.
}

// due returns transactions whose turn has come. Redis lists those of all sidecars of the group.
func (s *store) due(ctx context.Context, group string) []key {
	now := time.Now().UnixMilli()
	keys := s.table.collect(func(e *entry) bool { return e.record.Due != 0 && e.record.Due <= now && e.record.Group == group })
	if s.fleet != nil {
		keys = append(keys, s.fleet.due(ctx, now)...)
	}
	return keys
}

// reindex corrects the list of due transactions, after it has named one that is not due.
func (s *store) reindex(k key) {
	if s.fleet == nil {
		return
	}
	e := s.table.acquire(k)
	defer s.table.release(e, true)
	if !e.unshared {
		s.fleet.reindex(k, e.stamp, &e.record)
	}
}
