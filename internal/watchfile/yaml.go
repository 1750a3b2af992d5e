package watchfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// A YAML reads one file through its syntax tree, which keeps line numbers and keeps 007 as written.
// It collects the problems that it and its user find.
type YAML struct {
	Path string
	// Secret means that any word may be a secret. Then no problem quotes the file, null is empty,
	// and the only tag is !!str, so that a secret which starts with ! is not lost as a tag.
	Secret   bool
	Problems []error

	anchors map[string]ast.Node
}

// Parse returns the documents that have content. After a syntax error it returns none.
func (y *YAML) Parse(text string) (documents []ast.Node) {
	y.anchors = map[string]ast.Node{}
	tree, err := parser.ParseBytes([]byte(text), 0)
	if err != nil {
		y.failSyntax(text, err)
		return nil
	}
	for _, document := range tree.Docs {
		if body := document.Body; body != nil && body.Type() != ast.DirectiveType && body.Type() != ast.CommentType {
			documents = append(documents, body)
		}
	}
	return documents
}

var unquotedStar = regexp.MustCompile(`(^|[\s\[{,])\*`)

// failSyntax never quotes the line itself, which may hold a password.
func (y *YAML) failSyntax(text string, err error) {
	line, cause, lines := 1, err.Error(), strings.Split(text, "\n")
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		line, cause = min(max(located.GetToken().Position.Line, 1), len(lines)), located.GetMessage()
	}
	switch source := strings.TrimLeft(lines[line-1], " "); {
	case strings.HasPrefix(source, "\t"):
		cause = "indent with spaces, not tabs"
	case strings.HasPrefix(source, "```"):
		cause = "remove the ``` lines around the text"
	case y.Secret:
		cause = "check the indentation, give each key once, and put quotes around a value that starts with a symbol"
	case slices.ContainsFunc(lines[max(line-2, 0):line], unquotedStar.MatchString):
		cause += "; a pattern that starts with * needs quotes"
	}
	y.Fail(line, "this is not valid YAML: %s", cause)
}

// Resolve returns the node behind anchors, aliases and tags.
func (y *YAML) Resolve(node ast.Node) ast.Node {
	switch node := node.(type) {
	case *ast.TagNode:
		if !y.Secret || node.Start.Value == "!!str" {
			return y.Resolve(node.Value)
		}
	case *ast.AnchorNode:
		target := y.Resolve(node.Value)
		y.anchors[node.Name.GetToken().Value] = target
		return target
	case *ast.AliasNode:
		if target, ok := y.anchors[node.Value.GetToken().Value]; ok {
			return target
		}
		y.Fail(Line(node), "an alias has no anchor before it; a value that starts with * needs quotes")
		return ast.Null(node.GetToken())
	}
	return node
}

// Scalar returns a single value as it is written. It returns false for a list, a mapping or an unknown tag.
func (y *YAML) Scalar(node ast.Node) (string, bool) {
	switch node := y.Resolve(node).(type) {
	case *ast.TagNode:
		return "", false
	case *ast.LiteralNode:
		return strings.TrimSpace(node.Value.Value), true
	case ast.ScalarNode:
		if y.Secret && node.Type() == ast.NullType {
			return "", true
		}
		return strings.TrimSpace(node.GetToken().Value), true
	}
	return "", false
}

// Fail adds a problem.
func (y *YAML) Fail(line int, format string, args ...any) {
	y.Problems = append(y.Problems, fmt.Errorf("%s:%d: %s", y.Path, line, fmt.Sprintf(format, args...)))
}

// Line returns the number of the line where a node starts.
func Line(node ast.Node) int { return node.GetToken().Position.Line }
