package idempotency

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

func (c *claim) marshal() []byte {
	if c.record.Stored == nil {
		return c.record.marshal()
	}
	if c.text == nil {
		c.text = c.record.marshal()
	}
	return c.text
}

// marshal is faster than json.Marshal, which counts because each message needs two records.
func (r *record) marshal() []byte {
	b := make([]byte, 0, 192)
	b = appendText(b, `{"sum":`, r.Sum)
	b = appendNumber(b, `,"since":`, r.Since)
	b = appendNumber(b, `,"delay":`, r.Delay)
	b = strconv.AppendBool(append(b, `,"doubted":`...), r.MaybeStored)
	if len(r.Brokers) > 0 {
		b = appendText(b, `,"brokers":[`, r.Brokers[0])
		for _, name := range r.Brokers[1:] {
			b = appendText(b, ",", name)
		}
		b = append(b, ']')
	}
	if s := r.Stored; s != nil {
		b = appendNumber(b, `,"stored":{"partition":`, int64(s.Partition))
		b = appendText(b, `,"broker":`, s.Broker)
		b = appendNumber(b, `,"queue":`, int64(s.Queue))
		b = appendNumber(b, `,"offset":`, s.Offset)
		b = appendNumber(b, `,"deliver_at":`, s.DeliverAt)
		b = appendUnlessEmpty(b, `,"unconfirmed":`, s.Unconfirmed)
		b = appendUnlessEmpty(b, `,"recall":`, s.Recall)
		b = appendUnlessEmpty(b, `,"position":`, s.Position)
		b = append(b, '}')
	}
	return append(b, '}')
}

func appendNumber(b []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(b, prefix...), n, 10)
}

func appendText(b []byte, prefix, text string) []byte {
	b, _ = jsontext.AppendQuote(append(b, prefix...), text) // It fails for invalid UTF-8, which it has replaced.
	return b
}

func appendUnlessEmpty(b []byte, prefix, text string) []byte {
	if text == "" {
		return b
	}
	return appendText(b, prefix, text)
}
