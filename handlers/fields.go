package handlers

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"mqgateway/api"
	"mqgateway/internal/text"
	"mqgateway/producerpool"
)

// propertyPrefix marks a query parameter as a user property.
const propertyPrefix = "prop."

// setField sets one of a message's fields from its text.
func setField(fields *api.MessageFields, name, text string) error {
	switch name {
	case "key":
		return setText(&fields.Key, text)
	case "partition":
		return setOnce(&fields.Partition, text, parseInteger)
	case "tag":
		return setText(&fields.Tag, text)
	case "lookup_keys":
		fields.LookupKeys = append(fields.LookupKeys, text)
		return nil
	case "delay":
		return setOnce(&fields.Delay, text, parseDuration)
	case "deliver_at":
		return setOnce(&fields.DeliverAt, text, parseTime)
	case "delay_level":
		return setOnce(&fields.DelayLevel, text, parseInteger)
	case "idempotency_key":
		return setText(&fields.IdempotencyKey, text)
	default:
		return errUnknownField
	}
}

func repeatedProperty(properties []api.Property) (string, bool) {
	if len(properties) < 2 {
		return "", false
	}
	seen := map[string]bool{} // on the stack while it is small
	for _, property := range properties {
		if seen[property.Name] {
			return property.Name, true
		}
		seen[property.Name] = true
	}
	return "", false
}

// fillMessage gives a message the valid fields, and reuses its list of properties.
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

func hasDelay(fields *api.MessageFields) bool {
	return fields.Delay != nil || fields.DeliverAt != nil || fields.DelayLevel != nil
}

// applyDefaults fills in what a message of a batch or stream does not say for itself.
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
	if !hasDelay(own) {
		own.Delay, own.DeliverAt, own.DelayLevel = defaults.Delay, defaults.DeliverAt, defaults.DelayLevel
	}
	given := own.Properties
	for _, property := range defaults.Properties {
		if !slices.ContainsFunc(given, func(p api.Property) bool { return p.Name == property.Name }) {
			own.Properties = append(own.Properties, property)
		}
	}
}

func parseInteger(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is out of range; send a smaller number", quote(text))
	} else if err != nil {
		return 0, fmt.Errorf("%s is not a whole number; write one such as 3", quote(text))
	}
	return int(n), nil
}

func parseDuration(typed string) (time.Duration, error) {
	d, err := text.ParseDuration(typed)
	if errors.Is(err, text.ErrDurationRange) {
		return 0, fmt.Errorf("%s is %w; send a shorter duration", quote(typed), err)
	} else if err != nil {
		return 0, fmt.Errorf("%s is not a duration; write a number and its unit, such as 500ms, 90s, 10m, 2h or 7d", quote(typed))
	}
	return d, nil
}

// parseTime reads RFC 3339 as it survives a query: a space stands for the T, or is a lost +.
func parseTime(text string) (time.Time, error) {
	clean := strings.ToUpper(text)
	if at := len(time.DateOnly); len(clean) > at && clean[at] == ' ' {
		clean = clean[:at] + "T" + clean[at+1:]
	}
	if moment, zone, found := strings.Cut(clean, " "); found {
		if zone = strings.TrimLeft(zone, " "); zone != "" && '0' <= zone[0] && zone[0] <= '9' {
			zone = "+" + zone
		}
		clean = moment + zone
	}
	// strftime and PostgreSQL write the offset in the two shorter ways.
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if t, err := time.Parse(layout, clean); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is not an RFC 3339 time; write one with its zone, "+
		"such as 2030-01-31T09:00:00Z or 2030-01-31T17:00:00+08:00", quote(text))
}
