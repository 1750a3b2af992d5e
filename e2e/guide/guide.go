// Package guide runs the commands on a page of docs/guides, and compares what they print with what the page shows.
package guide

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mqgateway/e2e/harness"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// A fileBlock begins with a comment that names its file.
	fileBlock  = regexp.MustCompile("(?s)```yaml\n# ([\\w.]+)\n(.*?)```")
	nameServer = regexp.MustCompile(`NameServer (127\.0\.0\.1:\d+)\)`)
)

// A step is a command, and the output that the page shows for it. There, … stands for any text within a line.
type step struct{ command, shown string }

type reader struct {
	lab *harness.Lab
	// prelude sets up the shell, and ports are the servers' places by their ports on the page.
	prelude    string
	ports      map[string]*harness.Endpoint
	jobs       []*harness.Process
	nameServer string
}

// Follow runs the page in an empty directory that has only examples/. It replaces each old text on the page by the new one after it.
func Follow(ctx context.Context, lab *harness.Lab, page string, oldNew ...string) error {
	text, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "guides", page))
	if err != nil {
		return err
	}
	r := &reader{lab: lab, ports: map[string]*harness.Endpoint{}}
	defer r.close()
	for _, port := range []string{"7080", "7090", "8000"} {
		if r.ports[port], err = lab.NewEndpoint(); err != nil {
			return err
		}
		oldNew = append(oldNew, port, strings.TrimPrefix(r.ports[port].Address, "127.0.0.1:"))
	}
	local := strings.NewReplacer(oldNew...).Replace(string(text))
	if err := r.makeDirectory(local); err != nil {
		return err
	}
	steps := stepsOf(local)
	if len(steps) == 0 {
		return fmt.Errorf("%s has no commands", page)
	}
	for _, s := range steps {
		if err := r.take(ctx, s); err != nil {
			return fmt.Errorf("%s: $ %s\n%w", page, s.command, err)
		}
	}
	return nil
}

func stepsOf(page string) (steps []step) {
	for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			if command, prompted := strings.CutPrefix(line, "$ "); prompted {
				steps = append(steps, step{command: strings.TrimSpace(command)})
			} else {
				steps[len(steps)-1].shown += line
			}
		}
	}
	return steps
}

func (r *reader) makeDirectory(page string) error {
	binary, err := r.lab.GatewayBinary()
	if err != nil {
		return err
	}
	dir, err := r.lab.TempDir("guide")
	if err != nil {
		return err
	}
	r.prelude = fmt.Sprintf("cd %q; export PATH=%q:$PATH GATEWAY_LISTEN=%s GATEWAY_OPS_LISTEN=off MQGATEWAY_URL=http://%[3]s; ",
		dir, filepath.Dir(binary), r.ports["7080"].Address)
	for _, file := range fileBlock.FindAllStringSubmatch(page, -1) {
		if err := os.WriteFile(filepath.Join(dir, file[1]), []byte(file[2]), 0o600); err != nil {
			return err
		}
	}
	return os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(r.lab.Root(), "examples")))
}

func (r *reader) take(ctx context.Context, s step) error {
	s.command = strings.ReplaceAll(s.command, "NAMESERVER", r.nameServer)
	if server, ok := strings.CutSuffix(s.command, " &"); ok {
		return r.start(ctx, server)
	}
	if job, ok := strings.CutPrefix(s.command, "kill -9 %"); ok {
		number, err := strconv.Atoi(job)
		if err == nil {
			r.jobs[number-1].Kill()
		}
		return err
	}
	if strings.HasPrefix(s.command, "gateway ") { // It only reads, and a person would not have typed it so soon.
		return harness.Await(ctx, func() error { return r.run(ctx, s) })
	}
	return r.run(ctx, s)
}

func (r *reader) start(ctx context.Context, command string) error {
	listens := r.ports["7080"]
	if !strings.HasPrefix(command, "gateway ") {
		listens = r.ports["8000"]
	} else if strings.Contains(command, "--listen") {
		listens = r.ports["7090"]
	}
	job, err := r.lab.Start(ctx, "guide", listens.Listening, "bash", "-c", r.prelude+"exec "+command)
	if err != nil {
		return err
	}
	if r.jobs = append(r.jobs, job); !strings.HasPrefix(command, "gateway dev") {
		return nil
	}
	if err := job.AwaitLog(ctx, "curl "); err != nil {
		return err
	}
	r.nameServer = nameServer.FindStringSubmatch(job.Log())[1]
	return nil
}

func (r *reader) run(ctx context.Context, s step) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", r.prelude+s.command)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = []string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}, &complaints, time.Second
	printed, err := cmd.Output()
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(s.shown)), "…", ".*")
	if err != nil || !regexp.MustCompile(`^`+pattern+`\n?$`).Match(printed) {
		return fmt.Errorf("the page shows\n%sand it printed\n%s%s(%s)", s.shown, printed, &complaints, cmd.ProcessState)
	}
	return nil
}

func (r *reader) close() {
	for _, job := range r.jobs {
		job.Kill()
	}
}
