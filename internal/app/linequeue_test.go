package app

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABlockedOutputKeepsTheFirstLinesAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lineBytes, kept = 1024, maxQueuedBytes / 1024
		reader, writer := io.Pipe()
		queue := &lineQueue{output: writer}
		var want strings.Builder
		for i := range kept + 50 {
			line := fmt.Sprintf("%*d\n", lineBytes-1, i)
			if fmt.Fprint(queue, line); i < kept {
				want.WriteString(line)
			}
		}
		began := time.Now()
		queue.flush()
		if took, dropped := time.Since(began), queue.dropped.Load(); took != lastLinesTimeout || dropped != 50 {
			t.Errorf("the flush took %v, and %d lines were dropped", took, dropped)
		}

		go func() {
			queue.flush()
			fmt.Fprint(queue, "last\n")
			queue.flush()
			writer.Close()
		}()
		if got, err := io.ReadAll(reader); err != nil || string(got) != want.String()+"last\n" {
			t.Errorf("got %d bytes, want %d: %v", len(got), want.Len()+len("last\n"), err)
		}
	})
}
