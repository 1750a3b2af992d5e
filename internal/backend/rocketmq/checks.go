package rocketmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	// Heartbeats also find new brokers, and keep the connections from being closed as idle.
	heartbeatEvery, heartbeatRetry = 10 * time.Second, time.Second
	// After maxQuickRetries the cause is likely to last, and a fleet must not flood the NameServers.
	maxQuickRetries  = 30
	heartbeatTimeout = 3 * time.Second
)

// A listener keeps the transaction group registered at every master. It has connections of its own,
// because a check carries a whole message, and would delay the replies to sends.
type listener struct {
	client    *Client
	onCheck   func(backend.Check)
	heartbeat []byte
	// masters has those of the NameServers' last answer.
	masters            map[string]*master
	lost               chan struct{}
	failures, unusable rate.Sometimes
}

// A master has its own table, since a check of 4.9 does not name its broker.
type master struct {
	routecache.Broker
	conns connTable
}

// Listen registers the group at once, because brokers use up their checks even if nobody listens.
func (c *Client) Listen(ctx context.Context, onCheck func(backend.Check)) {
	l := &listener{
		client: c, onCheck: onCheck, lost: make(chan struct{}, 1),
		failures: rate.Sometimes{Interval: time.Minute}, unusable: rate.Sometimes{Interval: time.Minute},
	}
	l.heartbeat, _ = json.Marshal(wire.Heartbeat{ // Strings always encode.
		ClientID: "mqgateway@" + c.ids.Sender(), Producers: []wire.ProducerGroup{{Name: c.transactionGroup}},
	})
	for failed := 0; ctx.Err() == nil; {
		err := l.findMasters(ctx)
		errs := inParallel(slices.Collect(maps.Values(l.masters)), func(m *master) error { return l.register(ctx, m) })
		if err = errors.Join(append(errs, err)...); err == nil {
			failed = 0
		} else if failed++; ctx.Err() == nil {
			l.failures.Do(func() {
				c.config.Logger.Warn("cannot register for the brokers' checks of transactions; retrying", "error", err)
			})
		}
		if failed == 0 || failed > maxQuickRetries {
			l.awaitLoss(ctx, heartbeatEvery-heartbeatRetry)
		}
		_ = wait.For(ctx, heartbeatRetry)
	}
}

// awaitLoss returns early when a connection ends, because its registration ends with it.
func (l *listener) awaitLoss(ctx context.Context, limit time.Duration) {
	select {
	case <-l.lost:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// findMasters keeps the known ones while no NameServer lists any.
func (l *listener) findMasters(ctx context.Context) error {
	got := l.client.askAll(ctx, question{code: wire.RequestClusterInfo, grace: slowServerWait})
	found := map[string]*master{}
	for _, a := range got {
		for name := range a.brokers {
			broker := routecache.Broker{Name: name, Address: got.masterOf(name)}
			if known := l.masters[name]; known != nil && known.Broker == broker {
				found[name] = known
			} else if broker.Address != "" {
				found[name] = l.newMaster(broker)
			}
		}
	}
	switch {
	case len(found) > 0:
		l.masters = found
		return nil
	case got.fromProxy():
		return errors.New("transactions do not work through a Proxy; give --nameserver the NameServers")
	case len(got.answered()) == 0:
		return got.failure()
	default:
		return errors.New("the NameServers list no master")
	}
}

func (l *listener) newMaster(broker routecache.Broker) *master {
	return &master{broker, connTable{client: l.client, timeout: brokerTimeout, lost: l.lost, onRequest: func(request *wire.Frame) {
		if request.Code != wire.RequestCheckTransaction {
			return
		}
		if check, err := l.client.parseCheck(broker, request); err == nil {
			l.onCheck(check)
		} else {
			l.unusable.Do(func() {
				l.client.config.Logger.Warn("ignoring a broker's check of a transaction", "broker", broker.Name, "error", err)
			})
		}
	}}}
}

func (l *listener) register(ctx context.Context, m *master) error {
	ctx, cancel := backend.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	c := l.client
	sc, err := m.conns.connect(ctx, c.dialAddress(m.Broker))
	if err != nil {
		return c.unreachable(m.Broker, err)
	}
	switch reply, err := sc.call(ctx, wire.RequestHeartbeat, nil, l.heartbeat); {
	case err != nil:
		return fmt.Errorf("%s did not answer: %w", c.describe(m.Broker), err)
	case reply.Code != wire.ReplySuccess:
		return fmt.Errorf("%s %s", c.describe(m.Broker), answered(reply))
	default:
		return nil
	}
}

func (c *Client) parseCheck(broker routecache.Broker, request *wire.Frame) (backend.Check, error) {
	queueOffset, queueErr := request.Fields.Int(wire.EndQueueOffset)
	logOffset, logErr := request.Fields.Int(wire.EndLogOffset)
	records, err := wire.ParseRecords(request.Body)
	if err = errors.Join(queueErr, logErr, err); err != nil {
		return backend.Check{}, err
	} else if len(records) != 1 {
		return backend.Check{}, fmt.Errorf("it holds %d messages", len(records))
	}
	record, properties := &records[0], wire.ParseProperties(records[0].Properties)
	topic, inNamespace := strings.CutPrefix(record.Topic, c.prefix)
	transaction, id := properties[transactionProperty], properties[wire.PropertyID]
	if !inNamespace || transaction == "" || id != c.TransactionalID(topic, transaction) {
		return backend.Check{}, fmt.Errorf("no gateway sent the message %.64q to %.300q; give --transaction-group a name that no other producer uses", id, record.Topic)
	}
	payload, err := wire.Decompress(record.SysFlag, record.Body, maxPayloadBytes)
	count, _ := strconv.Atoi(properties[wire.PropertyCheckCount]) // Without it, the gateway counts by itself.
	place := halfPlace{queueOffset, logOffset, time.Now().UnixMilli(), c.transactionGroup, broker.Address}
	return backend.Check{
		// The clones keep the properties out of memory.
		Half:   backend.Half{Topic: topic, ID: strings.Clone(id), Handle: place.String()},
		Broker: broker.Name, Transaction: strings.Clone(transaction), Count: count, SentAt: time.UnixMilli(record.BornAt), Payload: payload,
	}, err
}
