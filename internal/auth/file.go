package auth

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"mqgateway/internal/text"
	"mqgateway/internal/watchfile"
)

const (
	entryShape       = "each caller starts with `- name: NAME`, with `token:`, `topics:` and perhaps `rate:` below it"
	minRate, maxRate = 0.001, 1e9
)

var tokenSyntax = regexp.MustCompile(`^[!-~]+$`)

type entry struct {
	line        int
	name, token string
	topics      []string
	rate        float64 // 0 is unlimited
}

// A tokensFile is read from the syntax tree, which keeps line numbers and keeps 007 as written.
// Its problems quote nothing, because a slip can put a token anywhere.
type tokensFile struct {
	path     string
	anchors  map[string]ast.Node
	entries  []entry
	problems []error
}

func readEntries(path string) ([]entry, error) {
	text, err := watchfile.Read(path)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" { // An editor may be half-way through saving it.
		return nil, fmt.Errorf("%s is empty; %s, and [] stands for no callers", path, entryShape)
	}
	f := &tokensFile{path: path, anchors: map[string]ast.Node{}}
	// Text copied from a web page has no-break spaces, which no token or pattern can hold.
	tree, err := parser.ParseBytes([]byte(strings.ReplaceAll(text, "\u00a0", " ")), 0)
	if err != nil {
		line := 1
		if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
			line = located.GetToken().Position.Line
		}
		f.fail(line, "this is not valid YAML; indent with spaces, give each key once, and put quotes round a value that starts with a sign")
		return nil, f.problems[0]
	}
	for _, document := range tree.Docs {
		switch body := document.Body.(type) {
		case nil, *ast.DirectiveNode, *ast.CommentGroupNode:
		case *ast.SequenceNode:
			for _, item := range body.Values {
				f.readEntry(item)
			}
		default:
			f.fail(lineOf(body), "the file must be a list: "+entryShape)
		}
	}
	return f.entries, errors.Join(f.problems...)
}

func (f *tokensFile) readEntry(node ast.Node) {
	e, before := entry{line: lineOf(node)}, len(f.problems)
	fields, ok := f.resolve(node).(*ast.MappingNode)
	if !ok {
		f.fail(e.line, entryShape)
		return
	}
	for _, field := range fields.Values {
		f.readField(&e, field)
	}
	if len(f.problems) > before {
		return
	}
	switch {
	case e.name == "":
		f.fail(e.line, "the caller has no name; add `name: NAME`")
	case e.token == "":
		f.fail(e.line, "the caller has no token; add `token: TOKEN`")
	case e.topics == nil:
		f.fail(e.line, "the caller has no topics; add `topics: [orders]`, or `topics: [\"*\"]` for all")
	case e.name == e.token:
		f.fail(e.line, "the name is the token, and names are logged; choose another token")
	default:
		f.add(e)
	}
}

func (f *tokensFile) add(e entry) {
	for _, earlier := range f.entries {
		switch {
		case earlier.token == e.token:
			f.fail(e.line, fmt.Sprintf("the caller at line %d has the same token; give each its own", earlier.line))
			return
		case earlier.name == e.name && earlier.rate != e.rate:
			f.fail(e.line, fmt.Sprintf("the caller at line %d has the same name, so they share one rate; write the same rate in both", earlier.line))
			return
		}
	}
	f.entries = append(f.entries, e)
}

func (f *tokensFile) readField(e *entry, field *ast.MappingValueNode) {
	line, value := lineOf(field.Key), f.resolve(field.Value)
	switch text := textOf(value); field.Key.GetToken().Value {
	case "name":
		e.name = text
	case "token":
		if e.token = text; !tokenSyntax.MatchString(text) {
			f.fail(line, "the token must be printable ASCII without spaces; put it in quotes if it starts with a sign")
		}
	case "topics":
		e.topics = f.readTopics(value)
	case "rate":
		if value.Type() == ast.NullType {
			return
		}
		var err error
		if e.rate, err = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64); err != nil || !(e.rate >= minRate && e.rate <= maxRate) {
			f.fail(line, "the rate must be a number of messages a second, from 0.001 to 1000000000; leave it out for no limit")
		}
	default:
		f.fail(line, "this key is not known; write one of name, token, topics and rate, then a colon and a space")
	}
}

func (f *tokensFile) readTopics(node ast.Node) []string {
	items := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		items = list.Values
	}
	globs := []string{}
	for _, item := range items {
		listed := strings.Split(textOf(f.resolve(item)), ",")
		for i := range listed {
			listed[i] = strings.TrimSpace(listed[i])
		}
		if slices.ContainsFunc(listed, func(glob string) bool { return !text.IsTopicPattern(glob) }) {
			f.fail(lineOf(item), `this is no topic pattern; write a topic name with * ? or [a-z] for its variable parts, in quotes, such as "orders-*"`)
		}
		globs = append(globs, listed...)
	}
	return globs
}

// resolve looks through anchors, aliases and !!str. What it cannot resolve has no text.
func (f *tokensFile) resolve(node ast.Node) ast.Node {
	switch node := node.(type) {
	case *ast.TagNode:
		if node.Start.Value == "!!str" {
			return f.resolve(node.Value)
		}
	case *ast.AnchorNode:
		target := f.resolve(node.Value)
		f.anchors[node.Name.GetToken().Value] = target
		return target
	case *ast.AliasNode:
		if target, ok := f.anchors[node.Value.GetToken().Value]; ok {
			return target
		}
	}
	return node
}

func textOf(node ast.Node) string {
	switch node := node.(type) {
	case *ast.NullNode, *ast.AliasNode, *ast.TagNode:
		return ""
	case *ast.LiteralNode:
		return strings.TrimSpace(node.Value.Value)
	case ast.ScalarNode:
		return strings.TrimSpace(node.GetToken().Value)
	default:
		return ""
	}
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

func (f *tokensFile) fail(line int, problem string) {
	f.problems = append(f.problems, fmt.Errorf("%s:%d: %s", f.path, line, problem))
}
