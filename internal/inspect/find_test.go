package inspect_test

import (
	"strings"
	"testing"

	"mqgateway/internal/backend"
	"mqgateway/internal/inspect"
	"mqgateway/internal/testkit/simtest"
	"mqgateway/internal/testkit/testcluster"
)

func TestTailWorksAndFindSaysWhyNotOnABrokerWithoutLookUps(t *testing.T) {
	simtest.Run(t, testcluster.Config{}, func(t *testing.T, w *simtest.World) {
		w.CreateTopic("orders", 1)
		s := w.Sidecar(simtest.Options{NoRedis: true})
		id := s.Store("orders", "").ID
		var output strings.Builder
		// The wrapper hides every optional ability.
		topic := inspect.Topic{Client: struct{ backend.Client }{s.Client}, Name: "orders", Output: &output, Notify: func(notice string) { t.Error(notice) }}
		if err := inspect.Find(t.Context(), topic, id, true); err == nil || !strings.Contains(err.Error(), "RocketMQ cannot look messages up") {
			t.Errorf("find gave %v", err)
		}
		if err := inspect.Tail(t.Context(), topic, inspect.Options{Last: 1}); err != nil || !strings.Contains(output.String(), id) {
			t.Errorf("tail gave %v, and printed %q", err, &output)
		}
	})
}
