package producerpool

import (
	"context"
	"slices"
	"sync"
)

// maxPipelined bounds the requests of a pipelined attempt.
const maxPipelined = 32

// An attempt is the messages that a partition has in flight. A broker reorders pipelined requests,
// so the next attempt starts only when this one has ended. A caller's deadline does not end it.
type attempt struct {
	Batch
	items     []*item
	partition int
	// keyed is set while the attempt has keyed messages, and its layout is still the current one.
	keyed bool
	// pipelined is set if each message is a request of its own. Otherwise they form one request.
	pipelined bool
	// verdicts has one for each request.
	verdicts []Verdict
}

// canPipeline is false for an item that would make a pipelined attempt too long, or could overtake another of its key.
func (a *attempt) canPipeline(it *item) bool {
	sameKey := func(m *Message) bool { return m.Keyed() && it.message.Keyed() && m.Key == it.message.Key }
	return !a.pipelined || len(a.Messages) < maxPipelined && !slices.ContainsFunc(a.Messages, sameKey)
}

func (a *attempt) send(ctx context.Context, sender Sender) {
	if !a.pipelined {
		a.verdicts = append(a.verdicts, sender.Send(ctx, &a.Batch))
		return
	}
	a.verdicts = append(a.verdicts, make([]Verdict, len(a.Messages))...)
	var sends sync.WaitGroup
	for i := range a.Messages {
		single := a.Batch
		single.Messages, single.Deadlines = a.Messages[i:i+1], a.Deadlines[i:i+1]
		sends.Go(func() { a.verdicts[i] = sender.Send(ctx, &single) })
	}
	sends.Wait()
}

// request returns the verdict on message i, the number of messages in its request, and its place among them.
func (a *attempt) request(i int) (v *Verdict, messages, place int) {
	v, messages, place = &a.verdicts[0], len(a.items), i
	if a.pipelined {
		v, messages, place = &a.verdicts[i], 1, 0
	}
	if v.Each != nil {
		return &v.Each[place], messages, 0
	}
	return v, messages, place
}

// worst returns the worst verdict: Unknown, then NotStored, then Stored.
func (a *attempt) worst() (worst *Verdict) {
	for i := range a.items {
		if v, _, _ := a.request(i); worst == nil || v.Outcome < worst.Outcome {
			worst = v
		}
	}
	return worst
}

func (a *attempt) reset() {
	clear(a.items)
	clear(a.Messages)
	clear(a.verdicts)
	a.items, a.Messages, a.Deadlines, a.verdicts, a.keyed = a.items[:0], a.Messages[:0], a.Deadlines[:0], a.verdicts[:0], false
}
