package routecache

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/redis/go-redis/v9"
)

// HoldForever is the KeyHold under which a vanished broker never loses its keys.
const HoldForever time.Duration = math.MaxInt64

// Config holds a Cache's settings. Only Source is required.
type Config struct {
	Source Source
	// Redis shares routes with the rest of a fleet; nil keeps them in memory alone.
	// The client must honour context deadlines and must not retry commands:
	// set ContextTimeoutEnabled, and a MaxRetries of -1.
	Redis redis.UniversalClient
	// Fleet names the processes that share routes. It is part of every Redis key.
	Fleet string
	// Refresh is how old a route gets before it is fetched again. The default is 30 s.
	Refresh time.Duration
	// MaxTopics bounds the topics in use at once. The default is 10,000.
	MaxTopics int
	// Topic gives a topic's settings. By default no topic is created, and keys are held for 5 min.
	Topic func(name string) TopicConfig
	// Logger logs changes and failures. By default nothing is logged.
	Logger *slog.Logger
}

// TopicConfig holds the settings that may differ between topics.
type TopicConfig struct {
	// AutoCreate lets a send create the topic if it does not exist.
	AutoCreate bool
	// KeyHold is how long a vanished broker keeps its place in the layout.
	KeyHold time.Duration
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Source == nil:
		return errors.New("routecache: a Source is required")
	case c.Redis != nil && c.Fleet == "":
		return errors.New("routecache: Redis needs a Fleet name")
	case c.Refresh < 0:
		return errors.New("routecache: Refresh must not be negative")
	case c.MaxTopics < 0:
		return errors.New("routecache: MaxTopics must not be negative")
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Refresh = cmp.Or(c.Refresh, 30*time.Second)
	c.MaxTopics = cmp.Or(c.MaxTopics, 10_000)
	if c.Topic == nil {
		c.Topic = func(string) TopicConfig { return TopicConfig{KeyHold: 5 * time.Minute} }
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}
