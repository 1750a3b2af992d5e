package pulsar_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar/wire"
	"mqgateway/producerpool"
)

func TestAnAttemptIsAbsentOnlyIfItCannotHaveBeenTrimmed(t *testing.T) {
	for _, c := range []struct {
		// steps are what happens around the attempt, which is "kept" or "lost". The sidecar that asks made it, unless "other".
		steps, want string
	}{
		{"kept", "found"},
		{"kept unload", "found"},
		{"lost", "absent"},
		{"send lost unload", "absent"},
		{"send lost other", "absent"},
		{"lost other", "may have deleted"},
		{"kept unload trim", "may have deleted"},
		{"send kept unload trim send", "may have deleted"},
		{"send kept unload trim other", "may have deleted"},
		{"kept unload trim send ahead", "may have deleted"},
	} {
		t.Run(c.steps, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				q := backend.Query{Topic: backend.Topic{Name: topic}, ByID: true}
				for step := range strings.FieldsSeq(c.steps) {
					switch time.Sleep(time.Minute); step {
					case "send":
						r.send("x", "stored")
					case "unload":
						r.Unload(topic, nil)
					case "trim":
						r.Trim(topic)
					case "ahead": // The sender's clock is ahead of the last producer's.
						q.Key, q.SentAt = "0"+q.Key, time.Now().Add(-55*time.Second)
					case "other":
						q.Key = "0" + q.Key
					default:
						r.owner.OnNext(wire.Send, action{Mute: true, Ignore: step == "lost"})
						q.SentAt = time.Now()
						results := r.publish(topic, producerpool.Message{IdempotencyKey: "k", Payload: []byte("attempt")})
						r.expect(results, "unknown")
						q.Key = results[0].ID
					}
				}
				matches, err := r.client.Find(t.Context(), r.routes.Peek(topic).Route.Brokers[0], q)
				got := map[int]string{0: "absent", 1: "found"}[len(matches)]
				if err != nil {
					got = fmt.Sprint(err)
				}
				if !strings.Contains(got, c.want) {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}
