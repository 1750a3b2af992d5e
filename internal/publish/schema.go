package publish

import (
	"errors"
	"fmt"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/internal/schema"
)

// checkSchema labels a mismatch as a fault of the field "payload".
func (b *builder) checkSchema(payload []byte) *api.Problem {
	deadline := b.waitUntil()
	err := b.rules.Schema.Check(payload, deadline, func(bytes int64, needed bool) (func(), error) {
		if limit := b.pipeline.budget / 2; bytes > limit {
			return nil, api.NewFieldProblem(api.CodeTooLarge, api.FieldError{Field: "payload", Detail: fmt.Sprintf(
				"needs %d bytes of memory for its schema check, and a topic can use %d; send less, or raise --max-pending-bytes", bytes, limit)})
		}
		until, inStream := deadline, b.deadline.IsZero()
		if !needed {
			until = time.Now()
		}
		memory, err := b.pipeline.config.Pool.Reserve(b.ctx, b.Topic, bytes, until, needed && inStream)
		return memory.Release, err
	})
	if mismatch, ok := errors.AsType[schema.MismatchError](err); ok {
		return Invalid("payload", mismatch.Error())
	}
	if errors.Is(err, body.ErrDeadline) {
		return api.NewProblem(api.CodeDeadlineExceeded, "the timeout passed before the payload was checked against the topic's schema; send less, or allow a longer timeout")
	}
	return ProblemOf(err)
}
