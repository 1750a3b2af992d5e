package inspect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

	"mqgateway/internal/backend"
	"mqgateway/internal/text"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// ErrOutputClosed means that the output's reader has gone, as in `gateway tail orders | head`.
var ErrOutputClosed = errors.New("the output was closed")

type printer struct {
	Topic
	undecodable int
}

// An entry is a message under the names of the HTTP interface.
type entry struct {
	ID               string            `json:"id,omitempty"`
	Topic            string            `json:"topic"`
	Partition        *int              `json:"partition,omitempty"`
	Broker           string            `json:"broker"`
	Queue            *int              `json:"queue,omitempty"`
	Offset           *int64            `json:"offset,omitempty"`
	MessageID        string            `json:"message_id,omitempty"`
	StoredAt         string            `json:"stored_at,omitempty"`
	Key              string            `json:"key,omitempty"`
	Tag              string            `json:"tag,omitempty"`
	LookupKeys       []string          `json:"lookup_keys,omitempty"`
	Properties       map[string]string `json:"properties,omitempty"`
	SystemProperties map[string]string `json:"system_properties,omitempty"`
	// An entry has Text, or Base64, or Error and the stored bytes.
	Text      *string `json:"text,omitempty"`
	Base64    []byte  `json:"base64,omitempty"`
	Error     string  `json:"error,omitempty"`
	RawBase64 []byte  `json:"raw_base64,omitempty"`
}

func (p *printer) print(m backend.StoredMessage, partition int) error {
	if m.Undecodable != nil {
		p.undecodable++
		place := cmp.Or(m.Position, fmt.Sprintf("offset %d in queue %d of broker %q", m.Offset, m.Queue, m.Broker))
		p.Notify(fmt.Sprintf("%s cannot be decoded: %v", place, m.Undecodable))
	}
	e, render := p.describe(m, partition), (*entry).text
	if p.JSON {
		render = (*entry).json
	}
	line, err := render(e)
	if err != nil {
		return err
	}
	if _, err = p.Output.Write(line); errors.Is(err, syscall.EPIPE) {
		return ErrOutputClosed
	}
	return err
}

func (p *printer) describe(m backend.StoredMessage, partition int) *entry {
	e := &entry{
		ID: m.ID, Topic: p.Name, Broker: cmp.Or(m.Owner, m.Broker), MessageID: m.Position,
		Key: m.Key, Tag: m.Tag, LookupKeys: m.LookupKeys, Properties: m.Properties, SystemProperties: m.SystemProperties,
	}
	if m.Position == "" {
		e.Queue, e.Offset = &m.Queue, &m.Offset
	}
	if partition != backend.NoPartition {
		e.Partition = &partition
	}
	if !m.StoredAt.IsZero() {
		e.StoredAt = m.StoredAt.UTC().Format(timeLayout)
	}
	switch {
	case m.Undecodable != nil:
		e.Error, e.RawBase64 = m.Undecodable.Error(), m.Body
	case utf8.Valid(m.Body):
		e.Text = new(string(m.Body))
	default:
		e.Base64 = m.Body
	}
	return e
}

func (e *entry) json() ([]byte, error) { return jsonLine(e) }

// jsonLine also escapes what JSON allows but a terminal would obey, such as DEL, C1 and bidi controls.
func jsonLine(value any) ([]byte, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	line := make([]byte, 0, plain.Len())
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	return line, nil
}

func (e *entry) text() ([]byte, error) {
	var words []string
	add := func(name, value string) {
		if value != "" {
			words = append(words, word(name)+"="+word(value))
		}
	}
	if e.StoredAt != "" {
		words = append(words, e.StoredAt)
	}
	if e.Partition != nil {
		add("partition", strconv.Itoa(*e.Partition))
	}
	add("broker", e.Broker)
	if e.Queue != nil {
		add("queue", strconv.Itoa(*e.Queue))
		add("offset", strconv.FormatInt(*e.Offset, 10))
	}
	add("message_id", e.MessageID)
	add("id", e.ID)
	add("key", e.Key)
	add("tag", e.Tag)
	for _, key := range e.LookupKeys {
		add("lookup_keys", key)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Properties)) {
		add("prop."+name, e.Properties[name])
	}
	add("error", e.Error)
	if e.Text != nil {
		words = append(words, "|", text.Line(*e.Text))
	} else if e.Base64 != nil {
		words = append(words, "|", text.Line(string(e.Base64)))
	}
	return []byte(strings.Join(words, " ") + "\n"), nil
}

// word quotes text that could be mistaken for another field, or for the payload.
func word(text string) string {
	if quoted := strconv.Quote(text); len(quoted) != len(text)+2 || strings.ContainsAny(text, " =|") {
		return quoted
	}
	return text
}
