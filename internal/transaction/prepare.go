package transaction

import (
	"context"
	"time"

	"mqgateway/api"
	"mqgateway/producerpool"
)

// Publish prepares a request's one message if that has a Transaction, and passes any other request on.
// The outcome of a success is the transaction's present state.
func (c *Coordinator) Publish(ctx context.Context, request *producerpool.Request) ([]producerpool.Result, error) {
	if len(request.Messages) != 1 || request.Messages[0].Transaction == "" {
		return c.config.Next.Publish(ctx, request)
	}
	m := &request.Messages[0]
	k := key{request.Topic, m.Transaction}
	v, send, err := c.claim(k, m)
	if err != nil {
		return nil, err
	}
	var results []producerpool.Result
	if send {
		if results, err = c.config.Next.Publish(ctx, request); err != nil || results[0].Outcome != producerpool.Stored {
			return c.failedToPrepare(k, results, err)
		}
		v, err = c.noteHalf(k, v.record, &results[0])
	} else {
		results = []producerpool.Result{{ID: c.messageID(k)}}
	}
	if err == nil {
		// A prepare goes on without the look-up, since its commit makes another.
		if confirmed, err := c.confirm(k, v); err == nil {
			v = confirmed
		}
	}
	if err == nil && v.State == committing {
		v, err = c.commitUntil(k, c.deadline(k, request.Deadline), "")
	}

	result := producerpool.Result{ID: results[0].ID, Unconfirmed: results[0].Unconfirmed, Outcome: producerpool.Prepared}
	switch {
	case err != nil:
		result.Outcome, result.Err = producerpool.Unknown, &producerpool.Error{Code: producerpool.CodeOutcomeUnknown, Detail: err.Error()}
	case v.State == committed:
		result.Outcome = producerpool.Committed
	case v.State == rolledBack:
		result.Outcome = producerpool.RolledBack
	}
	results[0] = result
	return results, nil
}

// claim ties the ID to the payload, and says whether a half message is needed. Concurrent prepares each
// send one. That does no harm, since only one is committed.
func (c *Coordinator) claim(k key, m *producerpool.Message) (v view, send bool, err error) {
	fresh := record{State: preparing, Group: c.config.Group, Sum: sumOf(m.Payload), KeySum: keySumOf(m.Key), Since: time.Now().UnixMilli()}
	var refusal *producerpool.Error
	v, err = c.store.update(k, func(r *record) bool {
		switch send, refusal = false, nil; {
		case !r.exists() && c.store.table.isFull():
			refusal = tooManyOpen(c.config.MaxRecords)
		case !r.exists():
			*r, send = fresh, true
		case r.Group != fresh.Group || r.Sum != fresh.Sum || r.KeySum != fresh.KeySum && r.KeySum != "":
			refusal = mismatch()
		default:
			send = !r.finished() && (r.Handle == "" || r.Missing)
		}
		if send {
			r.Sends++
		}
		return send
	})
	switch {
	case err != nil:
		return v, false, &producerpool.Error{Code: producerpool.CodeOutcomeUnknown, Detail: err.Error()}
	case refusal != nil:
		return v, false, refusal
	}
	return v, send, nil
}

func (c *Coordinator) noteHalf(k key, claimed record, half *producerpool.Result) (view, error) {
	first := false
	v, err := c.store.update(k, func(r *record) bool {
		if !r.exists() { // The record was lost meanwhile.
			*r = claimed
		}
		first = r.State == preparing
		if r.State == committed || r.Handle != "" && !r.Missing || r.Sum != claimed.Sum {
			return false
		}
		r.setHalf(half.Broker, half.Handle)
		return true
	})
	switch {
	case err != nil:
		return v, err
	case v.Sum != claimed.Sum: // Only a loss or an outage of Redis allows that.
		return v, mismatch()
	case first:
		c.config.OnState(k.topic, api.StatePrepared, ByCaller)
	}
	return v, nil
}

// failedToPrepare frees the ID, unless another prepare may have stored a half message.
func (c *Coordinator) failedToPrepare(k key, results []producerpool.Result, refusal error) ([]producerpool.Result, error) {
	cause := producerpool.RouteError(refusal)
	if refusal == nil {
		cause = results[0].Err
	}
	if refusal != nil || results[0].Outcome == producerpool.NotStored {
		v, err := c.store.update(k, func(r *record) bool {
			if r.Sends == 0 {
				return false
			}
			r.Sends--
			return true
		})
		if err == nil && !v.exists() {
			return results, refusal
		}
	}
	return []producerpool.Result{{Outcome: producerpool.Unknown, ID: c.messageID(k), Err: maybePrepared(cause)}}, nil
}
