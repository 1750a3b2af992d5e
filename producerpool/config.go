package producerpool

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"mqgateway/routecache"
)

// Config holds a Pool's settings. Routes and Backend are required.
type Config struct {
	Routes  *routecache.Cache
	Backend Backend
	// MaxPendingBytes bounds the memory of all pending messages and reservations. The default is 64 MiB.
	MaxPendingBytes int64
	// Topic gives a topic's settings, which must never change afterwards; Reconfigure asks for new ones. Invalid ones refuse its messages.
	// By default every topic has DefaultTopicConfig.
	Topic func(name string) *TopicConfig
	// OnSettled is called with the final results of every request that Publish did not refuse. It must not block.
	OnSettled func(Report)
	// OnCutover is called for each change of layout. It must not block.
	OnCutover func(Cutover)
	// Logger logs cut-overs, and queued messages that were lost. By default nothing is logged.
	Logger *slog.Logger
}

// A Report holds the final results of one request. Results must be neither changed nor kept.
type Report struct {
	Topic   string
	Results []Result
	// Lost counts the messages that were answered Queued, and then failed or stayed unknown.
	Lost    int
	Elapsed time.Duration
}

// TopicConfig holds the settings that may differ between topics. Start from DefaultTopicConfig.
type TopicConfig struct {
	Routing Routing
	KeyHash KeyHash
	// KeyProperty names the property in which consumers find the key; "" leaves it out.
	KeyProperty string
	// MaxPending bounds the messages pending on one partition.
	MaxPending int
	// MaxPendingAcrossPartitions bounds the messages pending on the topic, as one shared count.
	MaxPendingAcrossPartitions int
	// MaxMessageBytes bounds a payload, before compression.
	MaxMessageBytes int
	WhenFull        WhenFull
	// SendTimeout bounds the time from Publish to the result, unless the request has a deadline.
	SendTimeout time.Duration
	// Linger is an extra wait to fill a batch.
	Linger      time.Duration
	OnUnknown   OnUnknown
	Compression Compression
	// WhenDown may be empty, which means WhenDownWait.
	WhenDown WhenDown
}

// Routing chooses the partition of a message without a key.
type Routing string

// The routing modes.
const (
	// RoutingRoundRobin moves to the next partition once per batch.
	RoutingRoundRobin Routing = "round-robin"
	// RoutingSingle stays on one partition, chosen at random, for as long as that one works.
	RoutingSingle Routing = "single"
	// RoutingLeastPending moves, once per batch, to a partition with few messages pending.
	RoutingLeastPending Routing = "least-pending"
)

// WhenFull says what happens to a message that finds no room.
type WhenFull string

// The choices when a queue is full.
const (
	WhenFullReject WhenFull = "reject"
	WhenFullWait   WhenFull = "wait"
)

// WhenDown says what happens to a message if every partition that it could take is down:
// the last dial of its broker failed, or the route has no master for it.
type WhenDown string

// The choices when brokers are down.
const (
	WhenDownWait   WhenDown = "wait"
	WhenDownReject WhenDown = "reject"
)

// OnUnknown says what follows an attempt whose outcome is unknown.
type OnUnknown string

// The choices after an unknown outcome.
const (
	OnUnknownFail OnUnknown = "fail"
	// OnUnknownResend sends again under the same id, which may store a second copy.
	OnUnknownResend OnUnknown = "resend"
)

// Compression is how the Backend compresses large payloads.
type Compression string

// The compressions.
const (
	CompressionNone Compression = "none"
	CompressionZlib Compression = "zlib"
	CompressionLZ4  Compression = "lz4"
	CompressionZstd Compression = "zstd"
)

// DefaultTopicConfig returns the settings that a topic has by default.
func DefaultTopicConfig() TopicConfig {
	return TopicConfig{
		Routing:                    RoutingRoundRobin,
		KeyHash:                    HashJava,
		KeyProperty:                "__SHARDINGKEY",
		MaxPending:                 1000,
		MaxPendingAcrossPartitions: 50_000,
		MaxMessageBytes:            4 << 20,
		WhenFull:                   WhenFullReject,
		SendTimeout:                10 * time.Second,
		OnUnknown:                  OnUnknownFail,
		Compression:                CompressionNone,
		WhenDown:                   WhenDownWait,
	}
}

// Validate reports every setting that cannot work.
func (c TopicConfig) Validate() error {
	var linger error
	if c.Linger < 0 || c.Linger > 0 && c.Linger >= c.SendTimeout {
		linger = fmt.Errorf("linger is %v; it must be from 0s to below send-timeout (%v)", c.Linger, c.SendTimeout)
	}
	return errors.Join(
		oneOf("routing", c.Routing, RoutingRoundRobin, RoutingSingle, RoutingLeastPending),
		oneOf("key-hash", c.KeyHash, HashJava, HashJavaLong, HashGo, HashProxy, HashPulsarJava, HashPulsarMurmur3, HashPulsarGo),
		oneOf("when-full", c.WhenFull, WhenFullReject, WhenFullWait),
		oneOf("when-down", cmp.Or(c.WhenDown, WhenDownWait), WhenDownWait, WhenDownReject),
		oneOf("on-unknown", c.OnUnknown, OnUnknownFail, OnUnknownResend),
		oneOf("compression", c.Compression, CompressionNone, CompressionZlib, CompressionLZ4, CompressionZstd),
		positive("max-pending", c.MaxPending),
		positive("max-pending-across-partitions", c.MaxPendingAcrossPartitions),
		positive("max-message-bytes", c.MaxMessageBytes),
		positive("send-timeout", c.SendTimeout),
		linger,
	)
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Routes == nil:
		return errors.New("producerpool: Routes is required")
	case c.Backend == nil:
		return errors.New("producerpool: a Backend is required")
	case c.MaxPendingBytes < 0:
		return errors.New("producerpool: MaxPendingBytes must not be negative")
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.MaxPendingBytes = cmp.Or(c.MaxPendingBytes, 64<<20)
	if c.Topic == nil {
		defaults := DefaultTopicConfig()
		c.Topic = func(string) *TopicConfig { return &defaults }
	}
	if c.OnSettled == nil {
		c.OnSettled = func(Report) {}
	}
	if c.OnCutover == nil {
		c.OnCutover = func(Cutover) {}
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

func oneOf[T ~string](name string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q; it must be one of %q", name, value, allowed)
}

func positive[T int | time.Duration](name string, value T) error {
	if value > 0 {
		return nil
	}
	return fmt.Errorf("%s is %v; it must be above zero", name, value)
}
