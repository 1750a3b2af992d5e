package telemetry

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"mqgateway/producerpool"
)

func stored(elapsed time.Duration) producerpool.Report {
	return producerpool.Report{Topic: "orders", Results: []producerpool.Result{{Outcome: producerpool.Stored}}, Elapsed: elapsed}
}

func TestHistoryMovesOnAndForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		counters := NewCounters(nil)
		go counters.KeepHistory(ctx)
		counters.Settled(stored(0))
		counters.Settled(stored(0))
		time.Sleep(HistoryStep + time.Second)
		counters.Problem("orders", "invalid_request", "x"+strings.Repeat("é", 10_000), 7)
		time.Sleep(HistoryStep)

		got := counters.Activities()[0]
		if got.StoredSteps != [HistorySteps]uint32{HistorySteps - 2: 2} || got.FailedSteps != [HistorySteps]uint32{HistorySteps - 1: 7} {
			t.Errorf("the history is %v", got)
		}
		if detail := got.LastError.Detail; len(detail) > maxErrorBytes+len("…") || !utf8.ValidString(detail) {
			t.Errorf("the error is kept as %q", detail)
		}
		time.Sleep(HistorySteps * HistoryStep)
		if got = counters.Activities()[0]; got.FailedSteps != [HistorySteps]uint32{} || got.Stored != 2 || got.Failed != 7 {
			t.Errorf("after the whole window the history is %v", got)
		}
	})
}

func TestDurationsFallInTheirBuckets(t *testing.T) {
	counters := NewCounters(nil)
	for _, elapsed := range []time.Duration{time.Millisecond, time.Millisecond + time.Microsecond, time.Minute} {
		counters.Settled(stored(elapsed))
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(newDurationCollector(counters, "rocketmq"))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := families[0].GetMetric()[0].GetHistogram()
	if got.GetSampleCount() != 3 || got.GetSampleSum() != 60.002001 {
		t.Errorf("the histogram is %v", got)
	}
	for i, bucket := range got.GetBucket() {
		if want := uint64(min(i, 2)); bucket.GetCumulativeCount() != want {
			t.Errorf("%v, want a count of %d", bucket, want)
		}
	}
}
