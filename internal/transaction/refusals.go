package transaction

import (
	"errors"
	"fmt"

	"mqgateway/api"
	"mqgateway/producerpool"
)

func mismatch() *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeIdempotencyMismatch, Field: "transaction", Detail: "it was used for another " +
		"payload or key, or by another application, so this message is not part of it; repeat that message exactly, or use a new ID"}
}

func tooManyOpen(limit int) *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeMemoryFull, Detail: fmt.Sprintf("this sidecar holds %d open transactions "+
		"that are not in Redis; commit or roll back some, and check --transaction-check-url and --redis", limit)}
}

func maybePrepared(cause *producerpool.Error) *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeOutcomeUnknown, Detail: "the transaction may have been prepared; repeat the request, " +
		"which stores no second copy, or roll it back. The cause: " + cause.Error()}
}

// unconfirmed explains a commit that is decided, and not known to be stored.
func unconfirmed(cause error) error {
	switch {
	case errors.Is(cause, errConflicts):
		return cause
	case errors.Is(cause, errNoHalf):
		return fmt.Errorf("the commit is recorded, but %w", cause)
	case isHalfMissing(cause):
		return fmt.Errorf("the commit is recorded, but %w. Prepare it again, which also commits it", cause)
	default:
		return fmt.Errorf("the commit is recorded, and the gateway goes on trying; repeat it to learn the result. The cause: %w", cause)
	}
}

func unconfirmedRollback(cause error) error {
	return fmt.Errorf("the rollback is recorded, and stands unless the transaction was committed at another sidecar. "+
		"Redis does not answer, and looking for the message failed: %w", cause)
}

// problem never promises that the message is not stored.
func (c *Coordinator) problem(k key, code api.Code, detail string) *api.Problem {
	problem := api.NewProblem(code, detail)
	problem.Outcome, problem.ID = api.OutcomeUnknown, c.messageID(k)
	return problem
}

func (c *Coordinator) notFound(k key, v view) *api.Problem {
	if v.alone {
		return c.problem(k, api.CodeOutcomeUnknown, "Redis does not answer, and this sidecar does not know the transaction; "+
			"repeat the request, best at the sidecar that prepared it. Otherwise a check-back settles it")
	}
	return c.problem(k, api.CodeTransactionNotFound, fmt.Sprintf("there is no record of this transaction in this topic; check both names. "+
		"A decision is kept for --transaction-window (%v), and only Redis shares it between sidecars and restarts. "+
		"If it was prepared and is undecided, a check-back settles it", c.config.Window))
}

func (c *Coordinator) decidedOtherwise(k key, v view) *api.Problem {
	if v.State != rolledBack {
		return c.problem(k, api.CodeTransactionDecided, "the transaction has been committed, and its message cannot be taken back")
	}
	problem := c.problem(k, api.CodeTransactionDecided, "the caller has rolled the transaction back; prepare the message under a new ID")
	if len(v.Tried) == 0 && !v.alone {
		problem.Outcome = api.OutcomeNotStored
	}
	return problem
}
