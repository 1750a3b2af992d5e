package spool

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// A cursor file has two slots, which are overwritten in turn. So a torn write leaves the one before,
// and saving needs no free space. A slot holds these little-endian numbers, and zeros to its end:
//
//	offset  bytes
//	0       4      CRC-32C of the rest of the slot
//	8       8      generation; the higher slot counts
//	16      8      next
//	24      8      end
//	32      8      markedUpTo
//	64      256    done, in words of 8 bytes
const (
	slotBytes   = 512
	cursorBytes = 2 * slotBytes
	doneOffset  = 64
)

// A checkpoint is what a cursor file holds.
type checkpoint struct {
	progress
	// end lets a later start count the records of a file that is missing.
	end uint64
	// markedUpTo is the serial of the last segment in which a dead letter was marked.
	markedUpTo uint64
}

func (c *checkpoint) encode(generation uint64) []byte {
	slot := make([]byte, slotBytes)
	for i, n := range [...]uint64{generation, c.next, c.end, c.markedUpTo} {
		little.PutUint64(slot[8+8*i:], n)
	}
	for i, word := range c.done {
		little.PutUint64(slot[doneOffset+8*i:], word)
	}
	little.PutUint32(slot, checksum(0, slot[4:]))
	return slot
}

func parseSlot(slot []byte) (c checkpoint, generation uint64, ok bool) {
	if len(slot) != slotBytes || little.Uint32(slot) != checksum(0, slot[4:]) {
		return c, 0, false
	}
	c.next, c.end, c.markedUpTo = little.Uint64(slot[16:]), little.Uint64(slot[24:]), little.Uint64(slot[32:])
	for i := range c.done {
		c.done[i] = little.Uint64(slot[doneOffset+8*i:])
	}
	return c, little.Uint64(slot[8:]), c.next <= c.end
}

// A cursor keeps a topic's progress on disk. Its loss only repeats deliveries.
type cursor struct {
	*store
	topic string
	usage *usage
	// exists lets an append go on without waiting for a save.
	exists atomic.Bool

	mu         sync.Mutex
	name       string
	generation uint64
	// latest is what save was last given, and saved is set if the file has it.
	latest checkpoint
	saved  bool
}

// load reads a file, and returns how many of its two slots are intact.
func (c *cursor) load(name string) (intact int, err error) {
	data, err := readStart(c.dir, name, cursorBytes)
	if err != nil && !isLost(err) {
		return 0, err
	}
	for slot := range slices.Chunk(data, slotBytes) {
		if found, generation, ok := parseSlot(slot); ok {
			if intact++; generation >= c.generation {
				c.latest, c.generation = found, generation
			}
		}
	}
	if intact > 0 && len(data) == cursorBytes {
		c.name, c.saved = name, intact == 2
		c.exists.Store(true)
		c.usage.add(cursorBytes)
	}
	return intact, nil
}

// ensure creates the file before a topic's first record, while there is still space for it.
func (c *cursor) ensure() error {
	if c.exists.Load() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.write()
}

func (c *cursor) save(latest checkpoint) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved, c.latest = c.saved && latest == c.latest, latest
	return c.write()
}

// rewrite writes even if nothing has changed, and so shows whether the disk works.
func (c *cursor) rewrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved = false
	return c.write()
}

func (c *cursor) write() error {
	if !c.exists.Load() {
		return c.create()
	}
	if c.saved {
		return nil
	}
	next := c.generation + 1
	err := overwrite(c.dir, c.name, 0, c.latest.encode(next), int64(next%2)*slotBytes)
	if err == nil {
		c.generation, c.saved = next, true
	} else if errors.Is(err, fs.ErrNotExist) {
		c.forget()
	}
	return err
}

// create uses one name until it succeeds, so that failures do not gather files.
func (c *cursor) create() error {
	if c.name == "" {
		c.name = fileName{topic: c.topic, kind: cursorKind, serial: c.serial.Add(1)}.String()
	}
	err := overwrite(c.dir, c.name, os.O_CREATE, append(c.latest.encode(0), c.latest.encode(1)...), 0)
	if err == nil {
		err = c.dir.Sync()
	}
	if err != nil {
		return err
	}
	c.generation, c.saved = 1, true
	c.exists.Store(true)
	c.usage.add(cursorBytes)
	return nil
}

// remove deletes the file. A later one starts from latest.
func (c *cursor) remove(latest checkpoint) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest, c.saved = latest, false; c.name == "" {
		return nil
	}
	if err := removeFile(c.dir, c.name); err != nil {
		return err
	}
	c.forget()
	return nil
}

func (c *cursor) forget() {
	if c.name = ""; c.exists.Swap(false) {
		c.usage.add(-cursorBytes)
	}
}
