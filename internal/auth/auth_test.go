package auth_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestWaysToSendAToken(t *testing.T) {
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	run(t, shop, func(t *testing.T, g *gateway) {
		good := []string{"Bearer shop-secret", "bearer  shop-secret", basic("any:shop-secret"), basic(":shop-secret\n")}
		for _, authorization := range good {
			g.call(200, http.MethodPost, messages, authorization, strings.NewReader("x"))
		}
		for _, authorization := range []string{"", "Bearer", "shop-secret", "Bearer shop-secre", "Bearer shop-secrets", basic("shop-secret:"), "Basic !"} {
			refusal := g.call(401, http.MethodPost, messages, authorization, strings.NewReader("x"))
			if challenges := refusal.header.Values("WWW-Authenticate"); len(challenges) != 2 || refusal.Outcome != "not_stored" {
				t.Errorf("got %s with the challenges %q", refusal.text, challenges)
			}
		}
		if g.stored() != len(good) {
			t.Errorf("%d messages were stored", g.stored())
		}
	})
}

func TestRights(t *testing.T) {
	run(t, shop, func(t *testing.T, g *gateway) {
		for _, route := range []string{"messages", "batch", "stream?format=lines", "refresh"} {
			const body = `{"messages":[{"text":"x"}]}`
			g.post(200, "/v1/topics/pay-eu/"+route, "shop-secret", body)
			g.post(403, "/v1/topics/audit/"+route, "shop-secret", body)
			g.post(401, "/v1/topics/pay-eu/"+route, "", body)
		}
		for _, route := range []string{"pause", "resume"} {
			g.post(401, "/v1/topics/audit/"+route, "", "")
			g.post(403, "/v1/topics/orders/"+route, "shop-secret", "")
			g.post(200, "/v1/topics/audit/"+route, "admin-secret", "")
		}
		for target, status := range map[string]int{"/healthz": 200, "/readyz": 200, "/v1/topics": 401, "/v1/topics/orders": 401} {
			g.call(status, http.MethodGet, target, "", nil)
		}
		g.call(200, http.MethodGet, "/v1/topics/orders", "Bearer shop-secret", nil)
		g.call(403, http.MethodGet, "/v1/topics/audit", "Bearer shop-secret", nil)
		for token, seesAudit := range map[string]bool{"shop-secret": false, "admin-secret": true} {
			list := g.call(200, http.MethodGet, "/v1/topics", "Bearer "+token, nil).text
			if !strings.Contains(list, "pay-eu") || strings.Contains(list, "audit") != seesAudit {
				t.Errorf("%s sees %s", token, list)
			}
		}
	})
}

func TestRetryAfterIsAccurate(t *testing.T) {
	const batch = "/v1/topics/orders/batch"
	fifty := `{"messages":[` + strings.Repeat(`{"text":"x"},`, 49) + `{"text":"x"}]}`
	run(t, shop+"  rate: 10\n", func(t *testing.T, g *gateway) {
		for _, next := range []struct{ target, body string }{{batch, fifty}, {messages, "x"}} {
			time.Sleep(time.Hour)
			g.post(200, batch, "shop-secret", fifty)
			if got := g.post(429, next.target, "shop-secret", next.body).header.Get("Retry-After"); got != "5" {
				t.Errorf("Retry-After is %q, want 5", got)
			}
			time.Sleep(4 * time.Second)
			g.post(429, next.target, "shop-secret", next.body)
			time.Sleep(time.Second)
			g.post(200, next.target, "shop-secret", next.body)
		}
		if g.stored() != 151 {
			t.Errorf("%d messages were stored, want 151", g.stored())
		}
	})
}

func TestAStreamSlowsToTheRate(t *testing.T) {
	run(t, shop+"  rate: 10\n", func(t *testing.T, g *gateway) {
		var halfway int
		var watching sync.WaitGroup
		watching.Go(func() {
			time.Sleep(24500 * time.Millisecond)
			halfway = g.stored()
		})
		began := time.Now()
		got := g.post(200, stream, "shop-secret", strings.Repeat("x\n", 500))
		took := time.Since(began).Round(time.Second)
		if watching.Wait(); got.Stored != 500 || took != 49*time.Second || halfway < 240 || halfway > 260 {
			t.Errorf("got %s after %v, with %d stored halfway", got.text, took, halfway)
		}
	})
}

func TestRevokingStopsAStream(t *testing.T) {
	for name, c := range map[string]struct {
		rate, after    string
		status, stored int
	}{
		"idle":            {"", "[]", 401, 3},
		"slowed":          {"  rate: 0.01\n", "# nobody\n", 401, 1},
		"loses its topic": {"", strings.Replace(shop, "orders, ", "", 1), 403, 3},
	} {
		run(t, shop+c.rate, func(t *testing.T, g *gateway) {
			body, feed := io.Pipe()
			var feeding sync.WaitGroup
			defer feeding.Wait()
			defer feed.Close()
			feeding.Go(func() {
				_, _ = io.WriteString(feed, "a\nb\nc\n") // The count below shows whether it arrived.
				time.Sleep(5 * time.Second)
				g.change(g.files.TokensFile, c.after)
			})
			began := time.Now()
			got := g.call(c.status, http.MethodPost, stream, "Bearer shop-secret", body)
			if took := time.Since(began); took > 7*time.Second || got.Stored != c.stored || g.stored() != c.stored ||
				got.NextLine != c.stored+1 || got.Outcome != "partial" {
				t.Errorf("%s: got %s after %v, and %d are stored", name, got.text, took, g.stored())
			}
		})
	}
}

func TestReloading(t *testing.T) {
	const slow = shop + "  rate: 0.01\n"
	run(t, slow, func(t *testing.T, g *gateway) {
		g.post(200, messages, "shop-secret", "x")
		rotated := strings.Replace(slow, "shop-secret", "new-secret", 1)
		g.change(g.files.TokensFile, slow+rotated)
		g.post(429, messages, "shop-secret", "x")
		g.post(429, messages, "new-secret", "x")

		g.change(g.files.TokensFile, strings.Replace(rotated, "0.01", "100", 1))
		g.post(401, messages, "shop-secret", "x")
		for _, broken := range []string{"", "- token: [new-secret\n", "- new-secret: x\n"} {
			g.change(g.files.TokensFile, broken)
			g.post(200, messages, "new-secret", "x")
		}
		if warnings := strings.Count(g.log.String(), "keeping the last good one"); warnings != 3 {
			t.Errorf("%d warnings in:\n%s", warnings, &g.log)
		}

		g.change(g.files.AdminTokenFile, "root-secret")
		g.post(401, "/v1/topics/orders/resume", "admin-secret", "")
		g.post(200, "/v1/topics/orders/resume", "root-secret", "")
	})
}

func TestARevokedTokenStaysRevokedWhenTheFileThenBreaks(t *testing.T) {
	run(t, "[]", func(_ *testing.T, g *gateway) {
		g.change(g.files.AdminTokenFile, "rotated")
		g.change(g.files.AdminTokenFile, "two words")
		g.post(http.StatusUnauthorized, "/v1/topics/orders/messages", "admin-secret", "x")
		g.post(http.StatusOK, "/v1/topics/orders/messages", "rotated", "x")
	})
}
