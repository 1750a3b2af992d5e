package body

import "bytes"

const errNoArray = SyntaxError("does not begin with [; send one JSON array, name one inside the body with array_at, or use format=lines for one payload a line")

// array follows only brackets, quotes and commas, which is enough to find elements without holding them.
type array struct {
	place place
	// bomBytes counts the bytes of a byte order mark seen before the array.
	bomBytes          int
	depth             int
	inString, escaped bool
	// outer counts the objects and arrays that this one lies in.
	outer int
}

type place uint8

const (
	beforeArray place = iota
	beforeFirst
	beforeNext
	inElement
	afterElement
	// inOuter is the rest of the document, which is skipped.
	inOuter
	afterArray
)

func (a *array) scan(window []byte) (content []byte, n int, ended bool, err error) {
	if a.place == inOuter {
		n, ended = a.within(window)
		if ended {
			a.place = afterArray
		}
		return nil, n, false, nil
	}
	for ; n < len(window) && a.place != inElement; n++ {
		if err := a.between(window[n]); err != nil {
			return nil, 0, false, err
		}
		if a.place == inElement {
			break
		} else if a.place == inOuter {
			return nil, n + 1, false, nil
		}
	}
	length, ended := a.within(window[n:])
	if ended {
		a.place = afterElement
	}
	return window[n : n+length], n + length, ended, nil
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (a *array) inBOM() bool { return 0 < a.bomBytes && a.bomBytes < len(BOM) }

// between takes one byte outside the elements, or the first of one.
func (a *array) between(c byte) error {
	switch {
	case a.place == beforeArray && a.bomBytes < len(BOM) && c == BOM[a.bomBytes]:
		a.bomBytes++
	case a.inBOM():
		return errNoArray
	case isSpace(c):
	case a.place == beforeArray && c == '[':
		a.place = beforeFirst
	case a.place == beforeArray:
		return errNoArray
	case a.place == afterArray:
		return SyntaxError("goes on after its end; send one array or document")
	case c == ']' && a.place != beforeNext && a.outer > 0:
		a.place, a.depth = inOuter, a.outer
	case c == ']' && a.place != beforeNext:
		a.place = afterArray
	case c == ',' && a.place == afterElement:
		a.place = beforeNext
	case a.place == afterElement:
		return SyntaxError("lacks a comma before this element; put one there")
	case c == ',' || c == ']':
		return SyntaxError("has a comma with no element before or after it; remove it")
	default:
		a.place = inElement
	}
	return nil
}

// within returns how much of the window belongs to the element.
func (a *array) within(window []byte) (length int, ended bool) {
	for i := 0; i < len(window); i++ {
		if a.inString && !a.escaped {
			i += plainRun(window[i:])
			if i == len(window) {
				break
			}
		}
		switch c := window[i]; {
		case a.escaped:
			a.escaped = false
		case a.inString && c == '\\':
			a.escaped = true
		case c == '"':
			if a.inString = !a.inString; !a.inString && a.depth == 0 {
				return i + 1, true
			}
		case c == '[' || c == '{':
			a.depth++
		case a.depth > 0 && (c == ']' || c == '}'):
			if a.depth--; a.depth == 0 {
				return i + 1, true
			}
		case a.depth == 0 && (c == ',' || c == ']' || isSpace(c)):
			return i, true
		}
	}
	return len(window), false
}

// plainRun is the length of the text before a quote or backslash. It looks only a short way
// ahead at a time, so that a string full of escapes costs no more than another.
func plainRun(text []byte) (length int) {
	for length < len(text) {
		ahead := text[length:min(length+256, len(text))]
		run := len(ahead)
		if at := bytes.IndexByte(ahead, '"'); at >= 0 {
			run = at
		}
		if at := bytes.IndexByte(ahead[:run], '\\'); at >= 0 {
			run = at
		}
		if length += run; run < len(ahead) {
			break
		}
	}
	return length
}

func (a *array) end() error {
	if a.inBOM() {
		return errNoArray
	}
	if a.place == inOuter {
		return SyntaxError("ends before its JSON does")
	}
	if a.place != afterArray && a.place != beforeArray {
		return SyntaxError("ends before its array does; close it with ]")
	}
	return nil
}
