// Package harness runs real NameServers, brokers, Redis servers and gateways as
// child processes on loopback, for the end-to-end tests and the benchmark.
// It needs Linux: it reads /proc, and has the kernel end its children with it.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// waitTimeout bounds every wait for a server. It is generous because JVMs start slowly on a busy machine.
	waitTimeout  = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// A Lab owns processes, ports and a scratch directory. Close ends, frees and deletes them all.
type Lab struct {
	root, cache, dir string
	dirLock          *os.File
	gatewayBinary    func() (string, error)

	mu       sync.Mutex
	closed   bool
	cleanups []func()
}

// NewLab makes an empty lab. The working directory must be inside the repository.
func NewLab() (*Lab, error) {
	root, err := repositoryRoot()
	if err != nil {
		return nil, err
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	l := &Lab{root: root, cache: filepath.Join(userCache, "mqgateway")}

	// Brokers' stores belong on disk, and /tmp is often memory.
	runs := filepath.Join(l.cache, "runs")
	if err := os.MkdirAll(runs, 0o755); err != nil {
		return nil, err
	}
	removeAbandoned(runs)
	if l.dir, err = os.MkdirTemp(runs, ""); err != nil {
		return nil, err
	}
	if l.dirLock, err = tryLock(l.dir); err != nil {
		return nil, err
	}
	l.gatewayBinary = sync.OnceValues(func() (string, error) { return l.Build(context.Background(), root, gatewayPackage) })
	return l, nil
}

// Close kills whatever still runs and deletes the scratch directory.
func (l *Lab) Close() error {
	l.mu.Lock()
	cleanups := l.cleanups
	l.closed, l.cleanups = true, nil
	l.mu.Unlock()

	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	return errors.Join(os.RemoveAll(l.dir), l.dirLock.Close())
}

// Root is the repository's directory.
func (l *Lab) Root() string { return l.root }

// TempDir makes a directory that lasts until Close.
func (l *Lab) TempDir(name string) (string, error) { return os.MkdirTemp(l.dir, name+"-") }

// onClose registers a cleanup, or runs it at once if the lab is closed.
func (l *Lab) onClose(cleanup func()) {
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.cleanups = append(l.cleanups, cleanup)
	}
	l.mu.Unlock()
	if closed {
		cleanup()
	}
}

// Require returns a program's path, or an error with the command that installs it.
func Require(program, debianPackage string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%s is not on PATH; on Debian or Ubuntu, run: sudo apt-get install %s", program, debianPackage)
	}
	return path, nil
}

// Await calls check until it returns nil. When ctx ends or waitTimeout passes, it returns check's last error.
func Await(ctx context.Context, check func() error) error {
	return awaitEvery(ctx, pollInterval, check)
}

func awaitEvery(ctx context.Context, interval time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", context.Cause(ctx), err)
		case <-time.After(interval):
		}
	}
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func repositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		if words := bytes.Fields(goMod); err == nil && len(words) > 1 && string(words[1]) == "mqgateway" {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside the mqgateway repository")
}

// removeAbandoned deletes the directories of runs that were killed: a live lab holds a lock on its own.
func removeAbandoned(runs string) {
	entries, _ := os.ReadDir(runs) // What cannot be deleted now is left for the next run.
	for _, entry := range entries {
		// A directory made a moment ago may not be locked yet.
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		dir := filepath.Join(runs, entry.Name())
		if lock, err := tryLock(dir); err == nil {
			_ = os.RemoveAll(dir)
			lock.Close()
		}
	}
}

func tryLock(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return f, nil
}
