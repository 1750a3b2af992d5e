package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/routecache"
)

const (
	// settingsLife is how long a broker's settings are used before they are asked for again.
	settingsLife    = 30 * time.Second
	settingsTimeout = 3 * time.Second
)

// A replication is the way in which a broker group copies messages.
type replication uint8

const (
	unknownReplication replication = iota
	// masterSlave includes a lone master, and acting-master mode.
	masterSlave
	dledger
	controller
)

// rocksDBIndexLag is the longest that the RocksDB index holds entries back: it writes once it has
// 1,000 of them, or when none has come for 100 ms.
const rocksDBIndexLag = 100 * time.Second

// brokerSettings are the settings of one broker that change what its replies mean.
type brokerSettings struct {
	askedAt time.Time
	// version is the broker's release number. It is known even if the rest is not.
	version int
	// hidden says why the broker did not give its settings. The fields below then hold safe defaults.
	hidden      error
	behindProxy bool

	levels wire.DelayLevels
	// levelsFromFlag is set if the levels are the gateway's own setting.
	levelsFromFlag bool
	// maxTimer is 0 if it is not known.
	maxTimer    time.Duration
	timersOff   bool
	replication replication

	// noIndex names the setting that keeps the broker from finding messages, or is "".
	noIndex    string
	indexLag   time.Duration
	queryLimit int

	risks []string
}

// cachedSettings belong to one connection, so a broker that restarts is asked again.
type cachedSettings struct {
	asking chan struct{} // lets one request ask at a time
	known  atomic.Pointer[brokerSettings]
}

// settingsOf connects to the broker if need be.
func (c *Client) settingsOf(ctx context.Context, broker routecache.Broker, topic string) (*brokerSettings, error) {
	sc, err := c.brokerConns.connect(ctx, c.dialAddress(broker))
	if err != nil {
		return nil, c.unreachable(broker, err)
	}
	settings, err := sc.settings(ctx, broker.Name, topic)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.describe(broker), err)
	}
	return settings, nil
}

// cacheOf has an entry for each broker name, because one connection to a Proxy reaches many brokers.
func (sc *sharedConn) cacheOf(broker string) *cachedSettings {
	entry, ok := sc.brokers.Load(broker)
	if !ok {
		entry, _ = sc.brokers.LoadOrStore(broker, &cachedSettings{asking: make(chan struct{}, 1)})
	}
	return entry.(*cachedSettings)
}

// fixedSettings is for settings that change only with a restart, so it asks only once for each connection.
func (sc *sharedConn) fixedSettings(ctx context.Context, broker, topic string) (*brokerSettings, error) {
	if known := sc.cacheOf(broker).known.Load(); known != nil && known.hidden == nil {
		return known, nil
	}
	return sc.settings(ctx, broker, topic)
}

// settings returns those of the named broker. An error means that asking again may help.
func (sc *sharedConn) settings(ctx context.Context, broker, topic string) (*brokerSettings, error) {
	cache := sc.cacheOf(broker)
	if known := cache.known.Load(); known.fresh() {
		return known, nil
	}

	ctx, cancel := backend.WithTimeout(ctx, settingsTimeout)
	defer cancel()
	select {
	case cache.asking <- struct{}{}:
		defer func() { <-cache.asking }()
	case <-ctx.Done():
		return nil, fmt.Errorf("asking for its settings: %w", context.Cause(ctx))
	}
	old := cache.known.Load()
	if old.fresh() {
		return old, nil
	}
	settings, err := sc.askSettings(ctx, broker, topic)
	if err != nil {
		return nil, fmt.Errorf("asking for its settings: %w", err)
	}
	if old != nil && old.hidden == nil {
		// A running broker reports a change of these at once, but applies it only after a restart.
		settings.levels, settings.levelsFromFlag, settings.replication = old.levels, old.levelsFromFlag, old.replication
	}
	cache.known.Store(settings)
	return settings, nil
}

func (s *brokerSettings) fresh() bool { return s != nil && time.Since(s.askedAt) < settingsLife }

func (sc *sharedConn) askSettings(ctx context.Context, broker, topic string) (*brokerSettings, error) {
	c := sc.client
	reply, err := sc.call(ctx, wire.RequestBrokerConfig, nil, nil)
	if err != nil {
		return nil, err
	}
	s := &brokerSettings{askedAt: time.Now(), version: reply.Version, levels: c.config.DelayLevels, levelsFromFlag: true, queryLimit: queryLimit}
	switch {
	case reply.Code == wire.ReplySuccess:
		s.read(wire.ParseSettings(reply.Body))
		c.noteLevels(s.levels)
	case isDenial(reply):
		s.hidden = errors.New("it does not show its settings to the gateway's user")
		if !lacksRight(reply) {
			s.askedAt = time.Time{} // Wrong keys can be replaced at any moment, and sends pass from then on.
		}
	case reply.Code == wire.ReplyNotSupported:
		s.hidden, s.behindProxy = errors.New("a Proxy does not pass on requests for a broker's settings"), true
		// This reply has the Proxy's release number. One that it passes on has the broker's.
		if reply, err = sc.call(ctx, wire.RequestMaxOffset, c.queueFields(broker, topic, 0), nil); err != nil {
			return nil, err
		}
		if reply.Code != wire.ReplySuccess && !isDenial(reply) && topic != noTopic {
			return nil, errors.New("the Proxy " + answered(reply))
		}
		s.version = reply.Version
	case reply.Code == wire.ReplySystemBusy, reply.Code == wire.ReplyGoAway:
		return nil, errors.New("it " + answered(reply))
	default:
		s.hidden = errors.New("it " + answered(reply))
	}
	return s, nil
}

func (s *brokerSettings) read(values map[string]string) {
	s.risks, s.timersOff = risksOf(values), values[wire.SettingTimers] == "false"
	if levels, err := wire.ParseDelayLevels(values[wire.SettingDelayLevels]); err == nil {
		s.levels, s.levelsFromFlag = levels, false
	}
	if seconds, err := strconv.ParseInt(values[wire.SettingMaxTimer], 10, 32); err == nil {
		s.maxTimer = time.Duration(seconds) * time.Second
	}
	if limit, err := strconv.Atoi(values[wire.SettingQueryLimit]); err == nil {
		s.queryLimit = min(limit, queryLimit)
	}
	switch {
	case values[wire.SettingDLedger] == "true":
		s.replication = dledger
	case values[wire.SettingController] == "true":
		s.replication = controller
	case values[wire.SettingDLedger] == "false":
		s.replication = masterSlave
	}

	// Brokers before 5.5 have only the first of these settings.
	switch readsFiles := values[wire.SettingIndexFileRead] != "false"; {
	case values[wire.SettingIndex] == "false":
		s.noIndex = wire.SettingIndex
	case readsFiles && values[wire.SettingIndexFileWrite] == "false":
		s.noIndex = wire.SettingIndexFileWrite
	case !readsFiles && values[wire.SettingIndexRocksDB] != "true":
		s.noIndex = wire.SettingIndexFileRead
	case !readsFiles:
		s.indexLag = rocksDBIndexLag
	}
}
