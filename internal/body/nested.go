package body

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// maxBeforeArray bounds the part of a document before its array, which is parsed and so takes memory.
const maxBeforeArray = maxErrorPath

const errNoArrayThere = SyntaxError("has no array where array_at, or the setting array-at, points; fix the pointer, or send array_at= for a bare array")

// ElementsAt is Elements for the array at a pointer. It reads up to the start of that array.
func ElementsAt(from io.Reader, pointer Pointer, limit int, memory Memory) (*Reader, error) {
	if len(pointer) == 0 {
		return Elements(from, limit, memory), nil
	}
	in := bufio.NewReaderSize(from, Window)
	if start, _ := in.Peek(len(BOM)); string(start) == BOM {
		_, _ = in.Discard(len(BOM)) // It is buffered.
	}
	head := &headReader{from: in, memory: memory}
	decoder := jsontext.NewDecoder(head, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err := enter(decoder, pointer)
	switch syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err); {
	case head.err != nil && err != nil:
		return nil, head.err
	case isSyntax:
		return nil, SyntaxError(fmt.Sprintf("is not valid JSON after byte %d", syntax.ByteOffset))
	case err != nil:
		return nil, err
	}
	r := Lines(io.MultiReader(bytes.NewReader(decoder.UnreadBuffer()), in), limit, memory)
	r.framing = &array{place: beforeFirst, outer: len(pointer)}
	return r, nil
}

// enter reads up to and including the [ at the pointer.
func enter(decoder *jsontext.Decoder, pointer Pointer) error {
	for _, step := range pointer {
		opening, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		kind := Kind(opening.Kind())
		if kind != Object && kind != Array {
			return errNoArrayThere
		}
		for i := 0; ; i++ {
			if next := decoder.PeekKind(); next == '}' || next == ']' {
				return errNoArrayThere
			}
			found := strconv.Itoa(i) == step
			if kind == Object {
				name, err := decoder.ReadValue()
				if err != nil {
					return err
				}
				found = Value(name).Is(step)
			}
			if found {
				break
			}
			if err := decoder.SkipValue(); err != nil {
				return err
			}
		}
	}
	opening, err := decoder.ReadToken()
	if err == nil && Kind(opening.Kind()) != Array {
		return errNoArrayThere
	}
	return err
}

// A headReader reads little at a time, and asks for memory once the head is long.
type headReader struct {
	from   io.Reader
	memory Memory
	read   int
	// err is not io.EOF.
	err error
}

func (h *headReader) Read(p []byte) (n int, err error) {
	const step, decoderFactor = 4 << 10, 8
	switch {
	case h.read > maxBeforeArray:
		err = SyntaxError(fmt.Sprintf("has more than %d KiB before the array at array_at; send the array alone, or put it first", maxBeforeArray>>10))
	case h.read >= step:
		err = h.memory.Grow(decoderFactor * int64(min(len(p), step)))
	}
	if err == nil {
		n, err = h.from.Read(p[:min(len(p), step)])
		h.read += n
	}
	if !errors.Is(err, io.EOF) {
		h.err = err
	}
	return n, err
}
