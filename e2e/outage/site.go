package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"mqgateway/e2e/harness"
	"mqgateway/internal/wait"
)

const (
	siteTopic = "site"
	workers   = 5
	// Each visitor makes one request in this time.
	visitEvery = 100 * time.Millisecond
	maxAnswer  = 100 * time.Millisecond
)

const fpmConfig = `[global]
error_log = /proc/self/fd/2
[site]
listen = %s
pm = static
pm.max_children = %d
`

const page = `<?php
require %q;
try {
    echo publish('site', $_GET['key'], $_GET['n']);
} catch (RuntimeException $failure) {
    echo $failure->getMessage();
}
`

// A site is PHP-FPM with a page that calls the PHP example. Half of its visitors spool, and half fail fast.
type site struct {
	*servers
	length       time.Duration
	gateway      *harness.Gateway
	fpm          *harness.Endpoint
	client, page string

	mu sync.Mutex
	// ids has the id of each payload that was accepted.
	ids map[string]string
}

func (s *site) before(ctx context.Context) error {
	programs, _ := filepath.Glob("/usr/sbin/php-fpm*") // Debian puts the version into the name.
	fpm, fpmErr := harness.Require(append(programs, "php-fpm")[0], "php-fpm")
	var clientErr, gatewayErr, addressErr error
	s.client, clientErr = harness.Require("cgi-fcgi", "libfcgi-bin")
	s.gateway, gatewayErr = s.startGateway(ctx)
	s.fpm, addressErr = s.lab.NewEndpoint()
	dir, dirErr := s.lab.TempDir("site")
	if err := errors.Join(fpmErr, clientErr, gatewayErr, addressErr, dirErr, s.cluster.CreateTopic(ctx, siteTopic, queues)); err != nil {
		return err
	}
	config := filepath.Join(dir, "fpm.conf")
	s.page, s.ids = filepath.Join(dir, "index.php"), map[string]string{}
	if err := errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, fpmConfig, s.fpm.Address, workers), 0o600),
		os.WriteFile(s.page, fmt.Appendf(nil, page, filepath.Join(s.lab.Root(), "examples", "publish.php")), 0o600),
	); err != nil {
		return err
	}
	// The workers would outlive a master that is killed, unless it is the first process of a namespace.
	_, err := s.lab.Start(ctx, "php-fpm", s.fpm.Listening, "unshare", "--user", "--map-root-user", "--pid", "--kill-child",
		fpm, "-n", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", config)
	if err == nil {
		_, err = s.visit(ctx, "stored", "before", `"state":"stored"`)
	}
	return err
}

// visit requests the page, whose answer must hold one of the wanted texts.
func (s *site) visit(ctx context.Context, ack, payload string, wanted ...string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, s.client, "-bind", "-connect", s.fpm.Address)
	cmd.Env = []string{
		"REQUEST_METHOD=GET", "SCRIPT_FILENAME=" + s.page, "QUERY_STRING=key=" + payload[len(payload)-1:] + "&n=" + payload,
		"MQGATEWAY_URL=" + s.gateway.API.URL(""), "MQGATEWAY_ACK=" + ack,
	}
	began := time.Now()
	output, err := cmd.CombinedOutput()
	took := time.Since(began)
	_, body, _ := strings.Cut(string(output), "\r\n\r\n")
	var reply struct{ State, ID string }
	if err != nil || json.Unmarshal([]byte(body), &reply) != nil || !slices.ContainsFunc(wanted, func(text string) bool { return strings.Contains(body, text) }) {
		return took, errors.Join(fmt.Errorf("with ack=%s the page says %q", ack, output), err)
	}
	if reply.State != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ids[payload] = reply.ID
	}
	return took, nil
}

func (s *site) during(ctx context.Context) error {
	ways := []struct {
		ack    string
		wanted []string
		times  []time.Duration
		err    error
	}{
		{ack: "spooled", wanted: []string{`"state":"spooled"`}},
		{ack: "stored", wanted: []string{`"code":"broker_unreachable"`, `"code":"behind_spool"`}},
	}
	var visitors sync.WaitGroup
	var results sync.Mutex
	end := time.Now().Add(s.length)
	for visitor := range 2 * workers {
		visitors.Go(func() {
			way := &ways[visitor%2]
			_ = wait.For(ctx, visitEvery/(2*workers)*time.Duration(visitor))
			for n := 0; time.Now().Before(end) && ctx.Err() == nil; n++ {
				took, err := s.visit(ctx, way.ack, fmt.Sprint(visitor, "-", n), way.wanted...)
				results.Lock()
				if way.times = append(way.times, took); way.err == nil {
					way.err = err
				}
				results.Unlock()
				_ = wait.For(ctx, visitEvery-took)
			}
		})
	}
	visitors.Wait()

	err := ctx.Err()
	for _, way := range ways {
		slices.Sort(way.times)
		at := func(percent int) time.Duration {
			return way.times[(len(way.times)-1)*percent/100].Round(100 * time.Microsecond)
		}
		fmt.Printf("  PHP-FPM, %v without brokers, ack=%s: %d requests, p50 %v, p99 %v, max %v\n", s.length, way.ack, len(way.times), at(50), at(99), at(100))
		if err = errors.Join(err, way.err); at(100) > maxAnswer {
			err = errors.Join(err, fmt.Errorf("with ack=%s a request took %v", way.ack, at(100)))
		}
	}
	return err
}

func (s *site) after(ctx context.Context) error {
	if err := s.gateway.Ops.AwaitEmptySpool(ctx); err != nil {
		return err
	}
	held, err := s.cluster.Read(ctx, siteTopic)
	if err != nil {
		return err
	}
	arrived := map[string]bool{}
	for _, m := range held {
		if arrived[m.ID] = true; s.ids[string(m.Body)] != m.ID {
			return fmt.Errorf("the brokers hold %q as %s, which the site was never told", m.Body, m.ID)
		}
	}
	fmt.Printf("  PHP-FPM: %d of %d accepted messages arrived, with %d second copies\n", len(arrived), len(s.ids), len(held)-len(arrived))
	if len(arrived) != len(s.ids) {
		return errors.New("messages of the site are lost")
	}
	return nil
}
