package faultydisk

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"syscall"
)

// tearBytes is the size of the pieces that a torn write loses. It is below a sector, so that small records tear too.
const tearBytes = 64

type inode struct {
	// cached is what a read sees, and durable is what a power cut surely leaves.
	cached, durable []byte
	unsynced        []change
}

type change struct {
	offset int64
	data   []byte
	// truncate cuts the file off at the offset.
	truncate bool
}

func (c change) applyTo(content []byte) []byte {
	end := int(c.offset) + len(c.data)
	if content = append(content, make([]byte, max(0, end-len(content)))...); c.truncate {
		return content[:end]
	}
	copy(content[c.offset:], c.data)
	return content
}

func (n *inode) apply(c change) { n.cached, n.unsynced = c.applyTo(n.cached), append(n.unsynced, c) }

// keepSome makes each unsynced change last whole, in pieces, or not at all. No later sync brings back the rest.
func (n *inode) keepSome(random *rand.Rand) {
	for _, c := range n.unsynced {
		switch fate := random.IntN(3); {
		case fate == 0:
			n.durable = c.applyTo(n.durable)
		case fate == 1 && !c.truncate:
			for at := 0; at < len(c.data); at += tearBytes {
				if random.IntN(4) > 0 {
					n.durable = change{offset: c.offset + int64(at), data: c.data[at:min(at+tearBytes, len(c.data))]}.applyTo(n.durable)
				}
			}
		}
	}
	n.unsynced = nil
}

type file struct {
	disk *Disk
	name string
	*inode
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	err := f.disk.take(Step{Op: "read", Name: f.name, From: offset, To: offset + int64(len(p))})
	defer f.disk.mu.Unlock()
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(f.cached).ReadAt(p, offset)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	d := f.disk
	err := d.step("write", f.name)
	defer d.mu.Unlock()
	n := len(p)
	if err != nil {
		n = d.random.IntN(len(p) + 1)
	}
	if room := max(0, d.capacity-d.used()) + int64(len(f.cached)) - offset; d.capacity > 0 && int64(n) > room {
		n, err = int(max(0, room)), &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	if n > 0 {
		f.apply(change{offset: offset, data: bytes.Clone(p[:n])})
	}
	return n, err
}

func (f *file) Truncate(size int64) error {
	err := f.disk.step("truncate", f.name)
	defer f.disk.mu.Unlock()
	if err == nil {
		f.apply(change{offset: size, truncate: true})
	}
	return err
}

func (f *file) Sync() error {
	err := f.disk.step("sync", f.name)
	defer f.disk.mu.Unlock()
	if err != nil {
		f.keepSome(f.disk.random)
		return err
	}
	for _, c := range f.unsynced {
		f.durable = c.applyTo(f.durable)
	}
	f.unsynced = nil
	return nil
}

func (f *file) Close() error { return nil }
