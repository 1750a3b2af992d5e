package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// An Outcome says what a failure means for the message.
type Outcome string

// The outcomes of a failure.
const (
	// OutcomeNotStored is a promise that the message never appears.
	OutcomeNotStored Outcome = "not_stored"
	// OutcomeUnknown means that the message may have been stored, or may yet be.
	OutcomeUnknown Outcome = "unknown"
	// OutcomePartial means that some messages of a batch or stream were stored, and the rest never appear.
	OutcomePartial Outcome = "partial"
)

// A Problem is the reply to a request that failed, sent as application/problem+json (RFC 9457).
type Problem struct { //nolint:errname // The RFC names it.
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   Code   `json:"code"`
	// Detail names the cause and the fix.
	Detail    string  `json:"detail"`
	Retryable bool    `json:"retryable"`
	Outcome   Outcome `json:"outcome"`
	// ID is the message's id, once it has been given one.
	ID string `json:"id,omitempty"`
	// Errors lists the wrong fields of bad input.
	Errors []FieldError `json:"errors,omitempty"`
	// ErrorsOmitted counts the errors that are not listed. With Batch or Stream, it includes those of their messages.
	ErrorsOmitted int64 `json:"errors_omitted,omitempty"`

	// One of these is set if a batch or stream failed after it had begun. In JSON its fields are not nested.
	Batch  *BatchReply  `json:"-"`
	Stream *StreamReply `json:"-"`
}

// plainProblem has a Problem's fields, and none of its methods.
type plainProblem Problem

type flatProblem struct {
	*plainProblem
	*BatchReply
	*StreamReply
	// ErrorsOmitted hides the three fields of that name above.
	ErrorsOmitted int64 `json:"errors_omitted,omitempty"`
}

// MarshalJSON puts the fields of Batch or Stream at the same level as the others.
func (p Problem) MarshalJSON() ([]byte, error) {
	return json.Marshal(flatProblem{(*plainProblem)(&p), p.Batch, p.Stream, p.ErrorsOmitted})
}

// UnmarshalJSON sets Batch or Stream if their fields are there.
func (p *Problem) UnmarshalJSON(data []byte) error {
	flat := flatProblem{plainProblem: (*plainProblem)(p)}
	err := json.Unmarshal(data, &flat)
	p.Batch, p.Stream, p.ErrorsOmitted = flat.BatchReply, flat.StreamReply, flat.ErrorsOmitted
	return err
}

// A FieldError is one error in a request.
type FieldError struct {
	// Line is set in a stream.
	Line int64 `json:"line,omitempty"`
	// Field is the name of a parameter or header, a place in a batch such as "messages[17].tag",
	// or "topic", "query" or "body".
	Field  string `json:"field"`
	Detail string `json:"detail"`
}

// NewProblem returns the catalogue's reply for a code. Its outcome is unknown for
// CodeOutcomeUnknown, and otherwise not stored.
func NewProblem(code Code, detail string) *Problem {
	p := &Problem{
		Title:     http.StatusText(code.Status()),
		Status:    code.Status(),
		Code:      code,
		Detail:    detail,
		Retryable: code.Retryable(),
		Outcome:   OutcomeNotStored,
	}
	if code == CodeOutcomeUnknown {
		p.Outcome = OutcomeUnknown
	}
	return p
}

// NewFieldProblem returns the reply to bad input. Its detail repeats the faults, for callers
// that show nothing else.
func NewFieldProblem(code Code, faults ...FieldError) *Problem {
	lines := make([]string, len(faults))
	for i, fault := range faults {
		lines[i] = fault.Field + ": " + fault.Detail
		if fault.Line > 0 {
			lines[i] = fmt.Sprintf("line %d: %s", fault.Line, lines[i])
		}
	}
	p := NewProblem(code, strings.Join(lines, ". "))
	p.Errors = faults
	return p
}

// Error returns the code and the detail.
func (p *Problem) Error() string { return string(p.Code) + ": " + p.Detail }
