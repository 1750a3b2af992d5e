package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

const gatewayPackage = "./cmd/gateway"

var buildTagsLine = regexp.MustCompile(`(?m)^BUILD_TAGS := (\S+)`)

// Build compiles a main package of the module in dir, as releases are compiled, and returns the binary's path.
func (l *Lab) Build(ctx context.Context, dir, pkg string) (string, error) {
	return l.build(ctx, l.root, dir, pkg)
}

// BuildRevision builds the gateway of a git revision, with that revision's build tags, and returns the binary's path.
func (l *Lab) BuildRevision(ctx context.Context, revision string) (string, error) {
	tree, err := l.TempDir("revision")
	if err != nil {
		return "", err
	}
	archive := filepath.Join(tree, "source.tar")
	if err := run(exec.CommandContext(ctx, "git", "-C", l.root, "archive", "--output", archive, "--end-of-options", revision)); err != nil {
		return "", err
	}
	if err := run(exec.CommandContext(ctx, "tar", "-C", tree, "-xf", archive)); err != nil {
		return "", err
	}
	return l.build(ctx, tree, tree, gatewayPackage)
}

// build takes the build tags from the Makefile in root. Release 0.1.0 has none.
func (l *Lab) build(ctx context.Context, root, dir, pkg string) (string, error) {
	makefile, err := os.ReadFile(filepath.Join(root, "Makefile"))
	if err != nil {
		return "", err
	}
	tags := ""
	if match := buildTagsLine.FindSubmatch(makefile); match != nil {
		tags = string(match[1])
	}
	out, err := l.TempDir("bin")
	if err != nil {
		return "", err
	}
	binary := filepath.Join(out, filepath.Base(pkg))
	cmd := exec.CommandContext(ctx, "go", "build", "-tags="+tags, "-ldflags=-s -w", "-o", binary, pkg)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	return binary, run(cmd)
}
