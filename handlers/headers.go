package handlers

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/internal/publish"
)

// contentTypeProperty is what the Content-Type header becomes.
const contentTypeProperty = "contentType"

// header takes a name in its canonical form, which saves the check that Header.Get makes.
func (x *exchange) header(name string) string {
	if values := x.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// onlyHeader is header for one that must not be given twice with different values.
func (x *exchange) onlyHeader(name string) (string, error) {
	if name == "Host" { // net/http takes it out of the map.
		return x.r.Host, nil
	}
	first := x.header(name)
	if slices.ContainsFunc(x.r.Header[name], func(value string) bool { return value != first }) {
		return "", publish.ErrGivenTwice
	}
	return first, nil
}

// unquoteHeader undoes HTTP's quoted-string, and leaves any other value as it is.
func unquoteHeader(value string) string {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	var text []byte
	for i := 1; i < len(value); i++ {
		switch {
		case value[i] == '"' && i == len(value)-1:
			return string(text)
		case value[i] == '"':
			return value
		case value[i] == '\\' && i < len(value)-1:
			i++
		}
		text = append(text, value[i])
	}
	return value
}

func (x *exchange) charset() publish.Charset {
	for parameter := range strings.SplitSeq(strings.ToLower(x.header("Content-Type")), ";") {
		name, value, _ := strings.Cut(parameter, "=")
		value = unquoteHeader(strings.TrimSpace(value))
		if strings.TrimSpace(name) == "charset" && value != "utf-8" && value != "utf8" && value != "us-ascii" {
			return publish.Charset(value)
		}
	}
	return ""
}

// contentType leaves out the form type, which curl and urllib send by default.
func (x *exchange) contentType() string {
	if contentType := x.header("Content-Type"); !strings.EqualFold(contentType, "application/x-www-form-urlencoded") {
		return contentType
	}
	return ""
}

func (x *exchange) contentEncoding() (found body.Encoding, problem *api.Problem) {
	for _, header := range x.r.Header["Content-Encoding"] {
		for word := range strings.SplitSeq(strings.ToLower(header), ",") {
			switch next := body.Encoding(strings.TrimPrefix(strings.TrimSpace(word), "x-")); {
			case next == "" || next == "identity":
			case found == "" && (next == body.Gzip || next == body.Zstd):
				found = next
			default:
				x.Header().Set("Accept-Encoding", "gzip, zstd")
				return "", api.NewFieldProblem(api.CodeUnsupportedMediaType, api.FieldError{
					Field: "Content-Encoding", Detail: publish.Quote(header) + " is not supported; use one of gzip and zstd, or send the body without this header",
				})
			}
		}
	}
	return found, nil
}

// keepHeaders turns the headers that describe a single message into its properties.
func (x *exchange) keepHeaders(in *publish.Input) *api.Problem {
	kept := keptHeaders{fields: &in.Fields}
	if len(in.Fields.Properties) > 0 {
		kept.inQuery = map[string]string{}
		for _, property := range in.Fields.Properties {
			if headerOf(property.Name) != "" {
				kept.inQuery[property.Name] = property.Value
			}
		}
	}
	if problem := kept.add(contentTypeProperty, x.contentType()); problem != nil {
		return problem
	}
	return x.keepEvent(in, kept)
}

type keptHeaders struct {
	fields *api.MessageFields
	// inQuery holds the query's properties that a header can set too.
	inQuery map[string]string
}

func (k keptHeaders) add(property, value string) *api.Problem {
	switch given, found := k.inQuery[property]; {
	case value == "":
	case !found:
		k.fields.Properties = append(k.fields.Properties, api.Property{Name: property, Value: value})
	case given != value:
		return publish.Invalid(publish.Shorten(publish.PropertyPrefix+property), "differs from the "+headerOf(property)+" header, which sets the same property; send one of the two")
	}
	return nil
}

// parseHeaderNames reads keep_headers, and returns the names of the properties.
func parseHeaderNames(list string) ([]string, error) {
	const most = 100
	names := strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for _, name := range names {
		if name == "authorization" || name == "proxy-authorization" || name == "cookie" {
			return nil, fmt.Errorf("would show the caller's %s header to consumers; leave it out", name)
		} else if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			return nil, fmt.Errorf("%s is not the name of a header; write names such as X-Hub-Signature-256, separated by commas", publish.Quote(name))
		}
	}
	if len(names) == 0 || len(names) > most {
		return nil, fmt.Errorf("must name from 1 to %d headers, separated by commas", most)
	}
	return names, nil
}

// keepNamedHeaders adds those of keep_headers that the request has, unless the query sets the same property.
func (x *exchange) keepNamedHeaders(fields *api.MessageFields) {
	for _, name := range x.keptHeaders {
		value := strings.Join(x.r.Header.Values(name), ", ")
		if name == "host" {
			value = x.r.Host
		}
		if value != "" && !slices.ContainsFunc(fields.Properties, func(p api.Property) bool { return p.Name == name }) {
			fields.Properties = append(fields.Properties, api.Property{Name: name, Value: value})
		}
	}
}

// headerOf returns the header that sets a property, or "".
func headerOf(property string) string {
	switch attribute, isEvent := strings.CutPrefix(property, eventPrefix); {
	case property == contentTypeProperty, property == eventContentType:
		return "Content-Type"
	case property == publish.TraceparentProperty, property == publish.TracestateProperty:
		return property
	case isEvent:
		return publish.Shorten("ce-" + attribute)
	default:
		return ""
	}
}

// spellAsSent renames the fields of the pipeline's errors to what the caller wrote in the query or headers.
// The errors of a batch's own messages begin with "messages", and stay as they are.
func (x *exchange) spellAsSent(problem *api.Problem, fields *api.MessageFields) *api.Problem {
	return publish.Relabel(problem, func(e *api.FieldError) {
		name, isProperty := strings.CutPrefix(e.Field, "properties.")
		inQuery := slices.ContainsFunc(fields.Properties[:x.queryProperties], func(p api.Property) bool { return p.Name == name })
		switch {
		case isProperty && !inQuery && headerOf(name) != "":
			e.Field = headerOf(name)
		case isProperty && !inQuery && slices.Contains(x.keptHeaders, name):
			e.Field = name
		case isProperty:
			e.Field = publish.Shorten(publish.PropertyPrefix + name)
		case e.Field == "payload":
			e.Field = "body"
		}
	})
}
