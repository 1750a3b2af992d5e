package redisconn_test

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

func TestAnIdleSidecarNoticesThatScriptsCannotWrite(t *testing.T) {
	const inRedis6 = "ERR Error running script (call to f_0): @user_script:4: @user_script: 4: "
	for reply, advice := range map[string]string{
		"OOM command not allowed when used memory > 'maxmemory'.":          "Raise its maxmemory",
		inRedis6 + "-READONLY You can't write against a read only replica": "read-only replica",
		inRedis6 + "The user executing the script can't run this command":  "Allow the user",
		"MOVED 4 127.0.0.1:7001":                         "redis+cluster://",
		"LOADING Redis is loading the dataset in memory": "loading its data",
		"ERR something new":                              "own log",
	} {
		simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
			s := w.Sidecar(simtest.Options{})
			w.Pass(time.Second)
			w.Redis.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
				refused := strings.HasPrefix(command, "EVAL")
				if refused {
					peer.WriteError(reply)
				}
				return refused
			})
			w.Pass(time.Minute)
			if n := strings.Count(s.Log(), advice); s.Redis.Up() || n != 1 {
				t.Errorf("after %q, up is %v and the advice was logged %d times", reply, s.Redis.Up(), n)
			}
			w.Redis.Server().SetPreHook(nil)
			if w.Pass(3 * time.Second); !s.Redis.Up() {
				t.Errorf("it stayed down after %q", reply)
			}
		})
	}
}
