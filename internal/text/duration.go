package text

import (
	"errors"
	"math"
	"strings"
	"time"
)

// The errors of ParseDuration.
var (
	ErrNotDuration   = errors.New("not a duration")
	ErrDurationRange = errors.New("longer than 292 years")
)

const numerals = "0123456789."

// ParseDuration reads what time.ParseDuration does, and also the unit d, which is always 24 hours: 7d, 1d12h, 1.5d.
func ParseDuration(text string) (time.Duration, error) {
	if !strings.Contains(text, "d") {
		if d, err := time.ParseDuration(text); err == nil {
			return d, nil
		}
	}
	// Term by term, also because time.ParseDuration gives one error for bad syntax and for overflow.
	rest, negative := strings.CutPrefix(text, "-")
	if !negative {
		rest = strings.TrimPrefix(rest, "+")
	}
	var total time.Duration
	for more := true; more; more = rest != "" {
		var number, unit string
		number, unit, rest = cutTerm(rest)
		term, err := parseTerm(number, unit)
		if err != nil {
			return 0, err
		}
		if total += term; total < 0 {
			return 0, ErrDurationRange
		}
	}
	if negative {
		return -total, nil
	}
	return total, nil
}

// cutTerm splits "1d12h" into "1", "d" and "12h".
func cutTerm(text string) (number, unit, rest string) {
	rest = strings.TrimLeft(text, numerals)
	number = text[:len(text)-len(rest)]
	if end := strings.IndexAny(rest, numerals); end >= 0 {
		return number, rest[:end], rest[end:]
	}
	return number, rest, ""
}

func parseTerm(number, unit string) (time.Duration, error) {
	factor := int64(1)
	if unit == "d" {
		unit, factor = "h", 24
	}
	if _, err := time.ParseDuration("1" + unit); err != nil || number == "" || number == "." || strings.Count(number, ".") > 1 {
		return 0, ErrNotDuration
	}
	term, err := time.ParseDuration(number + unit)
	if err != nil || int64(term) > math.MaxInt64/factor {
		return 0, ErrDurationRange
	}
	return time.Duration(int64(term) * factor), nil
}
