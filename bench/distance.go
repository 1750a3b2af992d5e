package main

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

const (
	// roundTrip is the minimum delay that the distant workloads add to each request.
	roundTrip = 2 * time.Millisecond
	// maxDelayed bounds the replies that are waiting on one connection.
	maxDelayed = 4096
)

// delayReplies delays each of the broker's replies, without slowing those behind it.
func delayReplies(_ context.Context, to, from *net.TCPConn) {
	type chunk struct {
		bytes []byte
		due   time.Time
	}
	delayed := make(chan chunk, maxDelayed)
	var delivering sync.WaitGroup
	delivering.Go(func() {
		for p := range delayed {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.bytes) // The other direction notices a broken connection.
		}
	})
	defer delivering.Wait()
	defer close(delayed)
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		delayed <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(roundTrip)}
	}
}
