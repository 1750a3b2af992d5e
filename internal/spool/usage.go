package spool

import "sync/atomic"

// A usage counts the bytes of one topic's files, and those that are about to be written.
type usage struct {
	store *store
	bytes atomic.Int64
}

func (u *usage) add(bytes int64) {
	u.bytes.Add(bytes)
	u.store.used.Add(bytes)
}

// take adds bytes if the spool has room for them.
func (u *usage) take(bytes int64) bool {
	for {
		used := u.store.used.Load()
		if bytes > u.store.maxBytes-used {
			return false
		}
		if u.store.used.CompareAndSwap(used, used+bytes) {
			u.bytes.Add(bytes)
			return true
		}
	}
}

// takeShare is take, unless the topic holds more than is free. So one topic leaves about half to the others.
func (u *usage) takeShare(bytes int64) bool {
	free := u.store.maxBytes - u.store.used.Load()
	return u.bytes.Load() <= free && bytes+cursorBytes <= free && u.take(bytes)
}

// takeForDead lets a topic go a little past its share, so that a full one can still move dead letters.
func (u *usage) takeForDead(bytes int64) bool {
	free := u.store.maxBytes - u.store.used.Load() - bytes
	return u.bytes.Load()+bytes <= free+free/2 && u.take(bytes)
}
