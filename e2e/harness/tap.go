package harness

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
)

// maxTapped bounds what a Tap remembers; a connection that would pass it is closed.
const maxTapped = 16 << 20

// A Tap runs in front of a server and remembers what clients send to it, so that a test can
// count requests without trusting the gateway's own figures.
type Tap struct {
	*Proxy

	mu      sync.Mutex
	streams []*bytes.Buffer
	size    int
}

// StartTap forwards to the target until the lab closes.
func (l *Lab) StartTap(target string) (tap *Tap, err error) {
	tap = new(Tap)
	if tap.Proxy, err = StartProxy(target, tap.record, Forward); err != nil {
		return nil, err
	}
	l.onClose(tap.Close)
	return tap, nil
}

// Count returns how often clients have sent the text.
func (t *Tap) Count(text string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := 0
	for _, stream := range t.streams {
		count += bytes.Count(stream.Bytes(), []byte(text))
	}
	return count
}

func (t *Tap) record(_ context.Context, server, client *net.TCPConn) {
	stream := new(bytes.Buffer)
	t.mu.Lock()
	t.streams = append(t.streams, stream)
	t.mu.Unlock()
	_, _ = io.Copy(io.MultiWriter(recorder{t, stream}, server), client)
}

type recorder struct {
	tap    *Tap
	stream *bytes.Buffer
}

func (r recorder) Write(p []byte) (int, error) {
	r.tap.mu.Lock()
	defer r.tap.mu.Unlock()
	if r.tap.size += len(p); r.tap.size > maxTapped {
		return 0, bytes.ErrTooLarge
	}
	return r.stream.Write(p)
}
