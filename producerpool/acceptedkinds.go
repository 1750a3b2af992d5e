package producerpool

import "slices"

// acceptedKinds lists the kinds of message that one broker has stored singly, since the topic's
// route was last fetched. Only those may share a batch, because a broker skips some checks on batches.
type acceptedKinds []int

func (a acceptedKinds) mayBatch(m *Message) bool {
	return m.encoded.Kind == 0 || slices.Contains(a, m.encoded.Kind)
}

// note records a broker's verdict on a message that was sent singly.
func (a *acceptedKinds) note(m *Message, v *Verdict) {
	switch {
	case v.Outcome == Stored && !a.mayBatch(m):
		*a = append(*a, m.encoded.Kind)
	case v.Outcome == NotStored && v.Retry != RetryLater:
		*a = slices.DeleteFunc(*a, func(kind int) bool { return kind == m.encoded.Kind })
	}
}
