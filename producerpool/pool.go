// Package producerpool sends messages through one producer and one queue per partition. It routes,
// limits, batches and retries, and gives every message exactly one result.
//
// Within a layout, the messages of one key are stored in the order in which they were admitted.
// By default a message is sent again only if it is certain not to have been stored.
// A NotStored message never reaches a consumer.
package producerpool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

// Topics without traffic check for a new route every sweepEvery, or less often if there are more than
// sweptEachTime. No message waits for that: a send checks the route itself.
const sweepEvery, sweptEachTime = time.Second, 1000

// A Pool is the producers of all topics. It is safe for concurrent use.
type Pool struct {
	config Config
	memory budget
	// topics maps names to *topic. A send locks its own topic, and nothing wider.
	topics      sync.Map
	failed      atomic.Uint64
	unreachable unreachable
	losses      losses

	// admitting ends when Close begins.
	admitting     context.Context
	stopAdmitting context.CancelFunc

	// Every send runs under ctx, so that one caller's disconnect cannot fail another's messages.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// work leads to the idle workers.
	work        chan work
	idleWorkers atomic.Int32
}

// New starts a Pool. It connects to nothing until the first message.
func New(config Config) (*Pool, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	p := &Pool{config: config.withDefaults(), work: make(chan work)}
	p.losses.byTopic = map[string]*loss{}
	p.admitting, p.stopAdmitting = context.WithCancel(context.Background())
	p.memory.limit, p.memory.admitting = p.config.MaxPendingBytes, p.admitting
	p.memory.join("") // Never left, so that reserving for no topic allocates no share.
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.sweep)
	return p, nil
}

// Settings returns the topic's settings, which must not be changed.
func (p *Pool) Settings(topic string) *TopicConfig {
	if t := p.topic(topic); t != nil {
		return t.checked.Load().TopicConfig
	}
	return p.config.Topic(topic)
}

// Reconfigure asks Config.Topic again for the topics in use. Pending messages stay, even above a lower limit.
// A topic's KeyHash and KeyProperty must stay the same.
func (p *Pool) Reconfigure() {
	for t := range p.allTopics {
		t.readSettings()
	}
}

func (p *Pool) checkedSettings(topic string) (*TopicConfig, *Error) {
	if t := p.topic(topic); t != nil {
		checked := t.checked.Load()
		return checked.TopicConfig, checked.fault
	}
	settings := p.config.Topic(topic)
	return settings, checkSettings(settings)
}

func checkSettings(settings *TopicConfig) *Error {
	if err := settings.Validate(); err != nil {
		return &Error{Code: CodeInvalidRequest, Detail: "the topic's settings cannot work: " + err.Error()}
	}
	return nil
}

// Prepare checks a message and gives it its id, without any I/O. The error is an *Error.
// Publish prepares what is not prepared yet, so this is for callers that want to skip
// the invalid messages of a request. A partition number is checked only if the route is in memory.
func (p *Pool) Prepare(topic string, m *Message) error {
	settings, err := p.checkedSettings(topic)
	if err != nil {
		return err
	}
	if err := p.prepare(topic, m, settings); err != nil {
		return err
	}
	if m.HasPartition {
		if snapshot := p.config.Routes.Peek(topic); snapshot != nil && len(snapshot.Route.Queues) > 0 {
			if err := checkPartition(m, len(snapshot.LayoutAt(time.Now()).Queues)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Pool) prepare(topic string, m *Message, settings *TopicConfig) *Error {
	switch {
	case m.published || m.encoded.ID != "" && m.topic != topic:
		return &Error{Code: CodeInvalidRequest, Detail: "the Message has been published already, or prepared for another topic; make a new one"}
	case m.encoded.ID != "":
		return nil
	case len(m.Payload) > settings.MaxMessageBytes && m.FromSpool == nil: // A spool's message met the limit of its time.
		return &Error{Code: CodeTooLarge, Detail: fmt.Sprintf("the payload has %d bytes, and the limit is %d; "+
			"send less, or raise --max-message-bytes", len(m.Payload), settings.MaxMessageBytes)}
	case m.HasPartition && m.Key != "":
		return &Error{Code: CodeInvalidRequest, Field: "partition", Detail: "the key decides the partition; send only one of the two"}
	case m.Key != "":
		sum, err := settings.KeyHash.sum(m.Key)
		if err != nil {
			return err
		}
		m.keySum = sum
	}
	encoded, err := p.config.Backend.Encode(topic, m, settings)
	if err != nil {
		return asError(err, CodeInvalidRequest)
	}
	m.encoded, m.topic = encoded, topic
	return nil
}

func checkPartition(m *Message, partitions int) *Error {
	if !m.HasPartition || m.Partition >= 0 && m.Partition < partitions {
		return nil
	}
	return &Error{Code: CodeInvalidRequest, Field: "partition", Detail: fmt.Sprintf(
		"%d is out of range; the topic has the partitions 0 to %d", m.Partition, partitions-1)}
}

// Publish sends a request's messages, and returns a result for each by the deadline.
// An error, always an *Error, means that the whole request was refused and nothing was sent.
// Once one message is admitted the others wait for room, whatever WhenFull says.
//
// The waits for memory and for a route end at the deadline, at Close, or with ctx.
// ctx does not withdraw an admitted message.
func (p *Pool) Publish(ctx context.Context, request *Request) ([]Result, error) {
	if len(request.Messages) == 0 {
		return nil, nil
	}
	if request.Spool {
		return nil, &Error{Code: CodeInvalidRequest, Field: "ack", Detail: "spooled needs a spool, and this gateway has none; start it with --spool-dir"}
	}
	settings, err := p.checkedSettings(request.Topic)
	if err != nil {
		return nil, err
	}
	for i := range request.Messages {
		if err := p.prepare(request.Topic, &request.Messages[i], settings); err != nil {
			return nil, err
		}
	}
	c := newCall(request, settings)
	if err := p.submit(ctx, request, c); err != nil {
		c.memory.Release()
		return nil, err
	}
	for i := range request.Messages {
		request.Messages[i].published = true
	}
	c.answered.Wait()
	return c.answer, nil
}

func (p *Pool) submit(ctx context.Context, request *Request, c *call) *Error {
	if p.admitting.Err() != nil {
		return shuttingDown()
	}
	// Memory comes first, so that messages count against the budget while they wait for a route.
	if err := c.charge(ctx, &p.memory, request); err != nil {
		if t := p.topic(request.Topic); t != nil {
			t.countRefusal(c, err)
		}
		return err
	}
	snapshot, err := p.route(ctx, request.Topic, c.deadline)
	if err != nil {
		return err
	}
	for {
		if removed, err := p.topicFor(request.Topic).submit(c, snapshot); !removed {
			return err
		}
	}
}

func (p *Pool) route(ctx context.Context, topic string, deadline time.Time) (*routecache.Snapshot, *Error) {
	if snapshot := p.config.Routes.Current(topic); snapshot != nil && len(snapshot.Route.Queues) > 0 {
		return snapshot, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(p.admitting, cancel)()
	snapshot, err := p.config.Routes.Get(ctx, topic)
	if p.admitting.Err() != nil {
		return nil, shuttingDown()
	}
	return snapshot, RouteError(err)
}

// RouteError gives an error of the route cache its Code. It returns nil for nil.
func RouteError(err error) *Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, routecache.ErrNotFound):
		return &Error{Code: CodeTopicNotFound, Detail: err.Error()}
	case errors.Is(err, routecache.ErrTooManyTopics):
		return &Error{Code: CodeTooManyTopics, Detail: err.Error()}
	case errors.Is(err, routecache.ErrClosed):
		return shuttingDown()
	default:
		return asError(err, CodeNameServerUnreachable)
	}
}

func asError(err error, otherwise Code) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Code: otherwise, Detail: err.Error()}
}

func shuttingDown() *Error {
	return &Error{Code: CodeShuttingDown, Detail: "the gateway is shutting down; send the message again once it is back"}
}

func (p *Pool) topic(name string) *topic {
	value, _ := p.topics.Load(name)
	t, _ := value.(*topic)
	return t
}

func (p *Pool) topicFor(name string) *topic {
	if t := p.topic(name); t != nil {
		return t
	}
	share := p.memory.join(name)
	value, loaded := p.topics.LoadOrStore(share.topic, newTopic(p, share))
	if loaded {
		p.memory.leave(share)
	} else {
		value.(*topic).readSettings() // A Reconfigure may just have missed it.
	}
	return value.(*topic)
}

func (p *Pool) allTopics(yield func(*topic) bool) {
	for _, value := range p.topics.Range {
		if !yield(value.(*topic)) {
			return
		}
	}
}

// sweep lets idle topics cut over on time, removes those that the route cache has dropped, and logs losses.
func (p *Pool) sweep() {
	for owed := 0; wait.For(p.ctx, sweepEvery) == nil; {
		if owed = max(owed-sweptEachTime, 0); owed == 0 {
			for t := range p.allTopics {
				t.sweep()
				owed++
			}
		}
		p.losses.log(p.config.Logger)
	}
	p.losses.log(p.config.Logger)
	close(p.work) // Close has removed every topic, so no attempt can start.
}

// Close stops admitting, and waits until every admitted message has its result. If ctx ends first,
// queued messages fail, messages in flight become Unknown, and the error says how many there were.
func (p *Pool) Close(ctx context.Context) error {
	p.stopAdmitting()
	var drains []<-chan struct{}
	for t := range p.allTopics {
		if drained := t.beginDrain(); drained != nil {
			drains = append(drains, drained)
		}
	}
	for _, drained := range drains {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
	abandoned := 0
	for t := range p.allTopics {
		abandoned += t.failPending()
	}
	p.cancel()
	p.running.Wait()
	if abandoned > 0 {
		return fmt.Errorf("%d messages were still pending when the drain ended: %w", abandoned, context.Cause(ctx))
	}
	return nil
}
