package rocketmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	// Names without a known route are put to the NameServers one by one only up to this rate.
	newNamesPerSecond = 50
	newNamesBurst     = 2000
	// directoryLife is how long one copy of the topic list serves.
	directoryLife = time.Second
)

// A directory is the NameServers' list of all topics. Under a flood of invented names it tells
// the real ones from the rest, for one query a second.
type directory struct {
	mu      sync.Mutex
	edition *edition
}

type edition struct {
	began time.Time
	// ready is closed once topics is set, and over once the next edition may be fetched.
	ready, over chan struct{}
	// topics is empty if no NameServer gave its list.
	topics map[string]struct{}
}

// screen returns nil if the NameServers may be asked about a name that has no route yet.
func (c *Client) screen(ctx context.Context, q routecache.Query) error {
	if c.newNames.Allow() {
		return nil
	}
	asked := time.Now()
	for {
		e := c.currentEdition()
		if err := await(ctx, e.ready); err != nil {
			return err
		}
		if _, listed := e.topics[c.prefix+q.Topic]; listed {
			return nil
		}
		if len(e.topics) == 0 || !e.began.Before(asked) && q.Create {
			break
		}
		if !e.began.Before(asked) {
			return notFound(q.Topic, "create it")
		}
		// The topic may have been made since this list was.
		if err := await(ctx, e.over); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: callers are naming more than %d unknown topics a second; retry shortly, or create %q first",
		routecache.ErrTooManyTopics, newNamesPerSecond, q.Topic)
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the NameServers had not sent their topic list: %w", context.Cause(ctx))
	}
}

func (c *Client) currentEdition() *edition {
	d := &c.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.edition == nil {
		e := &edition{began: time.Now(), ready: make(chan struct{}), over: make(chan struct{})}
		if c.spawn(func() { c.keepEdition(e) }) != nil {
			close(e.ready)
		}
		d.edition = e
	}
	return d.edition
}

// keepEdition owns an edition from its fetching until its memory is given up.
func (c *Client) keepEdition(e *edition) {
	e.topics = map[string]struct{}{}
	for _, a := range c.askAll(c.ctx, question{code: wire.RequestTopicList, grace: slowServerWait}) {
		for _, topic := range a.topics {
			e.topics[topic] = struct{}{}
		}
	}
	close(e.ready)
	_ = wait.For(c.ctx, directoryLife)
	c.directory.mu.Lock()
	defer c.directory.mu.Unlock()
	c.directory.edition = nil
	close(e.over)
}

func parseTopicList(reply response) ([]string, error) {
	if reply.Code != wire.ReplySuccess {
		return nil, errors.New(answered(reply))
	}
	var list struct {
		Topics []string `json:"topicList"`
	}
	if err := json.Unmarshal(reply.Body, &list); err != nil {
		return nil, fmt.Errorf("undecodable topic list: %w", err)
	}
	return list.Topics, nil
}
