package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"mqgateway/internal/text"
	"mqgateway/internal/watchfile"
)

const noPattern = `is not a topic pattern; write a topic name with * ? or [a-z] for its variable parts, in quotes, such as "orders-*"`

type settingsFile struct {
	watchfile.YAML
	text     string
	settings []*setting
	general  inputs
	topics   []topicOverride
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
	file := &settingsFile{YAML: watchfile.YAML{Path: path}, text: text, settings: settings, general: inputs{}}
	// Text copied from a web page may have a no-break space after a key.
	documents := file.Parse(strings.ReplaceAll(text, ":\u00a0", ": "))
	if len(documents) > 1 {
		return nil, fmt.Errorf("%s holds several YAML documents; it must hold one", path)
	}
	for _, document := range documents {
		for _, entry := range file.entries(document, "the file") {
			if key := entry.Key.GetToken().Value; key == "topics" {
				file.readTopics(entry.Value)
			} else {
				file.readSetting(entry, file.general, false)
			}
		}
	}
	return file, errors.Join(file.Problems...)
}

func (f *settingsFile) readTopics(node ast.Node) {
	for _, entry := range f.entries(node, "topics") {
		override := topicOverride{entry.Key.GetToken().Value, f.origin(entry.Key), inputs{}}
		if entry.Key.Type() == ast.AliasType || !text.IsTopicPattern(override.glob, true) { // The broker is not known yet.
			f.Fail(watchfile.Line(entry.Key), "%q "+noPattern, override.glob)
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
		f.Fail(watchfile.Line(entry.Key), "%q is not a setting; %s", key, suggest("", key, known))
		return
	}
	s, node := f.settings[index], f.Resolve(entry.Value)
	if forTopic && !s.perTopic {
		f.Fail(watchfile.Line(entry.Key), "%s applies to the whole process; move it out of topics", key)
		return
	}
	if node.Type() == ast.NullType {
		return
	}
	text, ok := f.Scalar(node)
	if !ok && s.list {
		text, ok = f.list(node)
	}
	if !ok {
		f.Fail(watchfile.Line(entry.Key), "%s must be written as %s: %s", key, key, cmp.Or(s.value.placeholder, "true or false"))
		return
	}
	into[key] = input{text, f.origin(entry.Key), fromFile}
}

// list turns a YAML list, or a mapping of OLD: NEW, into the text of the flag.
func (f *settingsFile) list(node ast.Node) (string, bool) {
	var items []string
	switch node := node.(type) {
	case *ast.SequenceNode:
		for _, element := range node.Values {
			item, ok := f.Scalar(element)
			if !ok {
				return "", false
			}
			items = append(items, item)
		}
	case *ast.MappingNode:
		for _, entry := range node.Values {
			item, ok := f.Scalar(entry.Value)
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
	switch resolved := f.Resolve(node).(type) {
	case *ast.MappingNode:
		return resolved.Values
	case *ast.NullNode:
		return nil
	default:
		f.Fail(watchfile.Line(node), "%s must be made of `name: value` lines", what)
		return nil
	}
}

func (f *settingsFile) origin(node ast.Node) string {
	return fmt.Sprintf("from %s:%d", f.Path, watchfile.Line(node))
}
