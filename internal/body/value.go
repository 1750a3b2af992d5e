package body

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Kind is one of JSON's types.
type Kind byte

// The kinds, except those of numbers and booleans.
const (
	Invalid Kind = 0
	Null    Kind = 'n'
	String  Kind = '"'
	Object  Kind = '{'
	Array   Kind = '['
)

func (k Kind) String() string {
	switch k {
	case Null:
		return "null"
	case String:
		return "a string"
	case Object:
		return "an object"
	case Array:
		return "an array"
	case 't', 'f':
		return "a boolean"
	case Invalid:
		return "not JSON"
	default:
		return "a number"
	}
}

var errNotUTF8 = errors.New("is not valid UTF-8, or has half of a surrogate pair; save it as UTF-8, or send bytes as base64")

// A Value is one well-formed JSON value, as it stands in its document. The text of an error follows the name of its field.
type Value []byte

// Kind returns the value's type.
func (v Value) Kind() Kind { return Kind(jsontext.Value(v).Kind()) }

// Text returns a string's content, or a number or boolean exactly as it is written.
func (v Value) Text() (string, error) {
	switch kind := v.Kind(); kind {
	case Null, Object, Array, Invalid:
		return "", fmt.Errorf("is %v; it must be a string, a number or a boolean", kind)
	case String:
		text, err := v.content(nil)
		return string(text), err
	default:
		return string(v), nil
	}
}

// Is reports whether the value is a string with that content.
func (v Value) Is(text string) bool {
	content, err := v.content(nil)
	return err == nil && string(content) == text
}

// Name returns the content of an object member's name, without a copy if it has no escapes.
// It returns nothing for a name that is not valid text.
func (v Value) Name() []byte {
	content, _ := v.content(nil)
	return content
}

// content is a slice of v, unless v has escapes; then it is appended to buffer.
func (v Value) content(buffer []byte) ([]byte, error) {
	if v.Kind() != String {
		return nil, fmt.Errorf("is %v; it must be a string, or else go in the field json", v.Kind())
	}
	inner := v[1 : len(v)-1 : len(v)-1]
	if bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return inner, nil
	}
	buffer, err := jsontext.AppendUnquote(buffer, v)
	if err != nil {
		return nil, errNotUTF8
	}
	return buffer, nil
}

// Raw returns the value as a payload, untouched.
func (v Value) Raw() ([]byte, error) {
	if !utf8.Valid(v) {
		return nil, errNotUTF8
	}
	return v, nil
}

// Unquote returns a string's content, and may overwrite the value with it.
func (p *Parser) Unquote(v Value) ([]byte, error) {
	content, err := v.content(p.scratch[:0])
	if err != nil || len(content) == len(v)-2 {
		return content, err
	}
	p.scratch = content
	return v[:copy(v, content)], nil
}

// Base64 returns the bytes that a string spells in either alphabet, padded or not, and overwrites the value with them.
func (p *Parser) Base64(v Value) ([]byte, error) {
	text, err := p.Unquote(v)
	if err != nil {
		return nil, err
	}
	encoding := base64.RawStdEncoding
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		encoding = base64.RawURLEncoding
	}
	if p.scratch, err = encoding.AppendDecode(p.scratch[:0], bytes.TrimRight(text, "=\r\n")); err != nil {
		return nil, fmt.Errorf("has %w; use the standard or the URL alphabet, or send plain text in the field text", err)
	}
	return v[:copy(v, p.scratch)], nil
}
