package producerpool_test

import (
	"strings"
	"testing"
	"time"

	"mqgateway/internal/testkit/simtest"
)

func TestAMessageCanBePublishedOnlyOnce(t *testing.T) {
	run(t, 1, simtest.Options{}, func(t *testing.T, r *rig) {
		used := request(time.Second, message{Payload: []byte("first")})
		want(t, r.Publish(used), "stored")
		used.Messages[0].Payload = []byte("second")
		wantDetail(t, want(t, r.Publish(used), "invalid_request")[0], "published already")

		misdirected := request(time.Second, message{})
		if err := r.Pool.Prepare("payments", &misdirected.Messages[0]); err != nil {
			t.Fatal(err)
		}
		wantDetail(t, want(t, r.Publish(misdirected), "invalid_request")[0], "another topic")
		if got := r.bodies(); got != "first" {
			t.Errorf("stored %q", got)
		}
	})
}

func TestSettingsThatCannotWorkRefuseMessages(t *testing.T) {
	run(t, 1, with(func(s *settings) { s.KeyHash = "rocketmq-jaba" }), func(t *testing.T, r *rig) {
		for _, topic := range []string{"orders", "unused"} {
			if err := r.Pool.Prepare(topic, &message{Payload: []byte("x")}); err == nil || !strings.Contains(err.Error(), "key-hash") {
				t.Errorf("%s: got %v", topic, err)
			}
		}
		wantDetail(t, want(t, r.Publish(request(time.Second, message{Key: "k"})), "invalid_request")[0], "key-hash")
	})
}
