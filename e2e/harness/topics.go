package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Codes of RocketMQ's remoting protocol.
const (
	requestUpdateTopic             = 17
	requestUpdateTopics            = 18
	requestRoute                   = 105
	requestTopicStats              = 202
	requestDeleteTopicAtBroker     = 215
	requestDeleteTopicAtNameServer = 216
	replyTopicNotExist             = 17

	permRead      = 4
	permReadWrite = 6
)

const repeatAfter = 5 * time.Second

var maxOffset = regexp.MustCompile(`"maxOffset":(\d+)`)

// TopicConfig is a topic's shape on one broker.
type TopicConfig struct {
	WriteQueues int
	// ReadQueues defaults to WriteQueues. Keep the old number when shrinking, or Read cannot see the old queues.
	ReadQueues int
	ReadOnly   bool
	// Attributes are changes to a 5.x topic's attributes, such as "+message.type=FIFO,+cleanup.policy=COMPACTION".
	Attributes string
}

// CreateTopic creates or resizes a topic, with that many queues on each master.
func (c *Cluster) CreateTopic(ctx context.Context, topic string, queuesPerBroker int) error {
	for _, broker := range c.Brokers {
		if err := broker.SetTopic(ctx, topic, TopicConfig{WriteQueues: queuesPerBroker}); err != nil {
			return err
		}
	}
	return nil
}

// CreateTopics is CreateTopic for thousands, in one request to each broker. It needs RocketMQ 5.3.
func (c *Cluster) CreateTopics(ctx context.Context, topics []string, queuesPerBroker int) error {
	var list []map[string]any
	for _, topic := range topics {
		list = append(list, map[string]any{"topicName": topic, "readQueueNums": queuesPerBroker, "writeQueueNums": queuesPerBroker, "perm": permReadWrite})
	}
	body, err := json.Marshal(map[string]any{"topicConfigList": list})
	if err != nil {
		return err
	}
	for _, broker := range c.Brokers {
		if reply, err := c.Call(ctx, broker.Address(), Command{Code: requestUpdateTopics, Body: body}); err != nil || reply.Code != 0 {
			return errors.Join(fmt.Errorf("%s did not create the topics: %d %s", broker.Name, reply.Code, reply.Remark), err)
		}
	}
	return c.awaitRoute(ctx, topics[len(topics)-1], func(r route) error {
		if len(r.QueueDatas) < len(c.Brokers) {
			return fmt.Errorf("the route has only %+v", r.QueueDatas)
		}
		return nil
	})
}

// SetTopic creates or changes a topic on this broker, or on all of its Group, and returns when every NameServer shows it.
// It waits for servers that are down.
func (b *Broker) SetTopic(ctx context.Context, topic string, config TopicConfig) error {
	want := queueData{BrokerName: b.Name, WriteQueueNums: config.WriteQueues, ReadQueueNums: cmp.Or(config.ReadQueues, config.WriteQueues), Perm: permReadWrite}
	if config.ReadOnly {
		want.Perm = permRead
	}
	fields := topicFields(topic, want)
	if config.Attributes != "" {
		fields["attributes"] = config.Attributes
	}
	// A NameServer can miss a change that coincides with another, so it is repeated until it shows.
	return Await(ctx, func() error {
		if err := b.command(ctx, requestUpdateTopic, fields); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, repeatAfter)
		defer cancel()
		return b.cluster.awaitRoute(ctx, topic, func(r route) error {
			if !slices.Contains(r.QueueDatas, want) {
				return fmt.Errorf("the route has %+v, not %+v", r.QueueDatas, want)
			}
			return nil
		})
	})
}

func topicFields(topic string, shape queueData) map[string]string {
	return map[string]string{
		"topic": topic, "defaultTopic": "TBW102", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
		"readQueueNums": strconv.Itoa(shape.ReadQueueNums), "writeQueueNums": strconv.Itoa(shape.WriteQueueNums), "perm": strconv.Itoa(shape.Perm),
	}
}

// DeleteTopic removes a topic from every master and NameServer.
func (c *Cluster) DeleteTopic(ctx context.Context, topic string) error {
	fields := map[string]string{"topic": topic}
	var errs []error
	for _, broker := range c.Brokers {
		errs = append(errs, broker.command(ctx, requestDeleteTopicAtBroker, fields))
	}
	for _, nameServer := range c.NameServers {
		errs = append(errs, c.command(ctx, nameServer.Address(), requestDeleteTopicAtNameServer, fields))
	}
	return errors.Join(errs...)
}

// Indexed is the number of a topic's messages that the broker has indexed so far. Use it
// for many topics: Cluster.Count would wait for the index once for each.
func (b *Broker) Indexed(ctx context.Context, topic string) (messages int64, err error) {
	reply, err := b.cluster.Call(ctx, b.Address(), Command{Code: requestTopicStats, Fields: map[string]string{"topic": topic}})
	if err != nil || reply.Code == replyTopicNotExist {
		return 0, err
	}
	// The body is not JSON: its keys are objects.
	offsets := maxOffset.FindAllSubmatch(reply.Body, -1)
	if len(offsets) == 0 {
		return 0, fmt.Errorf("the broker gave no offsets of %s: code %d, %q", topic, reply.Code, reply.Remark)
	}
	for _, match := range offsets {
		offset, err := strconv.ParseInt(string(match[1]), 10, 64)
		if err != nil {
			return 0, err
		}
		messages += offset
	}
	return messages, nil
}

// TopicBrokers names, sorted, the brokers on which the NameServer lists a topic. It is empty for an unknown topic.
func (n *NameServer) TopicBrokers(ctx context.Context, topic string) ([]string, error) {
	r, err := n.route(ctx, topic)
	var names []string
	for _, queues := range r.QueueDatas {
		names = append(names, queues.BrokerName)
	}
	slices.Sort(names)
	return names, err
}

type route struct {
	QueueDatas  []queueData
	BrokerDatas []struct{ BrokerAddrs map[int]string }
}

type queueData struct {
	BrokerName                          string
	ReadQueueNums, WriteQueueNums, Perm int
}

func (n *NameServer) route(ctx context.Context, topic string) (r route, err error) {
	fields := map[string]string{"topic": topic, "acceptStandardJsonOnly": "true"}
	reply, err := n.cluster.Call(ctx, n.Address(), Command{Code: requestRoute, Fields: fields})
	switch {
	case err != nil:
		return r, err
	case reply.Code == replyTopicNotExist:
		return r, nil
	case reply.Code != 0:
		return r, fmt.Errorf("route of %s: code %d: %s", topic, reply.Code, reply.Remark)
	}
	err = json.Unmarshal(reply.Body, &r)
	return r, err
}

// awaitRoute waits until check accepts the topic's route at every NameServer.
func (c *Cluster) awaitRoute(ctx context.Context, topic string, check func(route) error) error {
	for _, nameServer := range c.NameServers {
		err := nameServer.await(ctx, func() error {
			r, err := nameServer.route(ctx, topic)
			if err != nil {
				return err
			}
			return check(r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// command is Call for a request that must succeed.
func (c *Cluster) command(ctx context.Context, address string, code int, fields map[string]string) error {
	reply, err := c.Call(ctx, address, Command{Code: code, Fields: fields})
	if err == nil && reply.Code != 0 {
		return fmt.Errorf("%s answered request %d with code %d: %s", address, code, reply.Code, reply.Remark)
	}
	return err
}
