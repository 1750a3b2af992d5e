// Package inspect holds the commands that look at a cluster or a gateway: tail, find, doctor and probe.
// They store nothing, commit no offset and create no topic.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"mqgateway/internal/backend"
	"mqgateway/internal/wait"
	"mqgateway/routecache"
)

const (
	pollEvery      = 200 * time.Millisecond
	discoverEvery  = time.Second
	newTopicWait   = 2 * time.Second
	requestTimeout = 10 * time.Second
)

// A Topic is what is read, and where it is printed.
type Topic struct {
	Client backend.Client
	Name   string
	// KeyProperty and KeyHold are the gateway's settings for the topic.
	KeyProperty string
	KeyHold     time.Duration

	// Output gets a line for each message, and nothing else.
	Output io.Writer
	JSON   bool
	// Notify gets everything else that the user should know. Its text may be unsafe on a terminal.
	Notify func(string)
}

func (t Topic) settings() backend.Topic {
	return backend.Topic{Name: t.Name, KeyProperty: t.KeyProperty}
}

// Options say which messages Tail prints.
type Options struct {
	// Each partition begins at its oldest message with FromStart, or else at Since unless that is zero, or else Last messages before its end.
	FromStart bool
	Since     time.Time
	Last      int
	// Key and Tag, unless they are "", choose among those messages.
	Key, Tag string
	// Follow goes on until the context ends. Errors go to Notify, and do not stop it.
	Follow bool
}

type tailer struct {
	*printer
	Options

	brokers map[string]*broker
	// listed is set once the NameServers have said what the topic has. A queue found later is read from its start.
	listed bool
	// routeFault is the NameServers' last error that went to Notify.
	routeFault string
	// held counts the bytes of all readers' pages.
	held int
	// read counts the messages since the start, and chosen those that were printed.
	read, chosen int
	sawKey       bool
}

// choose never hides a message that cannot be decoded, since that may be one of those wanted.
func (t *tailer) choose(m *backend.StoredMessage) bool {
	if m.StoredAt.Before(t.Since) && !m.StoredAt.IsZero() {
		return false
	}
	t.read++
	key := m.Key
	if key == "" && t.KeyProperty == "KEYS" && len(m.LookupKeys) > 0 {
		key = m.LookupKeys[0] // RocketMQ then stores the key as the first look-up key.
	}
	t.sawKey = t.sawKey || key != ""
	chosen := m.Undecodable != nil || (t.Key == "" || key == t.Key) && (t.Tag == "" || m.Tag == t.Tag)
	if chosen {
		t.chosen++
	}
	return chosen
}

// Tail prints the topic's messages merged by store time, with each partition's order kept.
// Unless it follows, it prints all that it can, and fails if anything could not be read or decoded.
func Tail(ctx context.Context, topic Topic, options Options) error {
	t := &tailer{printer: &printer{Topic: topic}, Options: options, brokers: map[string]*broker{}}
	if options.Follow {
		return t.follow(ctx)
	}
	holders, err := t.Client.Holders(ctx, t.Name, newTopicWait)
	if err == nil {
		t.adopt(holders)
		err = t.catchUp(ctx)
	}
	if ctx.Err() != nil {
		return errors.New("stopped before the last message")
	}
	if err != nil {
		return err
	}
	if t.Key != "" && t.read > 0 && !t.sawKey {
		t.Notify(fmt.Sprintf("none of the %d messages that were read has a key at all; if they were sent with one, check --key-property", t.read))
	} else if t.chosen == 0 && t.read > 0 && !t.FromStart {
		t.Notify(fmt.Sprintf("none of the %d messages that were read has that key or tag; go further back with -n, --since or --from-start", t.read))
	}
	var faults []error
	for _, b := range t.sortedBrokers() {
		faults = append(faults, b.fault, b.Hidden)
	}
	if t.undecodable > 0 {
		faults = append(faults, fmt.Errorf("%d of the messages could not be decoded", t.undecodable))
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("the output is incomplete: %w", err)
	}
	return nil
}

func (t *tailer) follow(ctx context.Context) error {
	var discovered time.Time
	for ctx.Err() == nil {
		if len(t.brokers) == 0 || time.Since(discovered) >= discoverEvery {
			t.discover(ctx)
			discovered = time.Now()
		}
		if err := t.catchUp(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		for _, b := range t.sortedBrokers() {
			b.announce(t.Notify)
		}
		_ = wait.For(ctx, pollEvery)
	}
	return nil
}

// discover keeps what is known when the NameServers fail, or have forgotten the topic.
func (t *tailer) discover(ctx context.Context) {
	var maxWait time.Duration
	if len(t.brokers) == 0 {
		maxWait = newTopicWait
	}
	holders, err := t.Client.Holders(ctx, t.Name, maxWait)
	fault := ""
	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		t.adopt(holders)
	case errors.Is(err, routecache.ErrNotFound):
		t.listed, fault = true, fmt.Sprintf("the cluster does not know the topic %q; waiting for it", t.Name)
	case t.routeFault != "" && t.listed:
		return
	default:
		fault = err.Error() + "; trying again"
	}
	if fault != "" && fault != t.routeFault {
		t.Notify(fault)
	}
	t.routeFault = fault
}

// adopt takes a new route. Like the gateway, it keeps the partition numbers while a broker is down for less than KeyHold.
func (t *tailer) adopt(holders []backend.Holder) {
	now, renumber := time.Now(), true
	for _, h := range holders {
		b := t.brokers[h.Broker.Name]
		if b == nil {
			b = &broker{readers: map[int]*reader{}}
			t.brokers[h.Broker.Name] = b
		}
		if b.Holder = h; h.Broker.Address != "" {
			b.seen = now
		}
	}
	for _, b := range t.brokers {
		if !b.seen.Equal(now) && now.Sub(b.seen) < t.KeyHold && !b.seen.IsZero() {
			renumber = false
		}
	}
	start := backend.CursorConfig{Topic: t.settings(), Last: t.Last, Since: t.Since, FromStart: t.FromStart || t.listed, Notify: t.Notify}
	for _, h := range holders {
		t.brokers[h.Broker.Name].assign(t.Client, start, renumber)
	}
	t.listed = true
}

func (t *tailer) sortedBrokers() []*broker {
	return slices.SortedFunc(maps.Values(t.brokers), func(a, b *broker) int { return cmp.Compare(a.Broker.Name, b.Broker.Name) })
}
