package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mqgateway/e2e/harness"
)

// runEach is runWrk for one stream with reply=each, which wrk cannot drive. Each write has the workload's
// body, and at most its blocksUnderWay are unanswered. A time is that until a block's last answer.
func runEach(ctx context.Context, w workload, server *harness.Endpoint, length time.Duration) (load, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", server.Address)
	if err != nil {
		return load{}, err
	}
	defer conn.Close()
	began := time.Now()
	_ = conn.SetDeadline(began.Add(length + 30*time.Second)) // It fails only on a closed connection.
	if _, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway\r\nTransfer-Encoding: chunked\r\n\r\n", w.path()); err != nil {
		return load{}, err
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 64<<10), nil)
	if err != nil {
		return load{}, err
	}
	defer func() {
		_ = conn.Close() // Or closing the body would wait for the stream's end.
		_ = response.Body.Close()
	}()

	block, answers := fmt.Appendf(nil, "%x\r\n%s\r\n", len(w.body), w.body), bufio.NewReaderSize(response.Body, 64<<10)
	var times []float64
	await := func(sentAt time.Time) error {
		for range w.messages {
			if line, err := answers.ReadSlice('\n'); err != nil || !bytes.Contains(line, []byte(`"state":"stored"`)) {
				return fmt.Errorf("a line was answered %d %q (%w)", response.StatusCode, line, err)
			}
		}
		times = append(times, float64(time.Since(sentAt).Microseconds()))
		return nil
	}
	sent := make(chan time.Time, max(w.blocksUnderWay-2, 0))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer close(sent)
		for now := time.Now(); err == nil && now.Sub(began) < length; now = time.Now() {
			if _, err = conn.Write(block); err == nil && w.blocksUnderWay == 1 {
				err = await(now) // On one goroutine, as wrk does it.
				continue
			}
			select {
			case sent <- now:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return err
	})
	group.Go(func() error {
		for sentAt := range sent {
			if err := await(sentAt); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return load{}, err
	}
	slices.Sort(times)
	return load{Replies: int64(len(times)), Micros: float64(time.Since(began).Microseconds()), P50: times[len(times)/2], P99: times[len(times)*99/100]}, nil
}
