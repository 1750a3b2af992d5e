package app

import (
	"log/slog"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const mib = 1 << 20

// A machine is what a monitor with the default byte budget sees, and what it has done.
type machine struct {
	mu        sync.Mutex
	container uint64
	use       memoryUse
	// busy adds to use.allocated at each reading.
	busy     int64
	releases int
	log      strings.Builder
}

func startMonitor(t *testing.T) *machine {
	m := &machine{}
	monitor := newMemoryMonitor(64*mib, slog.New(slog.NewTextHandler(&m.log, nil)))
	monitor.containerLimit = func() (uint64, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.container == 0 {
			return 0, memlimit.ErrNoLimit
		}
		return m.container, nil
	}
	monitor.use = func() memoryUse {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.use.allocated += m.busy
		m.use.limit = debug.SetMemoryLimit(-1)
		return m.use
	}
	monitor.release = func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.releases++
		m.use.held = m.use.live
	}
	go monitor.run(t.Context())
	return m
}

func (m *machine) twoMinutesAfter(change func()) {
	m.mu.Lock()
	change()
	m.mu.Unlock()
	time.Sleep(2 * time.Minute)
	synctest.Wait()
}

func TestSoftMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	for _, variable := range []string{"", "1GiB"} {
		t.Setenv("GOMEMLIMIT", variable)
		debug.SetMemoryLimit(math.MaxInt64)
		synctest.Test(t, func(t *testing.T) {
			m := startMonitor(t)
			for _, step := range []struct {
				name       string
				container  uint64
				live, want int64
			}{
				{"no container", 0, 30 * mib, 144 * mib},
				{"a large container", 1000 * mib, 30 * mib, 144 * mib},
				{"much in use", 1000 * mib, 300 * mib, 386 * mib},
				{"more in use than fits", 1000 * mib, 870 * mib, 880 * mib},
				{"a small container", 100 * mib, 30 * mib, 70 * mib},
				{"the container's limit lifted", 0, 30 * mib, 144 * mib},
			} {
				m.twoMinutesAfter(func() { m.container, m.use.live, m.use.fixed = step.container, step.live, 10*mib })
				if variable != "" {
					step.want = math.MaxInt64
				}
				if got := debug.SetMemoryLimit(-1); got != step.want {
					t.Errorf("GOMEMLIMIT=%q and %s gave %d, want %d", variable, step.name, got, step.want)
				}
			}
			if warnings := strings.Count(m.log.String(), "lower --max-pending-bytes"); variable == "" && warnings != 1 {
				t.Errorf("the log is\n%s", &m.log)
			}
		})
	}
}

func TestAShortPeakHardlyRaisesTheLimit(t *testing.T) {
	monitor := newMemoryMonitor(64*mib, nil)
	if got := monitor.softLimit(memoryUse{limit: 144 * mib, live: 150 * mib}); got != 146*mib {
		t.Errorf("the limit goes from 144 to %d MiB", got/mib)
	}
}

func TestABusyProcessWithASmallHeapCollectsLessOften(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	for _, variable := range []string{"", "100"} {
		t.Setenv("GOGC", variable)
		synctest.Test(t, func(t *testing.T) {
			m := startMonitor(t)
			for _, step := range []struct {
				busy, live int64
				want       int
			}{{0, 2 * mib, 100}, {10 * mib, 2 * mib, 400}, {10 * mib, 50 * mib, 100}, {10 * mib, 7 * mib, 200}, {0, 2 * mib, 100}} {
				m.twoMinutesAfter(func() { m.busy, m.use.live = step.busy, step.live })
				if variable != "" {
					step.want = 100
				}
				if got := debug.SetGCPercent(step.want); got != step.want {
					t.Errorf("GOGC=%q and %+v gave %d", variable, step, got)
				}
			}
		})
	}
}

func TestMemoryGoesBackOnceABurstIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startMonitor(t)
		for _, step := range []struct {
			name       string
			held, busy int64
			releases   int
		}{{"idle and small", 10 * mib, 0, 0}, {"busy", 140 * mib, mib, 0}, {"quiet again", 140 * mib, 0, 1}} {
			m.twoMinutesAfter(func() { m.use.held, m.busy = step.held, step.busy })
			if m.releases != step.releases {
				t.Errorf("%s: %d releases, want %d", step.name, m.releases, step.releases)
			}
		}
	})
}

func TestMemoryUseSeesWhatIsLive(t *testing.T) {
	kept := make([]byte, 8*mib)
	runtime.GC()
	use := readMemoryUse()
	runtime.KeepAlive(kept)
	if use.live < 8*mib || use.allocated < use.live || use.fixed <= 0 || use.held < use.fixed+8*mib {
		t.Errorf("with 8 MiB kept, the runtime reports %+v", use)
	}
}
