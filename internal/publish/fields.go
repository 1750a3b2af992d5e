package publish

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
)

// PropertyPrefix marks a query parameter as a user property.
const PropertyPrefix = "prop."

// FieldNames returns the names that SetField takes.
func FieldNames() []string {
	return []string{"key", "partition", "tag", "lookup_keys", "delay", "deliver_at", "delay_level", "idempotency_key"}
}

// SetField sets one of a message's fields from its text, whether that came in a query or in JSON.
func SetField(fields *api.MessageFields, name, text string) error {
	switch name {
	case "key":
		return SetText(&fields.Key, text)
	case "partition":
		return SetOnce(&fields.Partition, text, parseInteger)
	case "tag":
		return SetText(&fields.Tag, text)
	case "lookup_keys":
		fields.LookupKeys = append(fields.LookupKeys, text)
		return nil
	case "delay":
		return SetOnce(&fields.Delay, text, ParseDuration)
	case "deliver_at":
		return SetOnce(&fields.DeliverAt, text, parseTime)
	case "delay_level":
		return SetOnce(&fields.DelayLevel, text, parseInteger)
	case "idempotency_key":
		return SetText(&fields.IdempotencyKey, text)
	default:
		return ErrUnknownField
	}
}

// SetOnce parses a value into a field that must still be absent.
func SetOnce[T any](field **T, text string, parse func(string) (T, error)) error {
	if *field != nil {
		return ErrGivenTwice
	}
	value, err := parse(Trim(text))
	if err == nil {
		*field = &value
	}
	return err
}

// SetText keeps text exactly as it came.
func SetText[T ~string](field *T, text string) error {
	switch {
	case *field != "":
		return ErrGivenTwice
	case text == "":
		return ErrEmpty
	}
	*field = T(text)
	return nil
}

// Trim drops the blanks, line ends and byte order mark that come with a value read from a file.
func Trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, body.BOM)) }

// checkUnique refuses a name that is given twice, because a broker keeps one value for each.
func checkUnique(properties []producerpool.Property) *api.Problem {
	seen := map[string]bool{} // on the stack while it is small
	for _, property := range properties {
		if seen[property.Name] {
			return Invalid("properties."+Shorten(property.Name), ErrGivenTwice.Error())
		}
		seen[property.Name] = true
	}
	return nil
}

// fillMessage gives a message its valid fields.
func fillMessage(m *producerpool.Message, fields *api.MessageFields) {
	m.Key, m.Tag, m.LookupKeys = fields.Key, fields.Tag, fields.LookupKeys
	m.IdempotencyKey = fields.IdempotencyKey
	for _, property := range fields.Properties {
		m.Properties = append(m.Properties, producerpool.Property(property))
	}
	if fields.Partition != nil {
		m.Partition, m.HasPartition = *fields.Partition, true
	}
	if fields.Delay != nil {
		m.Delay = *fields.Delay
	}
	if fields.DeliverAt != nil {
		m.DeliverAt = *fields.DeliverAt
	}
	if fields.DelayLevel != nil {
		m.DelayLevel = *fields.DelayLevel
	}
}

// applyDefaults fills in the fields that a message does not give itself.
func applyDefaults(own, defaults *api.MessageFields) {
	if own.Key == "" && own.Partition == nil {
		own.Key, own.Partition = defaults.Key, defaults.Partition
	}
	if own.Tag == "" {
		own.Tag = defaults.Tag
	}
	if own.LookupKeys == nil {
		own.LookupKeys = defaults.LookupKeys
	}
	if own.Delay == nil && own.DeliverAt == nil && own.DelayLevel == nil {
		own.Delay, own.DeliverAt, own.DelayLevel = defaults.Delay, defaults.DeliverAt, defaults.DelayLevel
	}
	if len(defaults.Properties) == 0 {
		return
	}
	given := map[string]bool{} // Both lists can have thousands of entries.
	for _, property := range own.Properties {
		given[property.Name] = true
	}
	for _, property := range defaults.Properties {
		if !given[property.Name] {
			own.Properties = append(own.Properties, property)
		}
	}
}

func parseInteger(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is out of range; send a smaller number", Quote(text))
	} else if err != nil {
		return 0, fmt.Errorf("%s is not a whole number; write one such as 3", Quote(text))
	}
	return int(n), nil
}

// ParseDuration is text.ParseDuration with errors for a reply.
func ParseDuration(typed string) (time.Duration, error) {
	d, err := text.ParseDuration(typed)
	if errors.Is(err, text.ErrDurationRange) {
		return 0, fmt.Errorf("%s is %w; send a shorter duration", Quote(typed), err)
	} else if err != nil {
		return 0, fmt.Errorf("%s is not a duration; write a number and its unit, such as 500ms, 90s, 10m, 2h or 7d", Quote(typed))
	}
	return d, nil
}

func parseTime(typed string) (time.Time, error) {
	t, ok := text.ParseTime(typed)
	if !ok {
		return t, fmt.Errorf("%s is not an RFC 3339 time; write one with its zone, "+
			"such as 2030-01-31T09:00:00Z or 2030-01-31T17:00:00+08:00", Quote(typed))
	}
	return t, nil
}
