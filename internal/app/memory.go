package app

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"mqgateway/internal/wait"
)

const (
	// outsideGo is about what the program's own code takes, which Go's limit does not count.
	outsideGo = 20 << 20
	// besidePending is the room for all but messages: connections, topics and garbage.
	besidePending = 80 << 20
	// memoryCheck is how often the limit is adjusted.
	memoryCheck = 250 * time.Millisecond
	// resizeCheck is how soon a container that was resized in place is noticed.
	resizeCheck = 15 * time.Second

	// A process that allocates busyBytes between two checks collects only after about leastGarbage. Its heap
	// is so small that Go would otherwise collect dozens of times a second.
	busyBytes, leastGarbage = 2 << 20, 16 << 20

	// A process that holds more than smallProcess, and allocates less than quietBytes in quietTime,
	// returns its spare memory to the system. Go would otherwise keep it for minutes.
	smallProcess = 16 << 20
	quietBytes   = 4 << 20
	quietTime    = 10 * time.Second
)

// memoryUse is what the Go runtime reports, in bytes.
type memoryUse struct {
	// limit is the soft limit, and held is what counts against it.
	limit, held int64
	// live is the heap that the last collection kept; fixed is stacks and the runtime's records.
	live, fixed int64
	// allocated is the sum of all allocations so far.
	allocated int64
}

func readMemoryUse() memoryUse {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/gomemlimit:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	held := value(0) - value(1)
	return memoryUse{limit: value(7), held: held, fixed: held - value(2) - value(3) - value(4), live: value(5), allocated: value(6)}
}

// memoryIsLow reports whether three quarters of the soft limit are in use, not counting garbage.
// That is known only after a collection, so being well over the limit counts too.
func memoryIsLow() bool {
	use := readMemoryUse()
	return use.live+use.fixed > use.limit/4*3 || use.held-use.limit > use.limit/32
}

// A memoryMonitor sets Go's soft limit, so that garbage cannot double the process under load,
// and returns memory afterwards.
type memoryMonitor struct {
	maxPendingBytes int64
	logger          *slog.Logger
	containerLimit  memlimit.Provider
	use             func() memoryUse
	release         func()
}

func newMemoryMonitor(maxPendingBytes int64, logger *slog.Logger) *memoryMonitor {
	return &memoryMonitor{
		maxPendingBytes: maxPendingBytes, logger: logger,
		containerLimit: memlimit.FromCgroup, use: readMemoryUse, release: debug.FreeOSMemory,
	}
}

// run leaves the last limit in force when it returns. GOMEMLIMIT and GOGC override what it sets.
func (m *memoryMonitor) run(ctx context.Context) {
	limiting, ceiling := os.Getenv("GOMEMLIMIT") == "", int64(math.MaxInt64)
	pacing, percent, before := os.Getenv("GOGC") == "", 100, m.use()
	resizeAt, quietAt, allocated := time.Now(), time.Now().Add(quietTime), before.allocated
	for inContainer := limiting; ctx.Err() == nil; _ = wait.For(ctx, memoryCheck) {
		now, use := time.Now(), m.use()
		if inContainer && !now.Before(resizeAt) {
			ceiling, inContainer = m.readCeiling(ceiling)
			resizeAt = now.Add(resizeCheck)
		}
		// Each setting stops the world, so only a change is set.
		if wanted := gcPercent(use, before); pacing && wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		before = use
		if wanted := min(m.softLimit(use), ceiling); limiting && wanted != use.limit {
			debug.SetMemoryLimit(wanted)
		}
		if !now.Before(quietAt) {
			if use.held > smallProcess && use.allocated-allocated < quietBytes {
				m.release()
			}
			quietAt, allocated = now.Add(quietTime), use.allocated
		}
	}
}

func gcPercent(use, before memoryUse) int {
	if use.allocated-before.allocated < busyBytes {
		return 100
	}
	return 100 * int(max(1, leastGarbage/max(use.live, 4<<20))) // Go treats any heap as at least 4 MiB.
}

// softLimit stays above what is really in use, because the collector would otherwise run without pause.
// It rises one step at a time, so that a short peak leaves no room for garbage.
func (m *memoryMonitor) softLimit(use memoryUse) int64 {
	const step = 2 << 20
	needed := min((use.fixed+use.live+use.live/4)/step*step, use.limit) + step
	return max(min(m.maxPendingBytes, math.MaxInt64-besidePending)+besidePending, needed)
}

// readCeiling returns the highest soft limit that is safe in this container,
// and whether it is worth reading again.
func (m *memoryMonitor) readCeiling(known int64) (ceiling int64, again bool) {
	limit, err := m.containerLimit()
	switch {
	case errors.Is(err, memlimit.ErrNoCgroup), errors.Is(err, memlimit.ErrCgroupsNotSupported):
		return known, false
	case errors.Is(err, memlimit.ErrNoLimit):
		return math.MaxInt64, true
	case err != nil:
		m.logger.Warn("cannot read the container's memory limit; set GOMEMLIMIT instead", "error", err)
		return known, false
	}
	container := int64(min(limit, math.MaxInt64))
	ceiling = max(container/10*9-outsideGo, container/2)
	if ceiling != known {
		m.logger.Info("following the container's memory limit", "container_bytes", container, "go_bytes", ceiling)
		if m.maxPendingBytes > ceiling/2 {
			m.logger.Warn("full queues may not fit into the container; raise its limit, or lower --max-pending-bytes", "at_most", ceiling/2)
		}
	}
	return ceiling, true
}
