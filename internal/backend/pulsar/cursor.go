package pulsar

import (
	"context"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/routecache"
)

const (
	maxPageBytes = 1 << 20
	// maxCountedBytes bounds the search for the last messages, which has no offsets to go by.
	maxCountedBytes = 16 << 20
)

// A cursor keeps one subscription that only asks for the end, and makes another for each page.
type cursor struct {
	client  *Client
	config  backend.CursorConfig
	watcher *subscription // or nil
	placed  bool
	// next is the first entry that is left, or oldest. skip counts its messages that have been taken.
	next, end wire.Position
	skip      int
}

// NewCursor does no I/O.
func (c *Client) NewCursor(config backend.CursorConfig) backend.Cursor {
	return &cursor{client: c, config: config, next: oldest, end: oldest, placed: config.FromStart}
}

func (r *cursor) Extend(ctx context.Context, broker routecache.Broker) (err error) {
	// The first try finds out that the broker has closed an earlier subscription.
	for isNew := false; !isNew; r.watcher = nil {
		if isNew = r.watcher == nil; isNew {
			if r.watcher, err = r.client.subscribe(ctx, broker, newest); err != nil {
				r.watcher = nil
				return err
			}
		}
		var end wire.Position
		if _, end, err = r.watcher.bounds(ctx); err == nil {
			if r.end = end; !r.placed {
				err = r.place(ctx)
			}
			return err
		}
		r.watcher.close()
	}
	return err
}

// place moves to the last messages. If the newest ledger has too few entries, it counts from the oldest.
func (r *cursor) place(ctx context.Context) error {
	wanted := r.config.Last
	switch {
	case r.end.Entry < 0:
		r.placed = true
		return nil
	case !r.config.Since.IsZero():
		return r.placeAtTime(ctx)
	case wanted == 0:
		r.next, r.placed = wire.Position{Ledger: r.end.Ledger, Entry: r.end.Entry + 1}, true
		return nil
	}
	fallback := wire.Position{Ledger: r.end.Ledger, Entry: max(r.end.Entry-int64(wanted)+1, 0)}
	starts := []wire.Position{fallback}
	if r.end.Entry+1 < int64(wanted) {
		starts = []wire.Position{oldest, fallback}
	}
	for _, start := range starts {
		type counted struct {
			position wire.Position
			messages int
		}
		var recent []counted
		bytes, total := 0, 0
		err := r.read(ctx, start, min(wanted*100, searchAhead), func(e *readEntry) bool {
			recent, total, bytes = append(recent, counted{e.position, int(e.count())}), total+int(e.count()), bytes+e.bytes
			for len(recent) > 1 && total-recent[0].messages >= wanted {
				recent, total = recent[1:], total-recent[0].messages
			}
			return start != oldest || bytes < maxCountedBytes
		})
		if err != nil {
			return err
		}
		if len(recent) > 0 && (start != oldest || bytes < maxCountedBytes) {
			r.next, r.skip = recent[0].position, max(total-wanted, 0)
			break
		}
	}
	r.placed = true
	return nil
}

func (r *cursor) placeAtTime(ctx context.Context) error {
	s, err := r.client.subscribe(ctx, r.watcher.broker, oldest)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.seek(ctx, r.config.Since.Add(-seekSlack)); err != nil {
		return err
	}
	before, _, err := s.bounds(ctx)
	if err == nil {
		r.next, r.placed = wire.Position{Ledger: before.Ledger, Entry: before.Entry + 1}, true
	}
	return err
}

func (r *cursor) read(ctx context.Context, start wire.Position, ahead int, visit func(*readEntry) bool) error {
	s, err := r.client.subscribe(ctx, r.watcher.broker, start)
	if err != nil {
		return err
	}
	defer s.close()
	// The entries up to the end may have been trimmed since.
	if before, last, err := s.bounds(ctx); err != nil || last.Entry < 0 || before.Compare(r.end) >= 0 {
		return err
	}
	return s.read(ctx, r.end, int64(ahead), visit)
}

// Peek returns whole entries, and decompresses them at once, since only that tells their messages apart.
func (r *cursor) Peek(ctx context.Context, limit int) (page backend.Page, err error) {
	if r.watcher == nil || r.end.Entry < 0 || r.next.Compare(r.end) > 0 {
		return page, nil
	}
	err = r.read(ctx, r.next, limit, func(e *readEntry) bool {
		if e.position.Compare(r.next) < 0 {
			return true
		}
		messages, undecodable := e.unpack()
		page.Bytes += e.bytes
		for i, m := range messages {
			if page.Bytes += len(m.Body); e.position == r.next && i < r.skip && undecodable == nil {
				continue
			}
			page.Messages = append(page.Messages, backend.PackedMessage{StoredAt: e.publishedAt(), Take: func() backend.StoredMessage {
				if r.next, r.skip = e.position, i+1; r.skip == len(messages) {
					r.next.Entry, r.skip = r.next.Entry+1, 0
				}
				return e.decode(m, undecodable, r.config.Topic.KeyProperty)
			}})
		}
		return len(page.Messages) < limit && page.Bytes < maxPageBytes || len(page.Messages) == 0
	})
	return page, err
}
