package idempotency

import (
	"strconv"

	"mqgateway/internal/text"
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
	b = text.AppendQuoted(b, `{"sum":`, r.Sum)
	b = text.AppendNumber(b, `,"since":`, r.Since)
	b = text.AppendNumber(b, `,"delay":`, r.Delay)
	b = strconv.AppendBool(append(b, `,"doubted":`...), r.MaybeStored)
	if len(r.Brokers) > 0 {
		b = text.AppendQuoted(b, `,"brokers":[`, r.Brokers[0])
		for _, name := range r.Brokers[1:] {
			b = text.AppendQuoted(b, ",", name)
		}
		b = append(b, ']')
	}
	if s := r.Stored; s != nil {
		b = text.AppendNumber(b, `,"stored":{"partition":`, int64(s.Partition))
		b = text.AppendQuoted(b, `,"broker":`, s.Broker)
		b = text.AppendNumber(b, `,"queue":`, int64(s.Queue))
		b = text.AppendNumber(b, `,"offset":`, s.Offset)
		b = text.AppendNumber(b, `,"deliver_at":`, s.DeliverAt)
		b = appendUnlessEmpty(b, `,"unconfirmed":`, s.Unconfirmed)
		b = appendUnlessEmpty(b, `,"recall":`, s.Recall)
		b = appendUnlessEmpty(b, `,"position":`, s.Position)
		b = append(b, '}')
	}
	return append(b, '}')
}

func appendUnlessEmpty(b []byte, prefix, value string) []byte {
	if value == "" {
		return b
	}
	return text.AppendQuoted(b, prefix, value)
}
