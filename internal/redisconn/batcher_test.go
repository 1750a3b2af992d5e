package redisconn

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRequestsShareRoundTripsAndWaitLittleForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 100 * time.Millisecond
		var mu sync.Mutex
		var sizes []int
		batcher := NewBatcher(func(commands []*bool) {
			time.Sleep(roundTrip)
			for _, cmd := range commands {
				*cmd = true
			}
			mu.Lock()
			defer mu.Unlock()
			sizes = append(sizes, len(commands))
		})
		began := time.Now()
		var requests sync.WaitGroup
		for range usualBatches + MaxBatchSize + 10 {
			requests.Go(func() {
				answered := false
				if batcher.Do(&answered); !answered {
					t.Error("a request went on before its command was answered")
				}
			})
			synctest.Wait()
		}
		requests.Wait()
		if slices.Sort(sizes); !slices.Equal(sizes, []int{1, 1, 10, MaxBatchSize}) || time.Since(began) != roundTrip+collectWait {
			t.Errorf("round trips of %v commands took %v of fake time", sizes, time.Since(began))
		}
	})
}
