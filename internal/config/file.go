package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"mqgateway/internal/text"
	"mqgateway/internal/watchfile"
)

// A settingsFile is read from the syntax tree, which keeps line numbers and keeps 007 as written.
type settingsFile struct {
	general inputs
	topics  []topicOverride

	path     string
	settings []*setting
	anchors  map[string]ast.Node
	problems []error
}

type topicOverride struct {
	glob   string
	origin string
	inputs inputs
}

func readFile(path string, settings []*setting) (*settingsFile, error) {
	text, err := watchfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings file: %w", err)
	}
	// Text copied from a web page may have a no-break space after a key.
	tree, err := parser.ParseBytes([]byte(strings.ReplaceAll(text, ":\u00a0", ": ")), 0)
	if err != nil {
		// The source is left out of the message, since it may hold a password.
		return nil, fmt.Errorf("%s is not valid YAML (a pattern that starts with * needs quotes): %s",
			path, strings.TrimSpace(yaml.FormatError(err, false, false)))
	}
	file := &settingsFile{general: inputs{}, path: path, settings: settings, anchors: map[string]ast.Node{}}
	documents := slices.DeleteFunc(tree.Docs, func(d *ast.DocumentNode) bool {
		return d.Body == nil || d.Body.Type() == ast.DirectiveType
	})
	if len(documents) > 1 {
		return nil, fmt.Errorf("%s holds several YAML documents; it must hold one", path)
	}
	for _, document := range documents {
		for _, entry := range file.entries(document.Body, "the file") {
			if key := entry.Key.GetToken().Value; key == "topics" {
				file.readTopics(entry.Value)
			} else {
				file.readSetting(entry, file.general, false)
			}
		}
	}
	return file, errors.Join(file.problems...)
}

func (f *settingsFile) readTopics(node ast.Node) {
	for _, entry := range f.entries(node, "topics") {
		override := topicOverride{entry.Key.GetToken().Value, f.origin(entry.Key), inputs{}}
		if entry.Key.Type() == ast.AliasType || !text.IsTopicPattern(override.glob) {
			f.fail(entry.Key, `%q is no topic pattern; write a topic name with * ? or [a-z] for its variable parts, `+
				`in quotes, such as "orders-*"`, override.glob)
			continue
		}
		for _, field := range f.entries(entry.Value, "a topic's entry") {
			f.readSetting(field, override.inputs, true)
		}
		f.topics = append(f.topics, override)
	}
}

func (f *settingsFile) readSetting(entry *ast.MappingValueNode, into inputs, forTopic bool) {
	key := entry.Key.GetToken().Value
	index := slices.IndexFunc(f.settings, func(s *setting) bool { return s.name == key })
	if index < 0 {
		known := []string{"topics"}
		for _, s := range f.settings {
			known = append(known, s.name)
		}
		f.fail(entry.Key, "%q is not a setting; %s", key, suggest(key, known))
		return
	}
	s, node := f.settings[index], f.resolve(entry.Value)
	if forTopic && !s.perTopic {
		f.fail(entry.Key, "%s holds for the whole process; move it out of topics", key)
		return
	}
	if node.Type() == ast.NullType {
		return
	}
	text, ok := f.scalar(node)
	if !ok && s.list {
		text, ok = f.list(node)
	}
	if !ok {
		f.fail(entry.Key, "%s must be written as %s: %s", key, key, s.value.placeholder)
		return
	}
	into[key] = input{text, f.origin(entry.Key), fromFile}
}

func (f *settingsFile) scalar(node ast.Node) (string, bool) {
	switch node := f.resolve(node).(type) {
	case *ast.LiteralNode:
		return strings.TrimSpace(node.Value.Value), true
	case ast.ScalarNode:
		return strings.TrimSpace(node.GetToken().Value), true
	default:
		return "", false
	}
}

// list spells a YAML list, or a mapping of OLD: NEW, as a flag would.
func (f *settingsFile) list(node ast.Node) (string, bool) {
	var items []string
	switch node := node.(type) {
	case *ast.SequenceNode:
		for _, element := range node.Values {
			item, ok := f.scalar(element)
			if !ok {
				return "", false
			}
			items = append(items, item)
		}
	case *ast.MappingNode:
		for _, entry := range node.Values {
			item, ok := f.scalar(entry.Value)
			if !ok {
				return "", false
			}
			items = append(items, entry.Key.GetToken().Value+"="+item)
		}
	default:
		return "", false
	}
	return strings.Join(items, ","), true
}

func (f *settingsFile) entries(node ast.Node, what string) []*ast.MappingValueNode {
	switch resolved := f.resolve(node).(type) {
	case *ast.MappingNode:
		return resolved.Values
	case *ast.NullNode:
		return nil
	default:
		f.fail(node, "%s must be made of `name: value` lines", what)
		return nil
	}
}

// resolve looks through anchors, aliases and tags.
func (f *settingsFile) resolve(node ast.Node) ast.Node {
	switch node := node.(type) {
	case *ast.TagNode:
		return f.resolve(node.Value)
	case *ast.AnchorNode:
		target := f.resolve(node.Value)
		f.anchors[node.Name.GetToken().Value] = target
		return target
	case *ast.AliasNode:
		if target, ok := f.anchors[node.Value.GetToken().Value]; ok {
			return target
		}
		f.fail(node, "an alias has no anchor before it; a value that starts with * needs quotes")
		return ast.Null(node.GetToken())
	default:
		return node
	}
}

func (f *settingsFile) origin(node ast.Node) string {
	return fmt.Sprintf("from %s:%d", f.path, node.GetToken().Position.Line)
}

func (f *settingsFile) fail(node ast.Node, format string, args ...any) {
	f.problems = append(f.problems, fmt.Errorf("%s:%d: %s", f.path, node.GetToken().Position.Line, fmt.Sprintf(format, args...)))
}
