package idempotency

import (
	"errors"

	"mqgateway/producerpool"
)

var (
	errRedisTimeout = errors.New("too many keys were waiting for Redis, so this one could not be checked by the deadline")
	errNoFinder     = errors.New("this kind of broker cannot look messages up")
)

func inProgress() *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeIdempotencyInProgress, Detail: "an earlier request with this " +
		"idempotency key had no result by the deadline, so this one was not sent; retry with the same key"}
}

func mismatch(maybeStored bool) producerpool.Result {
	result := producerpool.Result{Outcome: producerpool.NotStored, Err: &producerpool.Error{
		Code: producerpool.CodeIdempotencyMismatch, Field: "idempotency_key",
		Detail: "it was used for a message with another payload or key, so this one was not sent; " +
			"repeat that message exactly, or give this one an idempotency key of its own",
	}}
	if maybeStored {
		result.Outcome = producerpool.Unknown
	}
	return result
}

func predecessorFailed() *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodePredecessorFailed, Detail: "an earlier message with this key " +
		"failed or had no answer, so this one was held back to keep their order; send both again"}
}

func undecided(cause error) *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeOutcomeUnknown, Detail: "an earlier attempt with this idempotency " +
		"key may have been stored, and nothing was sent now: " + cause.Error() + "; retry with the same key"}
}

// unverifiable is undecided where retries may never end it, since the broker to ask may never come back.
func unverifiable(cause error) *producerpool.Error {
	err := undecided(cause)
	err.Detail += ". If that does not end, add on_unknown=resend, which sends it again and may store a second copy"
	return err
}

// keepUnknown reports a failed resend as unknown, because the earlier attempt may have been stored.
func keepUnknown(result producerpool.Result, maybeStored bool) producerpool.Result {
	if maybeStored && result.Outcome == producerpool.NotStored {
		result.Outcome, result.Err = producerpool.Unknown, undecided(result.Err)
	}
	return result
}
