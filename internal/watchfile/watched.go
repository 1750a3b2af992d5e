package watchfile

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const checkEvery = time.Second

// Watched is a value that is parsed from files, and parsed again when they change. If they become invalid,
// it keeps the last good value. It compares contents, so it notices when Kubernetes swaps a secret's symbolic link.
type Watched[T any] struct {
	setting string
	paths   []string
	parse   func() (T, error)
	logger  *slog.Logger

	value   atomic.Pointer[T]
	began   time.Time
	checkAt atomic.Int64 // nanoseconds since began

	checking sync.Mutex
	seen     string
}

// Watch calls parse now, and again whenever one of the files has changed. The errors of parse are
// logged under the setting's name, so they must not quote a secret.
func Watch[T any](setting string, logger *slog.Logger, parse func() (T, error), paths ...string) (*Watched[T], error) {
	w := &Watched[T]{setting: setting, paths: paths, parse: parse, logger: logger, began: time.Now()}
	w.seen = w.contents()
	value, err := parse()
	if err != nil {
		return nil, err
	}
	w.value.Store(&value)
	w.checkAt.Store(int64(checkEvery))
	return w, nil
}

// Get returns the last good value. Once a second, one caller first checks the files.
func (w *Watched[T]) Get() T {
	if int64(time.Since(w.began)) >= w.checkAt.Load() {
		w.check()
	}
	return *w.value.Load()
}

// check makes the other callers wait: after an idle hour, the old value may hold a secret that was revoked long ago.
func (w *Watched[T]) check() {
	w.checking.Lock()
	defer w.checking.Unlock()
	now := time.Since(w.began)
	if int64(now) < w.checkAt.Load() {
		return
	}
	defer w.checkAt.Store(int64(now + checkEvery))
	contents := w.contents()
	if contents == w.seen {
		return
	}
	w.seen = contents
	value, err := w.parse()
	if err != nil {
		w.logger.Warn("a changed file is unusable; keeping the last good one", "setting", w.setting, "error", err)
		return
	}
	w.value.Store(&value)
	w.logger.Info("a changed file was read again", "setting", w.setting)
}

func (w *Watched[T]) contents() (all string) {
	for _, path := range w.paths {
		text, err := Read(path)
		if err != nil {
			text = err.Error()
		}
		all += text + "\x00"
	}
	return all
}
