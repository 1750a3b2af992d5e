package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// streamMemory uploads one stream of each length through a fresh gateway, and prints its peak resident set.
func (r *rig) streamMemory(ctx context.Context, megabytes ...int64) error {
	fmt.Println("\none stream of 1,000-byte lines, through a fresh gateway")
	for _, size := range megabytes {
		if err := r.streamOnce(ctx, size); err != nil {
			return fmt.Errorf("a stream of %d MB: %w", size, err)
		}
	}
	return nil
}

func (r *rig) streamOnce(ctx context.Context, megabytes int64) error {
	before, err := r.broker.count(ctx, topic)
	if err != nil {
		return err
	}
	started := time.Now()
	process, endpoint, err := r.gateway.start(ctx, workload{})
	if err != nil {
		return err
	}
	defer process.Kill()
	readyAfter := time.Since(started)

	megabyte := bytes.Repeat(append(bytes.Repeat([]byte("x"), 999), '\n'), 1000)
	pieces := make([]io.Reader, megabytes)
	for i := range pieces {
		pieces[i] = bytes.NewReader(megabyte)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URL("/v1/topics/"+topic+"/stream?format=lines"), io.MultiReader(pieces...))
	if err != nil {
		return err
	}
	began := time.Now()
	response, err := (&http.Client{Timeout: 10 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct {
		Stored int64
		Detail string
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return err
	}
	took := time.Since(began)

	usage, err := process.Usage()
	if err != nil {
		return err
	}
	after, err := r.broker.count(ctx, topic)
	if err != nil {
		return err
	}
	if lines := megabytes * 1000; reply.Stored != lines || after-before != lines {
		return fmt.Errorf("of %d lines, %d were acknowledged and %d stored: %s", lines, reply.Stored, after-before, reply.Detail)
	}
	fmt.Printf("%6d MB: %4.0f MB/s, peak RSS %.1f MB; the gateway was ready %v after its start\n",
		megabytes, float64(megabytes)/took.Seconds(), float64(usage.PeakRSS)/1e6, readyAfter.Round(time.Millisecond))
	return nil
}
