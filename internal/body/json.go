package body

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrDeadline means that the Parser's deadline has passed.
var ErrDeadline = errors.New("was not parsed before the deadline")

// valuesPerClockCheck makes the deadline cost almost nothing.
const valuesPerClockCheck = 1024

// A Parser reads one document. After a syntax error it reads nothing more, and End reports it.
type Parser struct {
	// Deadline, unless it is zero, ends the parsing with ErrDeadline.
	Deadline time.Time

	values   int
	document []byte
	bomBytes int
	source   bytes.Buffer
	decoder  jsontext.Decoder
	err      error
	scratch  []byte
}

// Reset starts on a document, after any byte order mark. Reset(nil) frees the memory of the last one.
func (p *Parser) Reset(document []byte) {
	p.document = TrimBOM(document)
	p.bomBytes, p.source = len(document)-len(p.document), *bytes.NewBuffer(p.document)
	p.err = precheck(p.document, p.bomBytes)
	if cap(p.scratch) > Window {
		p.scratch = nil
	}
	// A payload is passed on as it is. The values that the gateway uses are checked when they are read.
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
	if p.values++; p.values%valuesPerClockCheck == 0 && !p.Deadline.IsZero() && time.Now().After(p.Deadline) {
		p.err = ErrDeadline
	}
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

// End reports a syntax error, or anything that follows the document. The error's text follows the words "the document".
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
