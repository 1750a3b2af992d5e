package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"mqgateway/api"
	"mqgateway/internal/publish"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
)

const maxTransactionBytes = 128

// Transactions ends the transactions that Config.Publisher has prepared. An error is a *api.Problem.
type Transactions struct {
	Commit, Rollback, State func(ctx context.Context, topic, transaction string) (api.Result, error)
}

// parseTransaction takes an ID as it is read from a file, too.
func parseTransaction(text string) (string, error) {
	const rule = "an ID has 1 to 128 letters, digits, _, -, . and :"
	id := publish.Trim(text)
	foreign := strings.IndexFunc(id, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.:", r)
	})
	switch {
	case foreign >= 0:
		return "", fmt.Errorf("contains %q; %s", []rune(id[foreign:])[0], rule)
	case id == "." || id == "..":
		return "", fmt.Errorf("is %q, which HTTP clients remove from a URL's path; choose another ID", id)
	case id == "" || len(id) > maxTransactionBytes:
		return "", fmt.Errorf("is %d characters long; %s", len(id), rule)
	}
	return id, nil
}

// checkTransaction refuses what a request that prepares cannot have.
func (s *server) checkTransaction(x *exchange, in *publish.Input) *api.Problem {
	var errs publish.Errors
	refuse := func(given bool, field, why string) {
		if given {
			errs.Add(field, errors.New("cannot be given together with transaction, "+why+"; leave it out"))
		}
	}
	const neverDelivered, repeatable = "because a broker never delivers such a message", "whose ID makes a repeat harmless already"
	refuse(in.Fields.Delay != nil, "delay", neverDelivered)
	refuse(in.Fields.DeliverAt != nil, "deliver_at", neverDelivered)
	refuse(in.Fields.DelayLevel != nil, "delay_level", neverDelivered)
	refuse(in.Fields.IdempotencyKey != "", "idempotency_key", repeatable)
	refuse(x.r.Header["Idempotency-Key"] != nil, "Idempotency-Key", repeatable)
	refuse(in.IdempotencyKeyFrom != nil, "idempotency_key_from", repeatable)
	refuse(in.Options.Ack != "" && in.Options.Ack != api.AckStored, "ack", "which must wait for a broker")
	refuse(in.Options.Reply == "none", "reply", "whose state the caller must read")
	in.Options.Ack = api.AckStored // The topic's default does not count.
	return cmp.Or(errs.Problem(), s.needTransactions())
}

func (s *server) needTransactions() *api.Problem {
	if s.Transactions != nil {
		return nil
	}
	return publish.Invalid("transaction", "needs a route at which the application says what became of a transaction; "+
		"start the gateway with --transaction-check-url and --transaction-group")
}

// mayBeStored marks a route about a message that an earlier request has sent. No refusal there can promise that it never appears.
func mayBeStored(x *exchange) *api.Problem {
	x.mayBeStored = true
	return nil
}

// transactionStep is the endpoint of one of the functions of Transactions.
func (s *server) transactionStep(step func(context.Context, string, string) (api.Result, error)) endpoint {
	return func(x *exchange) (reply, *api.Problem) {
		id, err := x.pathParameter("transaction")
		if err == nil {
			id, err = parseTransaction(id)
		}
		if err != nil {
			return reply{}, publish.Invalid("transaction", err.Error())
		}
		if problem := cmp.Or(x.refuseQuery(), s.needTransactions()); problem != nil {
			return reply{}, problem
		}
		result, err := step(x.context(), x.topic, id)
		if err != nil {
			x.mayBeStored = false // The step knows the outcome.
			return reply{}, publish.ProblemOf(err)
		}
		return s.success(&api.SendOptions{}, false, appendTransaction(x.buffer[:0], &result)), nil
	}
}

// appendTransaction writes the reply of every step.
func appendTransaction(b []byte, result *api.Result) []byte {
	b = text.AppendQuoted(b, `{"state":`, string(result.State))
	b = text.AppendQuoted(b, `,"id":`, result.ID)
	b = text.AppendQuoted(b, `,"topic":`, result.Topic)
	b = text.AppendQuoted(b, `,"transaction":`, result.Transaction)
	if result.Unconfirmed != "" {
		b = text.AppendQuoted(b, `,"unconfirmed":`, result.Unconfirmed)
	}
	return append(b, "}\n"...)
}

func (s *server) recall(x *exchange) (reply, *api.Problem) {
	var handle string
	errs := x.parseParameter("handle", func(value string) error { return publish.SetText(&handle, publish.Trim(value)) })
	switch problem := errs.Problem(); {
	case problem != nil:
		return reply{}, problem
	case handle == "":
		return reply{}, publish.Invalid("handle", "is missing; send the field recall of the scheduled message's reply as handle=")
	case s.Recall == nil:
		return reply{}, api.NewProblem(api.CodeUnsupportedByBroker, "this kind of broker cannot recall a message")
	}
	ctx, cancel := s.lookupContext(x)
	defer cancel()
	if err := s.Recall(ctx, x.topic, handle); err != nil {
		return reply{}, publish.ProblemOf(producerpool.RouteError(err))
	}
	answer, problem := s.jsonReply(api.Result{State: api.StateRecallRequested})
	return s.success(&api.SendOptions{}, true, answer.body), problem
}
