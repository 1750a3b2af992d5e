package publish

import (
	"context"
	"fmt"
	"time"

	"mqgateway/api"
	"mqgateway/producerpool"
)

// streamMemory is what a stream holds for as long as it is open: its read window, its decoder, and
// the skipped lines for its reply. It counts for no topic, because it could fill a topic's share and
// no send would free it. All streams together get just under half of the budget.
type streamMemory struct {
	pipeline    *Pipeline
	reservation *producerpool.Reservation
	bytes       int64
}

func (m *streamMemory) reserve(ctx context.Context, bytes int64, deadline time.Time) error {
	err := m.count(bytes)
	if err == nil {
		m.reservation, err = m.pipeline.config.Pool.Reserve(ctx, "", bytes, deadline, true)
	}
	if err != nil {
		m.release()
	}
	return err
}

// Grow returns a *api.Problem if there is no room.
func (m *streamMemory) Grow(bytes int64) error {
	if err := m.count(bytes); err != nil {
		return err
	}
	if err := m.reservation.Grow(bytes); err != nil {
		return ProblemOf(err)
	}
	return nil
}

func (m *streamMemory) count(bytes int64) error {
	all, limit := &m.pipeline.streamBytes, m.pipeline.budget/2-m.pipeline.budget/64
	if m.bytes+bytes > limit {
		return api.NewProblem(api.CodeTooLarge, fmt.Sprintf("the stream's buffers need %d bytes, and streams may take %d in all; "+
			"compress with gzip or a smaller zstd window, or raise --max-pending-bytes", m.bytes+bytes, limit))
	}
	if all.Add(bytes) > limit {
		all.Add(-bytes)
		return api.NewProblem(api.CodeMemoryFull, fmt.Sprintf("the buffers of open streams may take %d bytes, and this one's %d do not fit; "+
			"retry once another has ended, compress with gzip rather than zstd, or raise --max-pending-bytes", limit, m.bytes+bytes))
	}
	m.bytes += bytes
	return nil
}

func (m *streamMemory) release() {
	m.reservation.Release()
	m.pipeline.streamBytes.Add(-m.bytes)
	m.bytes = 0
}
