package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"
)

// A Queue is one queue of one broker.
type Queue struct {
	Broker string
	ID     int
}

// A Message is a stored message as the official Java consumer sees it.
type Message struct {
	Queue  Queue
	Offset int64
	ID     string
	// Body is decompressed.
	Body       []byte
	Properties map[string]string
	StoredAt   time.Time
}

// A Command is a request or a reply of RocketMQ's remoting protocol.
type Command struct {
	Code   int               `json:"code"`
	Remark string            `json:"remark,omitempty"`
	Fields map[string]string `json:"fields,omitempty"`
	Body   []byte            `json:"body,omitempty"`
}

// Read returns every message of a topic, by broker, queue and offset. It includes all that was
// acknowledged before the call, or fails: it first waits for the brokers to index what they hold.
func (c *Cluster) Read(ctx context.Context, topic string) ([]Message, error) {
	if err := c.awaitReadable(ctx); err != nil {
		return nil, err
	}
	return ask[Message](ctx, c.client, request{Op: "read", Topic: topic})
}

// Count is the number of messages that Read would return, without fetching them.
func (c *Cluster) Count(ctx context.Context, topic string) (int64, error) {
	if err := c.awaitReadable(ctx); err != nil {
		return 0, err
	}
	return askOne[int64](ctx, c.client, request{Op: "count", Topic: topic})
}

// SelectByHash returns the queue that Java's SelectMessageQueueByHash picks for each String key.
func (c *Cluster) SelectByHash(ctx context.Context, topic string, keys []string) ([]Queue, error) {
	return ask[Queue](ctx, c.client, request{Op: "selectString", Topic: topic, Keys: keys})
}

// SelectByLongHash is SelectByHash for Long keys.
func (c *Cluster) SelectByLongHash(ctx context.Context, topic string, keys []int64) ([]Queue, error) {
	r := request{Op: "selectLong", Topic: topic}
	for _, key := range keys {
		r.Keys = append(r.Keys, strconv.FormatInt(key, 10))
	}
	return ask[Queue](ctx, c.client, r)
}

// Call sends any request to one of the cluster's servers through the Java client, and returns the reply whatever its code.
func (c *Cluster) Call(ctx context.Context, address string, command Command) (Command, error) {
	return askOne[Command](ctx, c.client, request{Op: "call", Address: address, Command: &command})
}

// A javaClient talks to java/OfficialClient.java, which describes the protocol.
type javaClient struct {
	process *Process

	mu       sync.Mutex // One exchange at a time.
	requests *json.Encoder
	answers  *json.Decoder
}

type request struct {
	Op      string   `json:"op"`
	Topic   string   `json:"topic,omitempty"`
	Keys    []string `json:"keys,omitempty"`
	Hash    string   `json:"hash,omitempty"`
	Count   int      `json:"count,omitempty"`
	Address string   `json:"address,omitempty"`
	Command *Command `json:"command,omitempty"`
}

func (j *javaClient) start(ctx context.Context, cmd *exec.Cmd) error {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	j.process.lab.onClose(func() { requests.Close() })
	answers, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	j.process.lab.onClose(func() { answers.Close() })
	j.requests, j.answers = json.NewEncoder(requests), json.NewDecoder(answers)

	cmd.Stdin, cmd.Stdout = stdin, stdout
	return j.process.launch(ctx, cmd, j.process.printed("client ready"))
}

// ask runs one exchange. An exchange that has begun is finished even if ctx ends, so that
// the next one does not read its answer. The Java side's time-outs bound it.
func ask[T any](ctx context.Context, j *javaClient, r request) ([]T, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	broken := func(err error) error { return fmt.Errorf("talk to the Java client: %w\n%s", err, j.process.LogTail()) }
	if err := j.requests.Encode(r); err != nil {
		return nil, broken(err)
	}
	var items []T
	for {
		var line struct {
			Item  T
			Done  bool
			Error string
		}
		switch err := j.answers.Decode(&line); {
		case err != nil:
			return nil, broken(err)
		case line.Error != "":
			return nil, fmt.Errorf("the Java client's %s failed: %s", r.Op, line.Error)
		case line.Done:
			return items, nil
		}
		items = append(items, line.Item)
	}
}

func askOne[T any](ctx context.Context, j *javaClient, r request) (item T, err error) {
	items, err := ask[T](ctx, j, r)
	if err != nil {
		return item, err
	}
	if len(items) != 1 {
		return item, errors.New("the Java client did not give exactly one answer to " + r.Op)
	}
	return items[0], nil
}
