package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func withMemoryLimit(limit string) func(*exec.Cmd, *process) {
	return func(program *exec.Cmd, _ *process) { program.Env = append(program.Env, "GOMEMLIMIT="+limit) }
}

func TestTheMemoryLimitStaysAfterTheSignal(t *testing.T) {
	t.Parallel()
	gateway := startProgram(t, []string{"dev", "--shutdown-delay=1h"}, withMemoryLimit(""))
	const limit = "go_gc_gomemlimit_bytes 1.50994944e+08" // 144 MiB
	gateway.awaitMetric(limit)
	gateway.signal()
	gateway.stderr.await(t, "shutting down")
	for range 20 {
		expect(t, gateway.get(gateway.ops+"/metrics"), limit)
	}
}

func TestUnfinishedHeadersAreClosedOnlyWhenMemoryIsLow(t *testing.T) {
	t.Parallel()
	unfinished := strings.TrimSuffix(healthCheck, "\r\n") + "X-Large: " + strings.Repeat("x", 255<<10)
	finish := func(conn net.Conn) {
		_, err := io.WriteString(conn, "\r\n\r\n")
		must(t, err)
		expectStatusLine(t, conn, "200 OK")
	}

	plenty := startProgram(t, []string{"dev"}, withMemoryLimit("1GiB"))
	var conns []net.Conn
	for range 20 {
		conns = append(conns, dialAndSend(t, plenty.listen, nil, unfinished))
	}
	for _, conn := range conns {
		finish(conn)
	}

	low := startProgram(t, []string{"dev"}, withMemoryLimit("1MiB"))
	low.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: waitTimeout}
	upload := dialAndSend(t, low.listen, nil, uploadHeader)
	expectStatusLine(t, upload, "100 Continue")
	for _, address := range []string{low.listen, low.ops} {
		var closed atomic.Int32
		for range 20 {
			conn := dialAndSend(t, address, nil, "")
			must(t, conn.SetDeadline(time.Now().Add(8*time.Second))) // before the header's own time-out
			go func() {
				_, _ = io.WriteString(conn, unfinished) // It may be closed before all is written.
				if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
					closed.Add(1)
				}
			}()
		}
		// Three such headers fit. Each probe makes the gateway check its memory.
		await(t, "^(17|18|19|20) closed", func() string { return fmt.Sprint(closed.Load(), " closed; ", low.get(address+"/healthz")) })
	}
	_, err := io.WriteString(upload, "x")
	must(t, err)
	expectStatusLine(t, upload, "200 OK")
	finish(dialAndSend(t, low.listen, nil, unfinished))
}
