package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"mqgateway/e2e/harness"
	"mqgateway/internal/wait"
)

const (
	topic = "orders"
	// Brokers check this often, so that checks meet transactions that are under way.
	checkInterval = 4 * time.Second
)

// A rig is three pods on one database, one Redis and two brokers. Every connection
// between a pod's service, its sidecar and the brokers passes through this program.
type rig struct {
	cluster *harness.Cluster
	redis   *harness.Redis
	pods    [3]pod
	client  *http.Client
	closers []func()

	history history
	// armed is the kill that waits for its step, or nil.
	armed atomic.Pointer[kill]
	// lossy is set while requests and replies are lost at random.
	lossy atomic.Bool
}

type pod struct {
	service *harness.OrderService
	sidecar *harness.Gateway
}

func (r *rig) open(ctx context.Context, lab *harness.Lab, version harness.Version) (err error) {
	r.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	r.closers = append(r.closers, r.client.CloseIdleConnections)
	r.cluster, err = lab.StartCluster(ctx, harness.ClusterConfig{Version: version, BrokerSettings: map[string]string{
		"autoCreateTopicEnable": "false", "transactionCheckInterval": fmt.Sprint(checkInterval.Milliseconds()), "transactionTimeOut": "2000",
	}})
	if err != nil {
		return err
	}
	if r.redis, err = lab.StartRedis(ctx, "--appendonly", "yes"); err != nil {
		return err
	}
	dir, err := lab.TempDir("database")
	if err = errors.Join(err, r.cluster.CreateTopic(ctx, topic, 4)); err != nil {
		return err
	}
	for i := range r.pods {
		if err := r.openPod(ctx, lab, i, filepath.Join(dir, "orders.db")); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) openPod(ctx context.Context, lab *harness.Lab, i int, database string) (err error) {
	p := &r.pods[i]
	if p.service, err = lab.NewOrderService(database); err != nil {
		return err
	}
	args := []string{
		"--nameserver", r.cluster.NameServerList(), "--redis", r.redis.URL(), "--when-down=reject", "--send-timeout=3s",
		"--transaction-group=shop", "--transaction-check-url", r.serve(r.relayChecks(i)),
	}
	for b, broker := range r.cluster.Brokers {
		proxy, err := r.startBrokerProxy(place{i, b}, broker.Address())
		if err != nil {
			return err
		}
		r.closers, args = append(r.closers, proxy.Close), append(args, "--broker-address", proxy.Mapping())
	}
	if p.sidecar, err = lab.StartGateway(ctx, harness.GatewayConfig{Args: args}); err != nil {
		return err
	}
	p.service.GatewayURL = r.serve(r.relaySteps(i))
	return errors.Join(p.sidecar.AwaitReady(ctx), p.service.Restart(ctx))
}

func (r *rig) close() {
	for _, closer := range r.closers {
		closer()
	}
}

// settle waits until Redis has listed no open transaction for four of the brokers' scans, and then reads both sides.
func (r *rig) settle(ctx context.Context) (rows []string, messages []harness.Message, err error) {
	const quietTime = 4 * checkInterval
	client := redis.NewClient(&redis.Options{Addr: r.redis.Address()})
	defer client.Close()
	for openAt := time.Now(); time.Since(openAt) < quietTime; {
		lists, err := client.Keys(ctx, "*:txn-due:*").Result()
		if err = errors.Join(err, wait.For(ctx, time.Second)); err != nil {
			return nil, nil, fmt.Errorf("waiting for the transactions in %v to end: %w", lists, err)
		}
		if len(lists) > 0 {
			openAt = time.Now()
		}
	}
	if rows, err = r.pods[0].service.Rows(ctx); err == nil {
		messages, err = r.cluster.Read(ctx, topic)
	}
	return rows, messages, err
}
