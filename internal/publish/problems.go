package publish

import (
	"errors"
	"fmt"
	"slices"

	"mqgateway/api"
	"mqgateway/producerpool"
)

// The most errors that a reply lists for one message, and in all.
const (
	maxMessageErrors = 20
	maxReplyErrors   = 1000
)

const hintLargePayload = "send less, or raise --max-message-bytes"

// What can be wrong with any field. Each text follows the field's name.
var (
	ErrUnknownField = errors.New("is not known")
	ErrEmpty        = errors.New("is empty; give it a value, or leave it out")
	ErrGivenTwice   = errors.New("is given twice; send it once")
	ErrTooMany      = fmt.Errorf("has more than %d entries; move them into the payload", MaxEntries)
)

// Errors collects the errors of one message or query. It lists the first ones, and counts the rest.
type Errors struct {
	// firstOnly lists one error in place of maxMessageErrors.
	firstOnly bool
	listed    []api.FieldError
	omitted   int64
}

func (e *Errors) full() bool {
	return len(e.listed) == maxMessageErrors || e.firstOnly && len(e.listed) > 0
}

// Add does nothing if err is nil.
func (e *Errors) Add(field string, err error) {
	if err != nil {
		e.Append(api.FieldError{Field: Shorten(field), Detail: err.Error()})
	}
}

// Append adds errors that are worded already.
func (e *Errors) Append(more ...api.FieldError) {
	for _, one := range more {
		if e.full() {
			e.omitted++
		} else {
			e.listed = append(e.listed, one)
		}
	}
}

// AddUnknown adds a name that is not one of the known ones. The slow search for a suggestion runs only if the error is listed.
func (e *Errors) AddUnknown(name string, known []string) {
	if e.full() {
		e.omitted++
	} else {
		e.Add(name, fmt.Errorf("%w; %s", ErrUnknownField, suggest(name, known)))
	}
}

// Problem returns nil if there are no errors.
func (e *Errors) Problem() *api.Problem {
	if len(e.listed) == 0 {
		return nil
	}
	problem := api.NewFieldProblem(api.CodeInvalidRequest, e.listed...)
	problem.ErrorsOmitted = e.omitted
	return problem
}

// LimitErrors shortens the lists of errors in one reply, which has listed some already. Each message
// keeps its first error if it can. It returns how many of the results' errors are not listed.
func LimitErrors(results []api.Result, listed int) (omitted int64) {
	spare := maxReplyErrors - listed
	for _, result := range results {
		if result.Error != nil && len(result.Error.Errors) > 0 {
			spare--
		}
	}
	for _, result := range results {
		problem := result.Error
		if problem == nil || len(problem.Errors) == 0 {
			continue
		}
		keep := max(0, min(len(problem.Errors), 1+spare))
		if spare -= keep - 1; keep < len(problem.Errors) {
			problem.Detail = api.NewFieldProblem(problem.Code, problem.Errors[:max(keep, 1)]...).Detail
			problem.ErrorsOmitted += int64(len(problem.Errors) - keep)
			problem.Errors = problem.Errors[:keep]
		}
		omitted += problem.ErrorsOmitted
	}
	return omitted
}

// Relabel returns a copy of a problem in which change has been applied to each error.
func Relabel(problem *api.Problem, change func(*api.FieldError)) *api.Problem {
	if len(problem.Errors) == 0 {
		return problem
	}
	changed := *problem
	changed.Errors = slices.Clone(problem.Errors)
	for i := range changed.Errors {
		change(&changed.Errors[i])
	}
	changed.Detail = api.NewFieldProblem(changed.Code, changed.Errors...).Detail
	return &changed
}

// Invalid returns the problem of one wrong field.
func Invalid(field, detail string) *api.Problem {
	return api.NewFieldProblem(api.CodeInvalidRequest, api.FieldError{Field: field, Detail: detail})
}

func tooLarge(field string, limit int, hint string) *api.Problem {
	return api.NewFieldProblem(api.CodeTooLarge, api.FieldError{Field: field, Detail: fmt.Sprintf("is over the limit of %d bytes; %s", limit, hint)})
}

// ProblemOf turns an error into its reply, and nil into nil. The pool spells its codes as the API does.
func ProblemOf(err error) *api.Problem {
	if err == nil {
		return nil
	}
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem
	}
	cause, ok := errors.AsType[*producerpool.Error](err)
	switch {
	case !ok:
		return api.NewProblem(api.CodeInternal, err.Error())
	case cause.Field != "":
		return api.NewFieldProblem(api.Code(cause.Code), api.FieldError{Field: cause.Field, Detail: cause.Detail})
	default:
		return api.NewProblem(api.Code(cause.Code), cause.Detail)
	}
}

// canSkip reports whether a problem is one message's own, so that the others can be sent without it.
func canSkip(problem *api.Problem) bool {
	return problem.Code == api.CodeInvalidRequest || problem.Code == api.CodeTooLarge || problem.Code == api.CodeUnsupportedByBroker
}

// problemBytes is about the memory that a problem takes. Its detail repeats the text of its errors.
func problemBytes(problem *api.Problem) int64 {
	return int64(256 + 2*len(problem.Detail) + 64*len(problem.Errors))
}
