package text

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

// The errors of ParseDuration.
var (
	ErrNotDuration   = errors.New("not a duration")
	ErrDurationRange = errors.New("longer than 292 years")
)

// durationTerm matches one number and its unit, such as the 1d of 1d12h.
var durationTerm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h|d)`)

// ParseDuration reads what time.ParseDuration does, and also the unit d, which is always 24 hours: 7d, 1d12h, 1.5d.
func ParseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	// Read term by term. That also tells bad syntax from overflow, for which time.ParseDuration has one error.
	rest, sign := strings.TrimPrefix(text, "+"), int64(1)
	if strings.HasPrefix(text, "-") {
		rest, sign = text[1:], -1
	}
	var total int64
	for more := true; more; more = rest != "" {
		term, factor := durationTerm.FindString(rest), int64(1)
		if term == "" {
			return 0, ErrNotDuration
		}
		rest = rest[len(term):]
		if days, ok := strings.CutSuffix(term, "d"); ok {
			term, factor = days+"h", 24
		}
		length, err := time.ParseDuration(term)
		if err != nil || int64(length) > (math.MaxInt64-total)/factor {
			return 0, ErrDurationRange
		}
		total += int64(length) * factor
	}
	return time.Duration(sign * total), nil
}
