package handlers

import (
	"slices"
	"strings"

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

// checkCharset refuses JSON that says that it is not UTF-8.
func (x *exchange) checkCharset() *api.Problem {
	for parameter := range strings.SplitSeq(strings.ToLower(x.header("Content-Type")), ";") {
		name, charset, _ := strings.Cut(parameter, "=")
		charset = unquoteHeader(strings.TrimSpace(charset))
		if strings.TrimSpace(name) == "charset" && charset != "utf-8" && charset != "utf8" && charset != "us-ascii" {
			return api.NewFieldProblem(api.CodeUnsupportedMediaType, api.FieldError{
				Field: "Content-Type", Detail: "names the charset " + publish.Quote(charset) + "; send the JSON as UTF-8",
			})
		}
	}
	return nil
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
		case isProperty:
			e.Field = publish.Shorten(publish.PropertyPrefix + name)
		case e.Field == "payload":
			e.Field = "body"
		}
	})
}
