package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"mqgateway/internal/body"
)

const (
	// The library's work grows with the square of a payload's depth, and with the digits that a number stands for.
	maxDepth, maxDigits = 100, 400
	// valueBytes is the most that a decoded value takes during the verdict, and errorBytes while its errors are collected.
	valueBytes, errorBytes = 256, 1024
)

// A MismatchError says why a payload does not fit. Its text follows the words "the payload".
type MismatchError string

func (e MismatchError) Error() string { return string(e) }

// Reserve sets memory aside until release is called. It should not wait for memory that is not needed.
type Reserve func(bytes int64, needed bool) (release func(), err error)

// Check returns nil, a MismatchError, body.ErrDeadline, or the error of reserve.
func (s *Schema) Check(payload []byte, deadline time.Time, reserve Reserve) error {
	payload = body.TrimBOM(payload)
	values, depth, err := measure(payload, deadline)
	if err != nil {
		return err
	}
	release, err := reserve(4*int64(len(payload))+values*valueBytes, true)
	if err != nil {
		return err
	}
	defer release()
	v, err := s.take(deadline)
	if err != nil {
		return err
	}
	defer func() { s.idle <- v }()

	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(payload))
	if err != nil {
		return notJSON(err)
	}
	switch err := v.run(v.verdict, value, deadline, math.MaxInt64); {
	case err == nil:
		return nil
	case errors.Is(err, errStopped):
		return body.ErrDeadline
	}

	const vague = MismatchError("does not fit the topic's schema; the gateway lacked the memory or the time to find where")
	releaseErrors, err := reserve((values+256)*(errorBytes+64*depth), false)
	if err != nil {
		return vague
	}
	defer releaseErrors()
	failure, ok := errors.AsType[*jsonschema.ValidationError](v.run(v.full, value, deadline, 4*values+256))
	if !ok {
		return vague
	}
	return explain(failure)
}

func (s *Schema) take(deadline time.Time) (*validator, error) {
	select {
	case v := <-s.idle:
		return v, nil
	default:
	}
	select {
	case v := <-s.idle:
		return v, nil
	case <-time.After(time.Until(deadline)):
		return nil, body.ErrDeadline
	}
}

// measure also refuses a name that an object has twice, because a consumer may read the value that was not checked.
func measure(payload []byte, deadline time.Time) (values, depth int64, err error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(payload))
	if err := body.Precheck(payload); err != nil {
		return 0, 0, MismatchError(err.Error())
	}
	for ; values == 0 || decoder.StackDepth() > 0; values++ {
		token, err := decoder.ReadToken()
		switch depth = max(depth, int64(decoder.StackDepth())); {
		case err != nil:
			return 0, 0, notJSON(err)
		case depth > maxDepth:
			return 0, 0, MismatchError(fmt.Sprintf("is more than %d levels deep, which is too deep for a schema check", maxDepth))
		case token.Kind() == '0' && isHuge(token.String()):
			return 0, 0, MismatchError(fmt.Sprintf("has a number of more than %d digits at %s; send it as a string", maxDigits, quote(string(decoder.StackPointer()))))
		case values%1024 == 1023 && time.Now().After(deadline):
			return 0, 0, body.ErrDeadline
		}
	}
	return values, depth, nil
}

func isHuge(number string) bool {
	at := strings.IndexAny(number, "eE")
	if at < 0 || len(number) > maxDigits {
		return len(number) > maxDigits
	}
	exponent, err := strconv.Atoi(number[at+1:])
	return err != nil || exponent > maxDigits || exponent < -maxDigits
}

func notJSON(err error) error {
	const advice = ", and the topic has a schema"
	switch syntax, _ := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return MismatchError("has the name " + quote(string(syntax.JSONPointer)) + " twice; give it once")
	case syntax != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return MismatchError(fmt.Sprintf("is not valid JSON after byte %d%s", syntax.ByteOffset, advice))
	default:
		return MismatchError("is not one whole JSON value" + advice)
	}
}

// explain names the first place that fails. Among alternatives, none is more to blame than another.
func explain(failure *jsonschema.ValidationError) error {
	for len(failure.Causes) > 0 && !isChoice(failure.ErrorKind) {
		failure = slices.MinFunc(failure.Causes, func(a, b *jsonschema.ValidationError) int {
			return cmp.Or(slices.Compare(a.InstanceLocation, b.InstanceLocation), cmp.Compare(a.SchemaURL, b.SchemaURL))
		})
	}
	var place jsontext.Pointer
	for _, step := range failure.InstanceLocation {
		place = place.AppendToken(step)
	}
	var cause string
	switch k := failure.ErrorKind.(type) {
	case *kind.Type:
		cause = fmt.Sprintf("it has the type %s, and must have %s", k.Got, strings.Join(k.Want, " or "))
	case *kind.Required:
		place, cause = place.AppendToken(k.Missing[0]), "it is missing"
	case *kind.AdditionalProperties:
		place, cause = place.AppendToken(slices.Min(k.Properties)), "it is not allowed"
	default:
		_, part, _ := strings.Cut(failure.SchemaURL, "#")
		cause = "it breaks the rule " + quote(strings.Join(append([]string{"#" + part}, k.KeywordPath()...), "/"))
	}
	return MismatchError(fmt.Sprintf("does not fit the topic's schema at %s: %s", quote(string(place)), cause))
}

func isChoice(k jsonschema.ErrorKind) bool {
	switch k.(type) {
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
		return true
	default:
		return false
	}
}

func quote(pointer string) string { return fmt.Sprintf("%.200q", pointer) }
