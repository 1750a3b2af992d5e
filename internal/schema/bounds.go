package schema

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

var errStopped = errors.New("the check was stopped")

// bounds ends a check with a panic of errStopped, because the library takes no context.
type bounds struct {
	deadline  time.Time
	stepsLeft int64
}

// run validates within the deadline and that many steps, or returns errStopped. A step is one part of the schema and one value.
func (b *bounds) run(s *jsonschema.Schema, value any, deadline time.Time, steps int64) (err error) {
	b.deadline, b.stepsLeft = deadline, steps
	defer func() {
		if cause := recover(); cause == any(errStopped) {
			err = errStopped
		} else if cause != nil {
			panic(cause)
		}
	}()
	return s.Validate(value)
}

func (b *bounds) checkTime() {
	if time.Until(b.deadline) <= 0 {
		panic(errStopped)
	}
}

// impose changes a part of a compiled schema. empty is a compiled schema without rules.
func (b *bounds) impose(part *jsonschema.Schema, empty jsonschema.Schema) {
	// The library checks a format before it goes deeper, so that is where a step is counted.
	own := part.Format
	part.Format = &jsonschema.Format{Validate: func(value any) error {
		if b.stepsLeft--; b.stepsLeft < 0 {
			panic(errStopped)
		}
		if b.checkTime(); own == nil {
			return nil
		}
		return own.Validate(value)
	}}
	if own != nil {
		part.Format.Name = own.Name
	}
	if part.Enum != nil || part.AnyOf != nil || part.OneOf != nil {
		empty.Location, empty.Enum, empty.AnyOf, empty.OneOf = part.Location, part.Enum, part.AnyOf, part.OneOf
		part.Enum, part.AnyOf, part.OneOf, part.Extensions = nil, nil, nil, append(part.Extensions, choice{&empty})
	}
	if part.UniqueItems {
		part.UniqueItems, part.Extensions = false, append(part.Extensions, uniqueItems{b})
	}
}

// A choice keeps one error for a value, where the library would keep one for each alternative.
type choice struct{ rules *jsonschema.Schema }

func (c choice) Validate(ctx *jsonschema.ValidatorContext, value any) {
	if failure, ok := errors.AsType[*jsonschema.ValidationError](ctx.Validate(c.rules, value, nil)); ok {
		failure.Causes = nil
		ctx.AddErr(failure)
	}
}

// uniqueItems replaces the library's rule, whose time can grow with the square of the list's length.
type uniqueItems struct{ *bounds }

func (u uniqueItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen, digest := map[[sha256.Size]byte]bool{}, sha256.New()
	for _, item := range items {
		digest.Reset()
		u.write(digest, item)
		sum := [sha256.Size]byte(digest.Sum(nil))
		if seen[sum] {
			ctx.AddError(&kind.UniqueItems{})
			return
		}
		seen[sum] = true
	}
}

// write gives equal values the same text, and other values another.
func (u uniqueItems) write(to hash.Hash, value any) {
	u.checkTime()
	switch value := value.(type) {
	case map[string]any:
		fmt.Fprintf(to, "{%d:", len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			u.write(to, name)
			u.write(to, value[name])
		}
	case []any:
		fmt.Fprintf(to, "[%d:", len(value))
		for _, item := range value {
			u.write(to, item)
		}
	case string:
		fmt.Fprintf(to, `"%d:%s`, len(value), value)
	case json.Number:
		number, _ := new(big.Rat).SetString(string(value)) // measure has refused those that are too large.
		fmt.Fprintf(to, "%v,", number)
	default:
		fmt.Fprintf(to, "%v,", value)
	}
}

// A pattern watches the deadline while it reads a long text.
type pattern struct {
	*regexp.Regexp
	bounds *bounds
}

const bytesPerClockCheck = 256

func (b *bounds) compilePattern(text string) (jsonschema.Regexp, error) {
	compiled, err := regexp.Compile(text)
	return pattern{compiled, b}, err
}

func (p pattern) MatchString(text string) bool {
	if p.bounds.checkTime(); len(text) <= bytesPerClockCheck {
		return p.Regexp.MatchString(text)
	}
	return p.MatchReader(timedReader{strings.NewReader(text), p.bounds})
}

type timedReader struct {
	text   *strings.Reader
	bounds *bounds
}

func (r timedReader) ReadRune() (rune, int, error) {
	c, size, err := r.text.ReadRune()
	if r.text.Len()%bytesPerClockCheck < size {
		r.bounds.checkTime()
	}
	return c, size, err
}
