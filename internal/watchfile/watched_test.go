package watchfile_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mqgateway/internal/watchfile"
)

func TestWatchedFollowsChangesAndKeepsTheLastGoodValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		path := filepath.Join(t.TempDir(), "secret")
		watch := func() (*watchfile.Watched[string], error) {
			return watchfile.Watch("secret-file", slog.New(slog.NewTextHandler(&log, nil)), func() (string, error) { return watchfile.ReadSecret(path) }, path)
		}
		write := func(text string) error { return os.WriteFile(path, []byte(text), 0o600) }
		if _, err := watch(); err == nil || write("one") != nil {
			t.Fatal("a missing file was accepted, or could not be made")
		}
		secret, err := watch()
		if err != nil {
			t.Fatal(err)
		}
		for i, step := range []struct {
			change   func() error
			want     string
			warnings int
		}{
			{func() error { return write("\uFEFFtwo\r\n") }, "two", 0},
			{func() error { return write("") }, "two", 1},
			{func() error { return nil }, "two", 1},
			{func() error { return os.Remove(path) }, "two", 2},
			{func() error { return write("three") }, "three", 2},
		} {
			if err := step.change(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
			if got := secret.Get(); got != step.want || strings.Count(log.String(), "keeping the last good one") != step.warnings {
				t.Fatalf("step %d gave %q, want %q; the log is\n%s", i, got, step.want, &log)
			}
		}
	})
}
