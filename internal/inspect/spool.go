package inspect

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"mqgateway/internal/backend"
	"mqgateway/internal/spool"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
)

// A Spool is the directory that the spool commands work on.
type Spool struct {
	Dir    string
	Output io.Writer
	// Notify gets lines for people, apart from the output.
	Notify func(string)
}

func checkSpool(setup Setup) backend.Finding {
	if err := spool.Path(setup.SpoolDir).Diagnose(spool.Owner{Broker: setup.Client.Name(), Namespace: setup.Namespace}); err != nil {
		return backend.Failed.For("spool", "%v", err)
	}
	return backend.Passed.For("spool", "this user can keep a spool in %s", setup.SpoolDir)
}

// open calls use with the spool's files. With lock, it fails while a gateway runs on them.
func (s Spool) open(lock bool, use func(*spool.Files) error) error {
	dir := spool.Path(s.Dir)
	if err := dir.Check(); err != nil {
		return err
	}
	if lock {
		held, err := dir.Lock()
		if err != nil {
			return err
		}
		defer held.Close()
	}
	var notifying sync.Mutex
	files, err := spool.ReadFiles(dir, func(topic string, count uint64, what string) {
		notifying.Lock()
		defer notifying.Unlock()
		s.Notify(fmt.Sprintf("%s: %s (%d)", topic, what, count))
	})
	if err != nil {
		return err
	}
	return use(files)
}

// List prints a line for each topic with messages or dead letters.
func (s Spool) List(asJSON bool) error {
	return s.open(false, func(files *spool.Files) error {
		var listed []spool.TopicStats
		for _, topic := range files.Topics() {
			stats, err := files.Stats(topic)
			if err != nil {
				return err
			}
			if stats.Messages+stats.DeadLetters > 0 {
				listed = append(listed, stats)
			}
		}
		switch {
		case asJSON:
			return s.listJSON(listed)
		case len(listed) == 0:
			s.Notify("the spool is empty")
			return nil
		}
		table := tabwriter.NewWriter(s.Output, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "TOPIC\tMESSAGES\tBYTES\tOLDEST\tDEAD LETTERS") // Flush returns the error.
		for _, t := range listed {
			_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%v\t%d\n", text.Line(t.Topic), t.Messages, t.Bytes, t.Oldest.Round(time.Second), t.DeadLetters)
		}
		return table.Flush()
	})
}

func (s Spool) listJSON(listed []spool.TopicStats) error {
	for _, t := range listed {
		err := writeJSON(s.Output, struct {
			Topic         string  `json:"topic"`
			Messages      int64   `json:"messages"`
			Bytes         int64   `json:"bytes"`
			OldestSeconds float64 `json:"oldest_seconds"`
			DeadLetters   int64   `json:"dead_letters"`
		}{t.Topic, t.Messages, t.Bytes, float64(t.Oldest.Milliseconds()) / 1000, t.DeadLetters})
		if err != nil {
			return err
		}
	}
	return nil
}

func writeJSON(output io.Writer, value any) error {
	line, err := jsonLine(value)
	if err == nil {
		_, err = output.Write(line)
	}
	return err
}

// A streamLine is a message as /stream takes it.
type streamLine struct {
	Key            string            `json:"key,omitempty"`
	Partition      *int              `json:"partition,omitempty"`
	Tag            string            `json:"tag,omitempty"`
	LookupKeys     []string          `json:"lookup_keys,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
	IdempotencyKey string            `json:"idempotency_key,omitempty"`
	DeliverAt      time.Time         `json:"deliver_at,omitzero"`
	DelayLevel     int               `json:"delay_level,omitempty"`
	Text           string            `json:"text,omitempty"`
	Base64         []byte            `json:"base64,omitempty"`
}

func streamLineOf(m *producerpool.Message) streamLine {
	line := streamLine{
		Key: m.Key, Tag: m.Tag, LookupKeys: m.LookupKeys, Properties: map[string]string{},
		IdempotencyKey: m.IdempotencyKey, DeliverAt: m.DeliverAt.UTC(), DelayLevel: m.DelayLevel,
	}
	if m.HasPartition {
		line.Partition = &m.Partition
	}
	for _, p := range m.Properties {
		line.Properties[p.Name] = p.Value
	}
	if utf8.Valid(m.Payload) {
		line.Text = string(m.Payload)
	} else {
		line.Base64 = m.Payload
	}
	return line
}

// Dead prints a topic's dead letters, and tells their ids and causes. It removes them only once all are printed.
func (s Spool) Dead(topic string, remove bool) error {
	return s.open(remove, func(files *spool.Files) error {
		output, count := bufio.NewWriter(s.Output), 0
		if slices.Contains(files.Topics(), topic) {
			err := files.EachDead(topic, func(r *spool.Record, m *producerpool.Message) error {
				count++
				cause := r.Cause
				if cause == "" {
					cause = "there was no space to keep the cause; the gateway's log has it"
				}
				s.Notify(fmt.Sprintf("line %d, id %s, accepted %s: %s", count, r.ID, r.Accepted.UTC().Format(timeLayout), cause))
				return writeJSON(output, streamLineOf(m))
			})
			if err == nil {
				err = output.Flush()
			}
			if err == nil && remove {
				err = files.ClearDead(topic)
			}
			if err != nil {
				return err
			}
		}
		if count == 0 {
			s.Notify(fmt.Sprintf("the topic %s has no dead letters; `gateway spool list` shows the topics", topic))
		} else if remove {
			s.Notify(fmt.Sprintf("dead letters removed: %d", count))
		}
		return nil
	})
}

// Drop says how much a topic has spooled, and discards that if it is confirmed.
func (s Spool) Drop(topic string, confirmed bool) error {
	return s.open(true, func(files *spool.Files) (err error) {
		var stats spool.TopicStats
		if slices.Contains(files.Topics(), topic) {
			if stats, err = files.Stats(topic); err != nil {
				return err
			}
		}
		if stats.Messages == 0 {
			return fmt.Errorf("the topic %s has no spooled messages; `gateway spool list` shows the topics", topic)
		}
		_, err = fmt.Fprintf(s.Output, "The topic %s has %d undelivered messages, in %d bytes of files. The oldest was accepted %v ago.\n",
			text.Line(topic), stats.Messages, stats.Bytes, stats.Oldest.Round(time.Second))
		switch {
		case err != nil:
			return err
		case !confirmed:
			return fmt.Errorf("nothing was dropped; add --yes to discard these %d messages for good", stats.Messages)
		}
		if err = files.Drop(topic); err == nil {
			_, err = fmt.Fprintln(s.Output, "They are discarded.")
		}
		return err
	})
}
