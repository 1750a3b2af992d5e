package gatewaytest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"mqgateway"
)

// A description is openapi.yaml, with a way to find the operation that a request is for.
type description struct {
	spec       *openapi3.T
	patterns   *http.ServeMux
	operations map[string]*routers.Route
}

var loadDescription = sync.OnceValues(func() (*description, error) {
	spec, err := openapi3.NewLoader().LoadFromData(mqgateway.OpenAPI())
	if err != nil {
		return nil, err
	}
	d := &description{spec: spec, patterns: http.NewServeMux(), operations: map[string]*routers.Route{}}
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			d.patterns.Handle(method+" "+path, http.NotFoundHandler())
			d.operations[method+" "+path] = &routers.Route{Spec: spec, Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return d, nil
})

// conform holds a reply to its operation, or, if the request is for none, to the Problem schema.
func conform(request *http.Request, reply *Reply) error {
	d, err := loadDescription()
	if err != nil {
		return err
	}
	if _, pattern := d.patterns.Handler(request); d.operations[pattern] != nil {
		if wantsNoBody(request) && (reply.Status == http.StatusOK || reply.Status == http.StatusAccepted) {
			if kind := reply.Header.Get("Content-Type"); len(reply.Body) > 0 || kind != "" {
				return fmt.Errorf("reply=none was answered with %d bytes of type %q", len(reply.Body), kind)
			}
			return nil
		}
		if reply.Header.Get("Content-Type") == "application/x-ndjson" {
			return d.conformLines(reply)
		}
		return openapi3filter.ValidateResponse(request.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: d.operations[pattern]},
			Status:                 reply.Status,
			Header:                 reply.Header,
			Body:                   io.NopCloser(bytes.NewReader(reply.Body)),
			Options:                &openapi3filter.Options{IncludeResponseStatus: true},
		})
	}
	if kind := reply.Header.Get("Content-Type"); kind != "application/problem+json" {
		return fmt.Errorf("an undescribed route answered with %q, not with a problem", kind)
	}
	var problem any
	if err := json.Unmarshal(reply.Body, &problem); err != nil {
		return err
	}
	return d.spec.Components.Schemas["Problem"].Value.VisitJSON(problem)
}

// conformLines checks the reply to reply=each, which OpenAPI can describe only in words.
func (d *description) conformLines(reply *Reply) error {
	lines := bytes.Split(bytes.TrimSuffix(reply.Body, []byte("\n")), []byte("\n"))
	for i, line := range lines {
		name := "Result"
		if i == len(lines)-1 {
			name = "StreamEnd"
		}
		var value any
		err := json.Unmarshal(line, &value)
		if err = errors.Join(err, d.spec.Components.Schemas[name].Value.VisitJSON(value)); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

// wantsNoBody recognises reply=none, which OpenAPI can describe only in words.
func wantsNoBody(request *http.Request) bool {
	return strings.Contains(strings.ToLower(request.URL.Query().Get("reply")), "none")
}
