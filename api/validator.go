package api

import (
	"errors"
	"reflect"
	"strings"

	"github.com/go-playground/validator/v10"
)

// A Validator checks the shape of requests. What a broker can hold, and how many bytes of it,
// is checked elsewhere. One Validator serves any number of goroutines.
type Validator struct {
	rules *validator.Validate
}

// NewValidator returns a Validator, which is worth keeping: it caches the rules.
func NewValidator() *Validator {
	rules := validator.New(validator.WithRequiredStructEnabled())
	rules.RegisterTagNameFunc(func(field reflect.StructField) string { return field.Tag.Get("field") })
	return &Validator{rules: rules}
}

// Message returns the faults in a message's fields.
func (v *Validator) Message(fields *MessageFields) []FieldError {
	// Only these have rules, and checking costs reflection.
	if fields.Partition == nil && fields.Delay == nil && fields.DeliverAt == nil && fields.DelayLevel == nil {
		return nil
	}
	return v.check(fields)
}

// Send returns the faults in a request's options.
func (v *Validator) Send(options *SendOptions) []FieldError { return v.check(options) }

// Pause returns the faults in a pause's options.
func (v *Validator) Pause(options *PauseOptions) []FieldError { return v.check(options) }

func (v *Validator) check(request any) []FieldError {
	err := v.rules.Struct(request)
	if err == nil {
		return nil
	}
	broken, ok := errors.AsType[validator.ValidationErrors](err)
	if !ok {
		panic(err) // Only a nil request gets here.
	}
	faults := make([]FieldError, len(broken))
	for i, rule := range broken {
		faults[i] = FieldError{Field: rule.Field(), Detail: explain(rule)}
	}
	return faults
}

func explain(rule validator.FieldError) string {
	switch rule.Tag() {
	case "min":
		return "must be at least " + rule.Param()
	case "max":
		return "must be at most " + rule.Param()
	case "oneof":
		return "must be " + strings.ReplaceAll(rule.Param(), " ", " or ")
	case "excluded_with":
		if rule.Param() == "Key" {
			return "cannot be given together with key, which also chooses the partition; send one of the two"
		}
		return "only one of delay, deliver_at and delay_level can be given; leave the others out"
	default:
		return "breaks the rule " + rule.Tag()
	}
}
