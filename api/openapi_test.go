package api_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"mqgateway"
	"mqgateway/api"
)

func loadOpenAPI(t *testing.T) *openapi3.T {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromData(mqgateway.OpenAPI())
	if err != nil {
		t.Fatal(err)
	}
	if err := spec.Validate(t.Context(), openapi3.DisableExamplesValidation()); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestOpenAPIListsTheCatalogue(t *testing.T) {
	spec := loadOpenAPI(t)
	var listed []api.Code
	for _, example := range spec.Components.Schemas["Code"].Value.Examples {
		listed = append(listed, api.Code(fmt.Sprint(example)))
	}
	slices.Sort(listed)
	if !slices.Equal(listed, api.Codes()) {
		t.Errorf("openapi.yaml lists\n%q\nbut the catalogue is\n%q", listed, api.Codes())
	}

	notFromPublishing := []api.Code{api.CodeMethodNotAllowed, api.CodeUnauthorized}
	for _, route := range []string{"messages", "batch", "stream"} {
		responses := spec.Paths.Value("/v1/topics/{topic}/" + route).Post.Responses
		for _, code := range api.Codes() {
			if responses.Value(strconv.Itoa(code.Status())) == nil && !slices.Contains(notFromPublishing, code) {
				t.Errorf("/%s has no %d response for %s", route, code.Status(), code)
			}
		}
	}
}

func TestOpenAPIHasEveryFieldOfTheReplies(t *testing.T) {
	spec := loadOpenAPI(t)
	for _, reply := range []any{
		api.Result{}, api.BatchReply{}, api.StreamReply{}, api.Problem{}, api.FieldError{}, api.Health{},
		api.TopicList{}, api.TopicSummary{}, api.LastError{}, api.Topic{}, api.Partition{}, api.Limits{}, api.Route{}, api.Spool{},
	} {
		kind := reflect.TypeOf(reply)
		fields, required := jsonFields(kind)
		fields = slices.Compact(slices.Sorted(slices.Values(fields))) // A Problem shares errors_omitted with its Batch and Stream.
		schema := spec.Components.Schemas[kind.Name()].Value
		if described := slices.Sorted(maps.Keys(schema.Properties)); !slices.Equal(described, fields) {
			t.Errorf("%s has %q, but openapi.yaml describes %q", kind, fields, described)
		}
		if !slices.Equal(schema.Required, required) {
			t.Errorf("%s always has %q, but openapi.yaml requires %q", kind, required, schema.Required)
		}
	}
}

// jsonFields returns the names that a struct can be encoded with, and those that it always is.
func jsonFields(kind reflect.Type) (fields, required []string) {
	for field := range kind.Fields() {
		if field.Tag.Get("json") == "-" { // A pointer that is flattened, so all of its fields are optional.
			embedded, _ := jsonFields(field.Type.Elem())
			fields = append(fields, embedded...)
			continue
		}
		name, _, optional := strings.Cut(field.Tag.Get("json"), ",")
		if fields = append(fields, name); !optional {
			required = append(required, name)
		}
	}
	return fields, required
}

func TestOpenAPIHasEveryFieldOfTheRequests(t *testing.T) {
	spec := loadOpenAPI(t)
	for field := range reflect.TypeFor[api.MessageFields]().Fields() {
		if name := field.Tag.Get("field"); spec.Components.Schemas["Message"].Value.Properties[name] == nil {
			t.Errorf("the schema Message lacks %s", name)
		}
	}
	for route, refused := range map[string][]string{
		"messages": {"format"},
		"batch":    {"idempotency_key", "format"},
		"stream":   {"idempotency_key"},
	} {
		parameters := spec.Paths.Value("/v1/topics/{topic}/" + route).Post.Parameters
		for _, request := range []any{api.MessageFields{}, api.SendOptions{}} {
			for field := range reflect.TypeOf(request).Fields() {
				name := field.Tag.Get("field")
				if described := parameters.GetByInAndName("query", name) != nil; described == slices.Contains(refused, name) {
					t.Errorf("/%s: %s is described: %t", route, name, described)
				}
			}
		}
	}
}

func TestOpenAPIExamplesFitTheirSchemas(t *testing.T) {
	spec := loadOpenAPI(t)
	check := exampleCheck{t: t, seen: map[*openapi3.Schema]bool{}}
	for name, schema := range spec.Components.Schemas {
		check.schema(name, schema.Value)
	}
	for path, item := range spec.Paths.Map() {
		for _, operation := range item.Operations() {
			for _, parameter := range slices.Concat(item.Parameters, operation.Parameters) {
				p := parameter.Value
				check.value(path+" "+p.Name, p.Schema.Value, p.Example, p.Examples)
			}
			if operation.RequestBody != nil {
				check.content(path+" request", operation.RequestBody.Value.Content)
			}
			for status, response := range operation.Responses.Map() {
				check.content(path+" "+status, response.Value.Content)
			}
		}
	}
	if check.count == 0 {
		t.Error("found no example")
	}
}

type exampleCheck struct {
	t     *testing.T
	seen  map[*openapi3.Schema]bool
	count int
}

func (c *exampleCheck) content(place string, content openapi3.Content) {
	for kind, media := range content {
		c.value(place+" "+kind, media.Schema.Value, media.Example, media.Examples)
	}
}

func (c *exampleCheck) value(place string, schema *openapi3.Schema, example any, named openapi3.Examples) {
	c.schema(place, schema)
	if example != nil {
		c.fits(place, schema, example)
	}
	for name, example := range named {
		c.fits(place+" "+name, schema, example.Value.Value)
	}
}

func (c *exampleCheck) schema(place string, schema *openapi3.Schema) {
	if c.seen[schema] {
		return
	}
	c.seen[schema] = true
	for _, example := range schema.Examples {
		c.fits(place, schema, example)
	}
	for name, property := range schema.Properties {
		c.schema(place+"."+name, property.Value)
	}
	if schema.Items != nil {
		c.schema(place+"[]", schema.Items.Value)
	}
}

func (c *exampleCheck) fits(place string, schema *openapi3.Schema, example any) {
	c.count++
	if err := schema.VisitJSON(example); err != nil {
		c.t.Errorf("%s: %v", place, err)
	}
}
