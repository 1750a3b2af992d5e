package body

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// maxErrorPath bounds the names on the way to a syntax error. jsontext copies them into its error,
// and that takes up to 16 times their size.
const maxErrorPath = 256 << 10

// Precheck is for a document that jsontext is about to read without a Parser. Its error follows the words "the document".
func Precheck(document []byte) error { return precheck(document, 0) }

// precheck finds a syntax error with encoding/json, in the rare document where jsontext's error could be large.
func precheck(document []byte, bomBytes int) error {
	if len(document) <= maxErrorPath || longestPath(document) <= maxErrorPath || json.Valid(document) {
		return nil
	}
	err := json.Unmarshal(document, &struct{}{})
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("is not valid JSON after byte %d: %w", int64(bomBytes)+syntax.Offset-1, err)
	}
	return err
}

// longestPath is at least the total length of the names on any path into the document.
func longestPath(document []byte) int {
	depth, deepest, longest, afterColon := 0, 0, 0, false
	for i := 0; i < len(document); i++ {
		switch document[i] {
		case '{':
			depth, afterColon = depth+1, false
			deepest = max(deepest, depth)
		case '}':
			depth--
		case ':', ',':
			afterColon = document[i] == ':'
		case '"':
			start := i
			for escaped := true; escaped && i < len(document); {
				inside, _, _ := bytes.Cut(document[i+1:], []byte(`"`))
				i, escaped = i+1+len(inside), (len(inside)-len(bytes.TrimRight(inside, `\`)))%2 == 1
			}
			if !afterColon { // It may be a name.
				longest = max(longest, i-start)
			}
		}
	}
	return deepest * longest
}
