package auth

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"mqgateway/internal/text"
	"mqgateway/internal/watchfile"
)

const (
	entryShape       = "each caller starts with `- name: NAME`, with `token:`, `topics:` and an optional `rate:` below it"
	minRate, maxRate = 0.001, 1e9
)

var tokenSyntax = regexp.MustCompile(`^[!-~]+$`)

type entry struct {
	line        int
	name, token string
	topics      []string
	rate        float64 // 0 is unlimited
}

// The problems of a tokensFile quote nothing, because a typing error can put a token anywhere.
type tokensFile struct {
	watchfile.YAML
	entries []entry
	dots    bool
}

func readEntries(path string, dots bool) ([]entry, error) {
	text, err := watchfile.Read(path)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" { // An editor may be half-way through saving it.
		return nil, fmt.Errorf("%s is empty; %s, and [] stands for no callers", path, entryShape)
	}
	f := &tokensFile{YAML: watchfile.YAML{Path: path, Secret: true}, dots: dots}
	// Text copied from a web page has no-break spaces, which no token or pattern can hold.
	for _, document := range f.Parse(strings.ReplaceAll(text, "\u00a0", " ")) {
		list, ok := document.(*ast.SequenceNode)
		if !ok {
			f.Fail(watchfile.Line(document), "the file must be a list: "+entryShape)
			continue
		}
		for _, item := range list.Values {
			f.readEntry(item)
		}
	}
	return f.entries, errors.Join(f.Problems...)
}

func (f *tokensFile) readEntry(node ast.Node) {
	e, before := entry{line: watchfile.Line(node)}, len(f.Problems)
	fields, ok := f.Resolve(node).(*ast.MappingNode)
	if !ok {
		f.Fail(e.line, entryShape)
		return
	}
	for _, field := range fields.Values {
		f.readField(&e, field)
	}
	if len(f.Problems) > before {
		return
	}
	switch {
	case e.name == "":
		f.Fail(e.line, "the caller has no name; add `name: NAME`")
	case e.token == "":
		f.Fail(e.line, "the caller has no token; add `token: TOKEN`")
	case e.topics == nil:
		f.Fail(e.line, "the caller has no topics; add `topics: [orders]`, or `topics: [\"*\"]` for all")
	case e.name == e.token:
		f.Fail(e.line, "the name is the token, and names are logged; choose another token")
	default:
		f.add(e)
	}
}

func (f *tokensFile) add(e entry) {
	for _, earlier := range f.entries {
		switch {
		case earlier.token == e.token:
			f.Fail(e.line, "the caller at line %d has the same token; give each its own", earlier.line)
			return
		case earlier.name == e.name && earlier.rate != e.rate:
			f.Fail(e.line, "the caller at line %d has the same name, so they share one rate; write the same rate in both", earlier.line)
			return
		}
	}
	f.entries = append(f.entries, e)
}

func (f *tokensFile) readField(e *entry, field *ast.MappingValueNode) {
	line, value := watchfile.Line(field.Key), f.Resolve(field.Value)
	switch text, _ := f.Scalar(value); field.Key.GetToken().Value {
	case "name":
		e.name = text
	case "token":
		if e.token = text; !tokenSyntax.MatchString(text) {
			f.Fail(line, "the token must be printable ASCII without spaces; put it in quotes if it starts with a symbol")
		}
	case "topics":
		e.topics = f.readTopics(value)
	case "rate":
		if value.Type() == ast.NullType {
			return
		}
		var err error
		if e.rate, err = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64); err != nil || !(e.rate >= minRate && e.rate <= maxRate) {
			f.Fail(line, "the rate must be a number of messages a second, from 0.001 to 1000000000; leave it out for no limit")
		}
	default:
		f.Fail(line, "this key is not known; write one of name, token, topics and rate, then a colon and a space")
	}
}

func (f *tokensFile) readTopics(node ast.Node) []string {
	items := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		items = list.Values
	}
	globs := []string{}
	for _, item := range items {
		listed, _ := f.Scalar(item)
		for glob := range strings.SplitSeq(listed, ",") {
			if glob = strings.TrimSpace(glob); !text.IsTopicPattern(glob, f.dots) {
				f.Fail(watchfile.Line(item), `this is not a topic pattern; write a topic name with * ? or [a-z] for its variable parts, in quotes, such as "orders-*"`)
			}
			globs = append(globs, glob)
		}
	}
	return globs
}
