package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"mqgateway"
	"mqgateway/api"
)

var update = flag.Bool("update", false, "add what is new to testdata/surface.txt")

const surfacePath = "testdata/surface.txt"

// A surface is a set of lines, each one thing that a program may rely on.
type surface map[string]bool

func (s surface) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

func (s surface) lines() []string { return slices.Sorted(maps.Keys(s)) }

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestNothingVanishesFromTheSurface(t *testing.T) {
	t.Parallel()
	offered, promised := surface{}, surface{}
	for _, add := range []func(*testing.T, surface){addHTTP, addCommands, addSettings, addMetrics, addGoNames} {
		add(t, offered)
	}
	for line := range strings.Lines(readText(t, surfacePath)) {
		promised[strings.TrimSpace(line)] = true
	}
	for _, line := range promised.lines() {
		if !offered[line] {
			t.Errorf("released programs may rely on this, and it has gone or changed: %s", line)
		}
	}
	if *update {
		maps.Copy(promised, offered)
		saveFile(t, surfacePath, strings.Join(promised.lines(), "\n")+"\n")
	}
	for _, line := range offered.lines() {
		if !promised[line] {
			t.Errorf("this is new; to promise it for good, run go test ./cmd/gateway -run Surface -update: %s", line)
		}
	}
}

func addHTTP(t *testing.T, s surface) {
	for _, code := range api.Codes() {
		s.add("code %s %d retryable=%t", code, code.Status(), code.Retryable())
	}
	spec, err := openapi3.NewLoader().LoadFromData(mqgateway.OpenAPI())
	if err != nil {
		t.Fatal(err)
	}
	dev := start(t, "dev")
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			reply := dev.call(method, dev.listen+strings.Replace(path, "{topic}", "orders", 1), "")
			if strings.Contains(reply, `"code":"not_found"`) || strings.Contains(reply, `"code":"method_not_allowed"`) {
				continue
			}
			s.add("route %s %s", method, path)
			for _, p := range slices.Concat(item.Parameters, operation.Parameters) {
				addSchema(s, fmt.Sprintf("route %s %s %s %s", method, path, p.Value.In, p.Value.Name), p.Value.Schema)
			}
		}
	}
	for name, schema := range spec.Components.Schemas {
		addSchema(s, "field "+name, schema)
	}
}

// addSchema does not follow references, since those are listed under their own names.
func addSchema(s surface, name string, schema *openapi3.SchemaRef) {
	s.add("%s", name)
	if schema == nil || schema.Ref != "" {
		return
	}
	for _, word := range schema.Value.Enum {
		s.add("%s=%v", name, word)
	}
	for field, inner := range schema.Value.Properties {
		addSchema(s, name+"."+field, inner)
	}
	for _, inner := range slices.Concat(schema.Value.AllOf, schema.Value.OneOf, schema.Value.AnyOf, openapi3.SchemaRefs{schema.Value.Items}) {
		addSchema(s, name, inner)
	}
}

func matches(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func addCommands(t *testing.T, s surface) {
	_, commands, _ := strings.Cut(expectExit(t, exitOK, []string{"--help"}), "Commands:")
	for _, command := range matches(`(?m)^  ([a-z]+(?: [a-z]+)?) `, commands) {
		for _, name := range matches(`(?m)^ {2,6}((?:-\w, )?--[a-z-]+)`, expectExit(t, exitOK, append(strings.Fields(command), "--help"))) {
			for spelling := range strings.SplitSeq(name, ", ") {
				s.add("flag %s %s", command, spelling)
			}
		}
	}
}

// addSettings reads the reference page, which another test keeps equal to the definitions.
func addSettings(t *testing.T, s surface) {
	page := readText(t, "../../docs/settings.md")
	for _, variable := range matches("`((?:GATEWAY|NAMESRV)_[A-Z_]+)`", page) {
		s.add("variable %s", variable)
	}
	for _, row := range matches("(?m)^\\| `--(.*)$", page) {
		name, _, _ := strings.Cut(row, "`")
		s.add("setting %s", name)
		if strings.Contains(row, "| yes") {
			s.add("setting %s per topic", name)
		}
		_, words, _ := strings.Cut(row, "One of ")
		for _, word := range matches("`([a-z0-9-]+)`", words) {
			s.add("setting %s=%s", name, word)
		}
	}
}

func addMetrics(t *testing.T, s surface) {
	for _, series := range matches(`(?m)^((?:gateway|messaging)_.*) \S+$`, everyMetric(t)) {
		name, labels, _ := strings.Cut(series, "{")
		s.add("metric %s", name)
		for _, label := range matches(`(\w+)="`, labels) {
			s.add("metric %s label %s", name, label)
		}
	}
}
