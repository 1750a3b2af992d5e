package msgcheck

import (
	"fmt"
	"slices"
	"strings"

	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// eventPrefix starts the properties that the CloudEvents Java SDK reads.
const eventPrefix = "CE_"

// eventFault says which attributes a CloudEvent lacks. It is nil for a whole event, and for another message.
func eventFault(m *producerpool.Message) *producerpool.Error {
	var given []string
	var mediaType string
	for _, p := range m.Properties {
		if name, ok := strings.CutPrefix(p.Name, eventPrefix); ok {
			if given = append(given, name); name == "contenttype" {
				mediaType, _, _ = strings.Cut(strings.ToLower(p.Value), ";")
			}
		}
	}
	switch mediaType = strings.TrimSpace(mediaType); {
	case mediaType == "application/cloudevents+json":
		if lacks := missing(textMembers(m.Payload)); len(lacks) > 0 {
			return incomplete("body", strings.Join(lacks, ", "), "give each as a text member of the JSON object")
		}
	case len(given) > 0 && !strings.HasPrefix(mediaType, "application/cloudevents"): // Other formats cannot be read here.
		if lacks := missing(given); len(lacks) > 0 {
			return incomplete("ce-"+lacks[0], strings.Join(lacks, ", "), "give each in a ce- header")
		}
	}
	return nil
}

func missing(given []string) []string {
	return slices.DeleteFunc(required(), func(name string) bool { return slices.Contains(given, name) })
}

func required() []string { return []string{"specversion", "id", "source", "type"} }

// textMembers returns the required attributes that a JSON event has as text that is not empty.
func textMembers(event []byte) (names []string) {
	var parser body.Parser
	if parser.Reset(event); parser.Peek() != body.Object {
		return nil
	}
	wanted := required()
	for name := range parser.Members() {
		value := parser.Value()
		if i := slices.IndexFunc(wanted, name.Is); i >= 0 && value.Kind() == body.String && !value.Is("") {
			names, wanted = append(names, wanted[i]), slices.Delete(wanted, i, i+1)
		}
	}
	return names
}

func incomplete(field, lacks, fix string) *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: field,
		Detail: fmt.Sprintf("the CloudEvent lacks %s, without which an SDK cannot read it; %s", lacks, fix)}
}
