package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// A Volume is a small file system in memory, which a test can fill. It lasts as long as its Process.
type Volume struct {
	*Process
	// Path is where other processes find it.
	Path string
}

// StartVolume mounts a tmpfs in a namespace of its own. That needs no root, and leaves no mount behind.
func (l *Lab) StartVolume(ctx context.Context, mebibytes int) (*Volume, error) {
	unshare, err := Require("unshare", "util-linux")
	if err != nil {
		return nil, err
	}
	point, err := l.TempDir("volume")
	if err != nil {
		return nil, err
	}
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0" && echo mounted && exec sleep infinity`, mebibytes)
	p, err := l.Start(ctx, "mount", func() error { return nil }, unshare, "--user", "--map-root-user", "--mount", "sh", "-c", script, point)
	if err == nil {
		err = p.AwaitLog(ctx, "mounted")
	}
	if err != nil {
		return nil, fmt.Errorf("mounting a volume, which needs user namespaces: %w", err)
	}
	return &Volume{p, fmt.Sprintf("/proc/%d/root%s", p.PID(), point)}, nil
}

func (v *Volume) ballast() string { return filepath.Join(v.Path, "ballast") }

// Fill takes all the space that is free now.
func (v *Volume) Fill() error {
	file, err := os.OpenFile(v.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

// Free undoes Fill.
func (v *Volume) Free() error { return os.Remove(v.ballast()) }
