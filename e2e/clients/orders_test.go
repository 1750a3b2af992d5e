package clients

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"mqgateway/e2e/harness"
)

func TestTheOrderServicePublishesWhatItsDatabaseCommits(t *testing.T) {
	t.Parallel()
	service, err := lab.NewOrderService(filepath.Join(t.TempDir(), "orders.db"))
	check(t, err)
	gateway := startDev(t, "--transaction-check-url", service.CheckURL())

	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: gateway.Address})
	var fault atomic.Value
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("transaction")
		switch fault.Load() {
		case "lose the commit":
			if id == "" {
				panic(http.ErrAbortHandler)
			}
		case "lose the prepare's reply":
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case "check early":
			if id != "" {
				reply, err := service.Do(r.Context(), http.MethodPost, "/transactions/check", nil, fmt.Appendf(nil, `{"transaction":%q}`, id))
				if err != nil || !strings.Contains(string(reply.Body), "rollback") {
					t.Errorf("the early check got %v, %v", reply, err)
				}
			}
		case "refuse":
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer front.Close()
	service.GatewayURL = front.URL
	check(t, service.Restart(t.Context()))
	defer service.Kill()

	for _, c := range []struct {
		fault            string
		quantity, status int
	}{
		{"", 2, 201}, {"", 101, 409}, {"refuse", 2, 503}, {"lose the prepare's reply", 2, 503}, {"check early", 2, 409}, {"lose the commit", 2, 201},
	} {
		fault.Store(c.fault)
		reply, err := service.Order(t.Context(), c.quantity)
		if check(t, err); reply.Status != c.status {
			t.Errorf("%+v got %s", c, reply)
		}
	}
	for _, body := range []string{"", "[]", `{"item":"tea"}`, `{"item":"tea","quantity":"two"}`, `{"item":"tea","quantity":1e999}`} {
		reply, err := service.Do(t.Context(), http.MethodPost, "/orders", nil, []byte(body))
		if check(t, err); reply.Status != http.StatusBadRequest {
			t.Errorf("%q got %s", body, reply)
		}
	}

	var published []string
	check(t, harness.Await(t.Context(), func() error {
		published = nil
		for _, m := range gateway.stored(t, "orders") {
			published = append(published, m.Properties["GATEWAY_TRANSACTION"])
		}
		if len(published) < 2 {
			return fmt.Errorf("only %v are published", published)
		}
		return nil
	}))
	rows, err := service.Rows(t.Context())
	check(t, err)
	if slices.Sort(rows); !slices.Equal(slices.Sorted(slices.Values(published)), rows) {
		t.Errorf("the database has %v, and the topic %v", rows, published)
	}
}
