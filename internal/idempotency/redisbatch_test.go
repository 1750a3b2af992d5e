package idempotency

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRequestsShareRoundTripsAndWaitLittleForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 100 * time.Millisecond
		var mu sync.Mutex
		var sizes []int
		batcher := newRedisBatcher(func(commands []*command) {
			time.Sleep(roundTrip)
			for _, cmd := range commands {
				cmd.reply = []any{cmd.key}
			}
			mu.Lock()
			defer mu.Unlock()
			sizes = append(sizes, len(commands))
		})
		began := time.Now()
		var requests sync.WaitGroup
		for range usualBatches + maxBatchSize + 10 {
			requests.Go(func() {
				cmd := &command{deadline: began.Add(time.Second)}
				if batcher.runPart([]*command{cmd}); cmd.reply == nil {
					t.Error("a request went on before its command was answered")
				}
			})
			synctest.Wait()
		}
		requests.Wait()
		if slices.Sort(sizes); !slices.Equal(sizes, []int{1, 1, 10, maxBatchSize}) || time.Since(began) != roundTrip+collectWait {
			t.Errorf("round trips of %v commands took %v of fake time", sizes, time.Since(began))
		}
	})
}

func TestASlowRedisHoldsSmallRequestsForOneRoundTripBeyondTheirDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip, timeout = 2 * time.Second, 3 * time.Second
		batcher := newRedisBatcher(func([]*command) { time.Sleep(roundTrip) })
		began := time.Now()
		var requests sync.WaitGroup
		var unsent atomic.Int64
		for range 100 {
			commands := make([]*command, maxWhole)
			for i := range commands {
				commands[i] = &command{}
			}
			requests.Go(func() {
				batcher.run(commands, began.Add(timeout), nil)
				unsent.Add(int64(len(slices.DeleteFunc(commands, func(cmd *command) bool { return cmd.sent }))))
			})
			synctest.Wait()
		}
		requests.Wait()
		if took := time.Since(began); took > timeout+roundTrip || unsent.Load() < 100*maxWhole-2*maxBatches*maxBatchSize {
			t.Errorf("the requests took %v of fake time, and %d commands were not sent", took, unsent.Load())
		}
	})
}
