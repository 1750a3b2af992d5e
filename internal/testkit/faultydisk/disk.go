// Package faultydisk is a spool's directory in memory. It can fail or tear any write, run out of
// space, and lose any part of what was not synced, as a power cut does.
package faultydisk

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"

	"mqgateway/internal/spool"
)

// A Fault is what happens at one step.
type Fault int

// The faults.
const (
	None Fault = iota
	// Fail gives an I/O error. A write may have been made in part, and what a sync covered may be lost.
	Fail
	// PowerCut is Fail for this step and all later ones.
	PowerCut
)

// A Step is one call. Op is "create", "write", "truncate", "sync", "remove", "syncdir" or "read".
type Step struct {
	Number   int
	Op, Name string
	// From and To are the bytes that a read covers.
	From, To int64
}

// A Disk is a spool.Dir. It is safe for concurrent use.
type Disk struct {
	mu     sync.Mutex
	random *rand.Rand
	steps  int
	hook   func(Step) Fault
	off    bool
	// capacity is 0 for no limit.
	capacity int64

	files, durable map[string]*inode
	// unsynced are the creations and removals since the last Sync.
	unsynced []link
}

// A link with a nil inode is a removal.
type link struct {
	name string
	to   *inode
}

// New returns an empty disk whose faults follow from the seed.
func New(seed uint64) *Disk {
	return &Disk{random: rand.New(rand.NewPCG(seed, 0)), files: map[string]*inode{}, durable: map[string]*inode{}}
}

// Intercept lets hook decide about each step. It may block, which holds up only that call. A nil hook ends that.
func (d *Disk) Intercept(hook func(Step) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// SetCapacity makes files fail to grow beyond that many bytes in all.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Steps counts the calls so far.
func (d *Disk) Steps() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.steps
}

// Used is the size of all files.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() (bytes int64) {
	for _, file := range d.files {
		bytes += int64(len(file.cached))
	}
	return bytes
}

// CutPower fails all further calls, and returns the disk as the next boot finds it.
func (d *Disk) CutPower() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.off = true
	found := maps.Clone(d.durable)
	for _, change := range d.unsynced {
		if d.random.IntN(2) == 0 {
			found[change.name] = change.to
		}
	}
	next := New(d.random.Uint64())
	next.capacity = d.capacity
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if file := found[name]; file != nil {
			file.keepSome(d.random)
			next.files[name] = &inode{cached: slices.Clone(file.durable), durable: slices.Clone(file.durable)}
		}
	}
	next.durable = maps.Clone(next.files)
	return next
}

// step locks the disk, and returns the error of a call that must fail. The caller unlocks.
func (d *Disk) step(op, name string) error { return d.take(Step{Op: op, Name: name}) }

func (d *Disk) take(step Step) error {
	d.mu.Lock()
	d.steps++
	step.Number = d.steps
	fault, hook := None, d.hook
	if hook != nil && !d.off {
		d.mu.Unlock()
		fault = hook(step)
		d.mu.Lock()
	}
	if d.off = d.off || fault == PowerCut; d.off || fault == Fail {
		return &fs.PathError{Op: step.Op, Path: step.Name, Err: syscall.EIO}
	}
	return nil
}

// List never fails.
func (d *Disk) List() (map[string]int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	sizes := map[string]int64{}
	for name, file := range d.files {
		sizes[name] = int64(len(file.cached))
	}
	return sizes, nil
}

// Open is a step only with os.O_CREATE.
func (d *Disk) Open(name string, flag int) (spool.File, error) {
	var err error
	if flag&os.O_CREATE != 0 {
		err = d.step("create", name)
	} else {
		d.mu.Lock()
	}
	defer d.mu.Unlock()
	switch exists := d.files[name] != nil; {
	case err != nil:
		return nil, err
	case exists && flag&os.O_EXCL != 0:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrExist}
	case !exists && flag&os.O_CREATE == 0:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case !exists:
		d.files[name] = new(inode)
		d.unsynced = append(d.unsynced, link{name, d.files[name]})
	}
	if flag&os.O_TRUNC != 0 {
		d.files[name].apply(change{truncate: true})
	}
	return &file{d, name, d.files[name]}, nil
}

// Remove frees the file's space at once.
func (d *Disk) Remove(name string) error {
	err := d.step("remove", name)
	defer d.mu.Unlock()
	if err == nil && d.files[name] == nil {
		return &fs.PathError{Op: "remove", Path: name, Err: fs.ErrNotExist}
	} else if err == nil {
		delete(d.files, name)
		d.unsynced = append(d.unsynced, link{name: name})
	}
	return err
}

// Sync keeps which files exist, but not their content.
func (d *Disk) Sync() error {
	err := d.step("syncdir", "")
	defer d.mu.Unlock()
	if err == nil {
		d.durable, d.unsynced = maps.Clone(d.files), nil
	}
	return err
}

func (d *Disk) String() string { return "/faulty" }
