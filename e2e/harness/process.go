package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// A Process is a child that dies with its lab, or with this process if that is killed.
// Its methods may be called concurrently, but only one caller may restart it at a time.
type Process struct {
	lab     *Lab
	name    string
	dir     string
	current atomic.Pointer[execution]
}

// An execution is one run of a Process.
type execution struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs a program in a directory of its own, with a bare environment, and waits until ready returns nil.
func (l *Lab) Start(ctx context.Context, name string, ready func() error, program string, args ...string) (*Process, error) {
	p, err := l.newProcess(name)
	if err != nil {
		return nil, err
	}
	return p, p.launch(ctx, p.command(program, args...), ready)
}

func (l *Lab) newProcess(name string) (*Process, error) {
	dir, err := l.TempDir(name)
	if err != nil {
		return nil, err
	}
	return &Process{lab: l, name: name, dir: dir}, nil
}

// command leaves out the developer's environment, whose NAMESRV_ADDR, GATEWAY_* or
// OTEL_* variables could point a child at real servers.
func (p *Process) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "LANG=C.UTF-8"}
	return cmd
}

// launch replaces the running child, if any, with cmd.
func (p *Process) launch(ctx context.Context, cmd *exec.Cmd, ready func() error) error {
	p.Kill()
	log, err := os.CreateTemp(p.dir, "*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	child := &execution{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(child.exited)
		// Pdeathsig fires when the thread that forked ends, so that thread must outlive the child.
		runtime.LockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Wait reads the status from ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.current.Store(child)
	p.lab.onClose(child.kill)

	if err := p.await(ctx, ready); err != nil {
		p.Kill()
		return err
	}
	return nil
}

// await is Await, but gives up as soon as the child exits.
func (p *Process) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	child := p.current.Load()
	err := Await(ctx, func() error {
		select {
		case <-child.exited:
			cancel(errors.New(child.cmd.ProcessState.String()))
			return errors.New("it exited")
		default:
			return ready()
		}
	})
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", p.name, err, p.LogTail())
	}
	return nil
}

func (c *execution) kill() {
	_ = c.cmd.Process.Kill() // It fails only if the child is gone already.
	<-c.exited
}

// Dir is the working directory, which is kept across restarts.
func (p *Process) Dir() string { return p.dir }

// PID is the process id of the latest run.
func (p *Process) PID() int { return p.current.Load().cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) error { return p.current.Load().cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits for the exit. Killing a dead process does nothing.
func (p *Process) Kill() {
	if child := p.current.Load(); child != nil {
		child.kill()
	}
}

// Freeze stops the process and returns once all its threads have stopped. Its sockets go on accepting.
func (p *Process) Freeze() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return p.await(context.Background(), func() error {
		threads, err := filepath.Glob(p.proc("task/*/stat"))
		for _, thread := range threads {
			if fields, err := readStat(thread); err == nil && fields[0] != "T" {
				return fmt.Errorf("a thread is still in state %s", fields[0])
			}
		}
		return err
	})
}

// running is false for a process that is dead or frozen.
func (p *Process) running() bool {
	select {
	case <-p.current.Load().exited:
		return false
	default:
		fields, err := readStat(p.proc("stat"))
		return err == nil && fields[0] != "T"
	}
}

// Thaw undoes Freeze.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Wait waits for the exit and returns its status, which is -1 if a signal ended the process.
func (p *Process) Wait(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	child := p.current.Load()
	select {
	case <-child.exited:
		return child.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("%s has not exited: %w", p.name, ctx.Err())
	}
}

// Log is what the latest run has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.current.Load().log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// AllLogs is what all runs have printed, in no order.
func (p *Process) AllLogs() (string, error) {
	paths, err := filepath.Glob(filepath.Join(p.dir, "*.log"))
	var all []byte
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		all, err = append(all, text...), errors.Join(err, readErr)
	}
	return string(all), err
}

// LogTail is the end of Log, for error messages.
func (p *Process) LogTail() string {
	log := p.Log()
	return log[max(0, len(log)-4096):]
}

// AwaitLog waits until the latest run has printed text.
func (p *Process) AwaitLog(ctx context.Context, text string) error {
	return p.await(ctx, p.printed(text))
}

func (p *Process) printed(text string) func() error {
	return func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("it has not printed %q", text)
		}
		return nil
	}
}

// Usage is what a running process has consumed.
type Usage struct {
	// RSS and PeakRSS are the resident set in bytes, now and at its largest.
	RSS, PeakRSS int64
	// CPU is user and system time, in steps of 10 ms.
	CPU time.Duration
}

// Usage measures the process, which must be running.
func (p *Process) Usage() (Usage, error) {
	const userTime, systemTime, tick = 11, 12, 10 * time.Millisecond
	stat, err := readStat(p.proc("stat"))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(p.proc("status"))
	if err != nil {
		return Usage{}, err
	}
	kilobytes := func(name string) (n int64, err error) {
		_, rest, _ := strings.Cut(string(status), name)
		_, err = fmt.Sscan(rest, &n)
		return n, err
	}
	user, userErr := strconv.Atoi(stat[userTime])
	system, systemErr := strconv.Atoi(stat[systemTime])
	rss, rssErr := kilobytes("VmRSS:")
	peak, peakErr := kilobytes("VmHWM:")
	if err := errors.Join(userErr, systemErr, rssErr, peakErr); err != nil {
		return Usage{}, fmt.Errorf("measure %s: %w", p.name, err)
	}
	return Usage{RSS: rss << 10, PeakRSS: peak << 10, CPU: time.Duration(user+system) * tick}, nil
}

func (p *Process) proc(file string) string { return fmt.Sprintf("/proc/%d/%s", p.PID(), file) }

// readStat returns the fields of a stat file that follow the command's name, beginning with the state.
func readStat(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text := string(data)
	return strings.Fields(text[strings.LastIndexByte(text, ')')+1:]), nil
}
