package idempotency

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/redisconn"
)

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
		const batchesAtOnce = 4
		if took := time.Since(began); took > timeout+roundTrip || unsent.Load() < 100*maxWhole-2*batchesAtOnce*redisconn.MaxBatchSize {
			t.Errorf("the requests took %v of fake time, and %d commands were not sent", took, unsent.Load())
		}
	})
}
