package redisconn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestParseURL(t *testing.T) {
	for text, want := range map[string]Target{
		"redis://cache":                 {addresses: []string{"cache:6379"}},
		"REDISS://u:p%25/#@x@[::1]:1/2": {tls: true, addresses: []string{"[::1]:1"}, username: "u", password: "p%/#@x", database: 2},
		"redis+cluster://:p@a:7000,b/":  {topology: cluster, addresses: []string{"a:7000", "b:6379"}, password: "p"},
		"redis+sentinel://a,b:1/main/3?sentinel_password=s": {
			topology: sentinel, addresses: []string{"a:26379", "b:1"}, master: "main", database: 3, sentinelPassword: "s",
		},
	} {
		if got, err := ParseURL(text); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%s gives %#v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"hunter2", "redis://", "redis://:hunter2", "redis://u:hunter2/0", "redis://:hunter2%@a", "redis://a/hunter2",
		"redis://a?password=hunter2", "redis://a,b", "redis+cluster://a/1", "redis+sentinel://:hunter2@a",
		"redis+sentinel://a/m?sentinel_password=x@hunter2/m",
	} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v; want an error without the password", text, err)
		}
	}
}

// logLines hands each line of a log to the test.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func (l logLines) await(t *testing.T, want string) {
	t.Helper()
	for {
		select {
		case line := <-l:
			if strings.Contains(line, "hunter") {
				t.Errorf("a password is logged: %s", line)
			}
			if strings.Contains(line, want) {
				return
			}
		case <-time.After(10 * time.Second):
			t.Fatalf("%q was never logged", want)
		}
	}
}

func open(t *testing.T, url, passwordFile string) (*Conn, logLines) {
	t.Helper()
	target, err := ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	log := make(logLines, 100)
	conn, err := Open(Config{Target: target, PasswordFile: passwordFile, Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	})
	return conn, log
}

func TestRepliesAndCallersDeadlinesAreNoOutage(t *testing.T) {
	t.Parallel()
	conn, log := open(t, "redis://"+miniredis.RunT(t).Addr(), "")
	log.await(t, "Redis answers")
	client, ctx := conn.Client(), t.Context()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	expired, cancelExpired := context.WithTimeout(ctx, 0)
	defer cancelExpired()
	brief, cancelBrief := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancelBrief()
	read := func(ctx context.Context, block time.Duration) error {
		return client.XRead(ctx, &redis.XReadArgs{Streams: []string{"changes", "$"}, Block: block}).Err()
	}
	client.Set(ctx, "text", "x", 0)
	for name, err := range map[string]error{
		"WRONGTYPE":        client.HGet(ctx, "text", "f").Err(),
		"NOSCRIPT":         client.EvalSha(ctx, strings.Repeat("0", 40), nil).Err(),
		"cancelled":        client.Get(cancelled, "text").Err(),
		"expired":          client.Get(expired, "text").Err(),
		"read, given up":   read(brief, time.Second),
		"read, to its end": read(ctx, minSilence+100*time.Millisecond),
	} {
		if err == nil || errors.Is(err, ErrDown) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	if !conn.Up() || len(log) > 0 {
		t.Error("the breaker opened")
	}
}

func TestSilenceOpensTheBreakerUntilRedisAnswers(t *testing.T) {
	t.Parallel()
	store := miniredis.RunT(t)
	var silent atomic.Bool
	store.Server().SetPreHook(func(*server.Peer, string, ...string) bool { return silent.Load() })
	conn, log := open(t, "redis://"+store.Addr(), "")
	log.await(t, "Redis answers")
	client, ctx := conn.Client(), t.Context()

	silent.Store(true)
	if err := client.Get(ctx, "k").Err(); err == nil || conn.Up() {
		t.Fatalf("got %v, and up is %v", err, conn.Up())
	}
	pipeline := client.Pipeline()
	piped := pipeline.Get(ctx, "k")
	_, pipelineErr := pipeline.Exec(ctx)
	for _, err := range []error{client.Get(ctx, "k").Err(), pipelineErr, piped.Err()} {
		if !errors.Is(err, ErrDown) {
			t.Errorf("got %v while the breaker is open", err)
		}
	}

	silent.Store(false)
	log.await(t, "Redis answers")
	if err := client.Set(ctx, "k", "v", 0).Err(); err != nil || !conn.Up() {
		t.Errorf("got %v, and up is %v", err, conn.Up())
	}
}

func TestALostReplyIsNeverReplayed(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"redis", "redis+cluster"} {
		store := miniredis.RunT(t)
		var attempts atomic.Int32
		store.Server().SetPreHook(func(peer *server.Peer, command string, args ...string) bool {
			ours := command == "EVAL" && args[0] == "return 1"
			if ours {
				attempts.Add(1)
				peer.Close()
			}
			return ours
		})
		conn, log := open(t, fmt.Sprintf("%s://%s", scheme, store.Addr()), "")
		log.await(t, "Redis answers")
		if err := conn.Client().Eval(t.Context(), "return 1", []string{"k"}).Err(); err == nil || attempts.Load() != 1 {
			t.Errorf("%s: got %v after %d attempts", scheme, err, attempts.Load())
		}
	}
}

func TestFixingThePasswordFileNeedsNoRestart(t *testing.T) {
	t.Parallel()
	store := miniredis.RunT(t)
	store.RequireAuth("hunter2")
	path := filepath.Join(t.TempDir(), "password")
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("hunter1")
	_, log := open(t, "redis://"+store.Addr(), path)
	log.await(t, "WRONGPASS")
	write("")
	log.await(t, "keeping the last password")
	write("\ufeffhunter2\r\n")
	log.await(t, "Redis answers")
}
