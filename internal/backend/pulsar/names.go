package pulsar

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"mqgateway/producerpool"
)

const (
	partitionMark = "-partition-"
	maxTopicBytes = 200
)

// The properties that the gateway sets.
const (
	idProperty         = "GATEWAY_ID"
	layoutProperty     = "GATEWAY_LAYOUT"
	tagProperty        = "TAGS"
	lookupKeysProperty = "KEYS"
)

// ValidateTopic refuses a name that cannot be published to. An error is a *producerpool.Error.
func ValidateTopic(name string) error {
	if strings.HasPrefix(name, "__") {
		return invalid("topic", "%.80q begins with __, as Pulsar's own topics do; choose another name", name)
	}
	return ValidateReadableTopic(name)
}

// ValidateReadableTopic is ValidateTopic for a topic that is only read.
func ValidateReadableTopic(name string) error {
	const rule = "a name has 1 to 200 letters, digits, _, - and ."
	foreign := strings.IndexFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
	})
	switch {
	case strings.Contains(name, "/"):
		return invalid("topic", "%.300q is a full name; give only its last part, and the rest with --namespace TENANT/NAMESPACE", name)
	case foreign >= 0:
		return invalid("topic", "%.80q contains %q; %s", name, []rune(name[foreign:])[0], rule)
	case name == "" || len(name) > maxTopicBytes:
		return invalid("topic", "it is %d characters long; %s", len(name), rule)
	case name == "." || name == "..":
		return invalid("topic", "%q cannot be part of a URL's path; choose another name", name)
	case strings.Contains(name, partitionMark):
		return invalid("topic", "%.80q names one partition; give the topic, and choose a partition with the field partition", name)
	}
	return nil
}

// ValidateTopic is the package's function.
func (c *Client) ValidateTopic(name string) error { return ValidateTopic(name) }

// ValidateNamespace returns an error that completes the sentence "it …".
func ValidateNamespace(name string) error {
	if !regexp.MustCompile(`^[-=:.\w]+/[-=:.\w]+$`).MatchString(name) {
		return errors.New("must be TENANT/NAMESPACE on Pulsar, such as public/default")
	}
	return nil
}

// ValidateKeyProperty returns an error that completes the sentence "it …".
func ValidateKeyProperty(name string) error {
	if reservedFor(name) != "" {
		return errors.New("must be a free property name, or none")
	}
	return nil
}

// reservedFor names the field that sets the property, or is "".
func reservedFor(property string) string {
	switch property {
	case idProperty:
		return "idempotency_key"
	case layoutProperty:
		return "key"
	case tagProperty:
		return "tag"
	case lookupKeysProperty:
		return "lookup_keys"
	default:
		return ""
	}
}

// partitionName is the topic's own name if its count of partitions is 0.
func partitionName(topic string, index, count int) string {
	if count == 0 {
		return topic
	}
	return topic + partitionMark + strconv.Itoa(index)
}

// splitPartition gives the index -1 for a topic without partitions.
func splitPartition(name string) (topic string, index int) {
	if at := strings.LastIndex(name, partitionMark); at >= 0 {
		if index, err := strconv.Atoi(name[at+len(partitionMark):]); err == nil {
			return name[:at], index
		}
	}
	return name, -1
}

func invalid(field, format string, args ...any) *producerpool.Error {
	return &producerpool.Error{Code: producerpool.CodeInvalidRequest, Field: field, Detail: fmt.Sprintf(format, args...)}
}
