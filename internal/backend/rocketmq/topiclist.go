package rocketmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	// The NameServers are asked about single names without a known route only up to this rate.
	newNamesPerSecond = 50
	newNamesBurst     = 2000
	// topicListLife is how long one topicList is used.
	topicListLife = time.Second
)

// A topicList is a copy of the NameServers' list of all topics. When callers send many names
// that do not exist, it tells the real ones from the rest with one query a second.
type topicList struct {
	askedAt time.Time
	// ready is closed when topics is set, and expired when the next list may be fetched.
	ready, expired chan struct{}
	// topics is empty if no NameServer gave its list.
	topics map[string]bool
}

// allowNewName returns nil if the NameServers may be asked about a name that has no route yet.
func (c *Client) allowNewName(ctx context.Context, q routecache.Query) error {
	if c.newNames.Allow() {
		return nil
	}
	for began := time.Now(); ; {
		list := c.currentTopicList()
		if err := awaitTopicList(ctx, list.ready); err != nil || list.topics[c.prefix+q.Topic] {
			return err
		}
		switch fresh := !list.askedAt.Before(began); {
		case len(list.topics) == 0, fresh && q.Create:
			return fmt.Errorf("%w: callers are naming more than %d unknown topics a second; retry shortly, or create %q first",
				routecache.ErrTooManyTopics, newNamesPerSecond, q.Topic)
		case fresh:
			return notFound(q.Topic, "create it")
		}
		// The topic may have been created after this list was fetched.
		if err := awaitTopicList(ctx, list.expired); err != nil {
			return err
		}
	}
}

func awaitTopicList(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the NameServers had not sent their topic list: %w", context.Cause(ctx))
	}
}

func (c *Client) currentTopicList() *topicList {
	c.topicListMu.Lock()
	defer c.topicListMu.Unlock()
	if c.topicList == nil {
		list := &topicList{askedAt: time.Now(), ready: make(chan struct{}), expired: make(chan struct{}), topics: map[string]bool{}}
		if c.spawn(func() { c.fetchTopicList(list) }) != nil {
			close(list.ready)
		}
		c.topicList = list
	}
	return c.topicList
}

// fetchTopicList fills the list, and drops it when it expires.
func (c *Client) fetchTopicList(list *topicList) {
	for _, a := range c.askAll(c.ctx, question{code: wire.RequestTopicList, grace: slowServerWait}) {
		for _, topic := range a.topics {
			list.topics[topic] = true
		}
	}
	close(list.ready)
	_ = wait.For(c.ctx, topicListLife)
	c.topicListMu.Lock()
	defer c.topicListMu.Unlock()
	c.topicList = nil
	close(list.expired)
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
