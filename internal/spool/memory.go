package spool

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// maxShare is the most memory that a topic's round holds, unless one record is larger.
const maxShare = 4 << 20

// memory bounds what all rounds hold. Half is divided evenly, so that stuck topics cannot keep others
// from sending. The other half goes to whoever asks first, for long rounds and large records.
type memory struct {
	half        int64
	even, spare *semaphore.Weighted
}

func newMemory(bytes int64) memory {
	half := max(bytes/2, 2)
	return memory{half: half, even: semaphore.NewWeighted(half), spare: semaphore.NewWeighted(half)}
}

// A share is the memory of one round.
type share struct {
	from  *semaphore.Weighted
	bytes int64
}

// take returns a share for one of that many topics. It has the needed bytes, or else all of the spare half.
func (m memory) take(ctx context.Context, topics, needed int64) (share, error) {
	long := share{m.spare, min(maxShare, m.half/2)}
	if needed <= long.bytes && m.spare.TryAcquire(long.bytes) {
		return long, nil
	}
	s := share{m.even, min(maxShare, m.half/max(topics, 1))}
	if needed > s.bytes {
		s = share{m.spare, min(needed, m.half)}
	}
	return s, s.from.Acquire(ctx, s.bytes)
}

// shrink gives back all but that many bytes.
func (s *share) shrink(to int64) {
	if to < s.bytes {
		s.from.Release(s.bytes - to)
		s.bytes = to
	}
}
