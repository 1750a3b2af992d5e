// Package schema checks payloads against a JSON Schema, within a deadline and a budget of memory.
// Its errors name places and rules, and never quote a payload's values.
package schema

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mqgateway/internal/watchfile"
)

const (
	ownURL, verdictURL, emptyURL = "file:///schema", "file:///verdict", "file:///empty"
	maxValidators                = 4
)

// A Schema is safe for concurrent use.
type Schema struct {
	// idle bounds the checks that run at once. Each needs a copy of its own, to count its steps.
	idle chan *validator
}

// A validator is one compiled copy.
type validator struct {
	// verdict stops early and explains nothing. full collects every error.
	verdict, full *jsonschema.Schema
	bounds
}

// Load reads a schema that refers to nothing but itself.
func Load(path string) (*Schema, error) {
	text, err := watchfile.Read(path)
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", path, err)
	}
	s := &Schema{idle: make(chan *validator, min(runtime.GOMAXPROCS(0), maxValidators))}
	for range cap(s.idle) {
		v, err := compile(document)
		if remote, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
			return nil, fmt.Errorf("%s refers to %.200q, and the gateway loads nothing else; copy that schema into $defs", path, strings.TrimPrefix(remote.URL, "file:///"))
		} else if err != nil {
			return nil, fmt.Errorf("%s is not a JSON Schema: %.1000s", path, strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), ownURL, "")), " "))
		}
		s.idle <- v
	}
	return s, nil
}

func compile(document any) (*validator, error) {
	v, parts := new(validator), map[*jsonschema.Schema]bool{}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	// A vocabulary without keywords is the library's way to see every part of a schema.
	c.RegisterVocabulary(&jsonschema.Vocabulary{URL: "urn:mqgateway:steps", Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
		parts[ctx.Enqueue(nil)] = true
		return nil, nil
	}})
	c.AssertVocabs()
	c.UseRegexpEngine(v.compilePattern)
	// Inside "not", the library wants only a verdict.
	verdict := map[string]any{"not": map[string]any{"not": map[string]any{"$ref": ownURL}}}
	err := errors.Join(c.AddResource(ownURL, document), c.AddResource(verdictURL, verdict), c.AddResource(emptyURL, map[string]any{"title": ""}))
	var empty *jsonschema.Schema
	if err == nil {
		empty, err = c.Compile(emptyURL)
		clear(parts) // It stays as it is.
	}
	if err == nil {
		v.full, err = c.Compile(ownURL)
	}
	if err == nil {
		v.verdict, err = c.Compile(verdictURL)
	}
	if err != nil {
		return nil, err
	}
	for part := range parts {
		v.impose(part, *empty)
	}
	return v, nil
}
