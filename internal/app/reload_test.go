package app

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"mqgateway/internal/config"
)

func TestAChangeDuringTheStartIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	const base = "listen: 127.0.0.1:0\nops-listen: off\nnameserver: 127.0.0.1:1\n"
	load := func() (*config.Config, error) {
		return LoadSettings(config.Serve, map[string][]string{"config": {path}}, nil)
	}
	written := os.WriteFile(path, []byte(base), 0o600)
	settings, err := load()
	if err := errors.Join(written, err, os.WriteFile(path, []byte(base+"strict: true\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	err = Serve(ctx, Options{Settings: settings, Logger: NewLogger(settings, io.Discard), Reload: func() (*config.Config, error) {
		stop()
		return load()
	}})
	if err != nil || !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("the file was not read again (%v)", err)
	}
}
