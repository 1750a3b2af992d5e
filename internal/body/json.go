// Package body reads request bodies within bounds: gzip and zstd, lines, arrays, and JSON in place.
// Its errors never quote a payload.
package body

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// BOM is the UTF-8 byte order mark.
const BOM = "\uFEFF"

// A Parser reads one document. After a syntax error it reads nothing more, and End reports it.
type Parser struct {
	document []byte
	bomBytes int
	source   bytes.Buffer
	decoder  jsontext.Decoder
	err      error
	scratch  []byte
}

// Reset starts on a document, past any byte order mark.
func (p *Parser) Reset(document []byte) {
	p.document = bytes.TrimPrefix(document, []byte(BOM))
	p.bomBytes, p.source, p.err = len(document)-len(p.document), *bytes.NewBuffer(p.document), nil
	// A payload is its consumer's business. What we read ourselves is checked when it is used.
	p.decoder.Reset(&p.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// Peek returns the kind of the next value, or Invalid.
func (p *Parser) Peek() Kind {
	if p.err != nil {
		return Invalid
	}
	return Kind(p.decoder.PeekKind())
}

// Value reads the next value. It is empty after a syntax error.
func (p *Parser) Value() Value {
	if p.err != nil {
		return nil
	}
	value, err := p.decoder.ReadValue()
	if p.err = err; err != nil {
		return nil
	}
	end := int(p.decoder.InputOffset())
	return p.document[end-len(value) : end : end]
}

// Members enters the object that Peek announced, and yields its names. The loop must read each one's value.
func (p *Parser) Members() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for p.token(); p.err == nil && p.Peek() != '}'; {
			if name := p.Value(); name == nil || !yield(name) {
				return
			}
		}
		p.token()
	}
}

// Elements enters the array that Peek announced, and yields its indexes. The loop must read each element.
func (p *Parser) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		p.token()
		for i := 0; p.err == nil && p.Peek() != ']'; i++ {
			if !yield(i) {
				return
			}
		}
		p.token()
	}
}

func (p *Parser) token() {
	if p.err == nil {
		_, p.err = p.decoder.ReadToken()
	}
}

// End reports a syntax error, or anything that follows the document. The error ends a sentence about the document.
func (p *Parser) End() error {
	if p.err == nil {
		end := int(p.decoder.InputOffset())
		if len(bytes.TrimSpace(p.document[end:])) == 0 {
			return nil
		}
		return fmt.Errorf("goes on after its JSON value, which ends at byte %d", p.bomBytes+end)
	}
	if errors.Is(p.err, io.EOF) || errors.Is(p.err, io.ErrUnexpectedEOF) {
		return errors.New("ends before its JSON does")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](p.err); ok {
		return fmt.Errorf("is not valid JSON after byte %d: %w", int64(p.bomBytes)+syntax.ByteOffset, syntax.Err)
	}
	return p.err
}
