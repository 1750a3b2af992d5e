package body

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrAmbiguous means that a pointer names more than one value.
var ErrAmbiguous = errors.New("the payload has that name twice in one object")

// A Pointer is the steps of a JSON Pointer (RFC 6901).
type Pointer []string

// ParsePointer reports false if the text is no pointer.
func ParsePointer(text string) (Pointer, bool) {
	pointer := jsontext.Pointer(text)
	return slices.Collect(pointer.Tokens()), pointer.IsValid()
}

// Find returns the value that the pointer names in a document, or nil if there is none or it is null.
// It resets the parser. The error is a whole sentence.
func (p *Parser) Find(document []byte, pointer Pointer) (Value, error) {
	p.Reset(document)
	found, matches := p.follow(pointer)
	switch err := p.End(); {
	case err != nil:
		return nil, fmt.Errorf("the payload %w", err)
	case matches > 1:
		return nil, ErrAmbiguous
	case found.Kind() == Null:
		return nil, nil
	}
	return found, nil
}

// follow reads the whole of the next value, so that a broken or ambiguous payload is noticed.
func (p *Parser) follow(pointer Pointer) (found Value, matches int) {
	step := func(taken bool) {
		if !taken {
			p.Value()
		} else if value, n := p.follow(pointer[1:]); n > 0 {
			found, matches = value, matches+n
		}
	}
	switch kind := p.Peek(); {
	case len(pointer) == 0:
		return p.Value(), 1
	case kind == Object:
		for name := range p.Members() {
			step(name.Is(pointer[0]))
		}
	case kind == Array:
		for i := range p.Elements() {
			step(strconv.Itoa(i) == pointer[0])
		}
	default:
		p.Value()
	}
	return found, matches
}
