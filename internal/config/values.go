package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/text"
	"mqgateway/routecache"
)

// A value reads text into one field of a Config. Its errors complete the sentence "it …".
type value struct {
	placeholder string // "" for a switch
	words       []string
	set         func(string) error
}

func into[T any](placeholder string, parse func(string) (T, error), field *T) value {
	return value{placeholder: placeholder, set: func(text string) (err error) {
		*field, err = parse(text)
		return err
	}}
}

func word[T ~string](field *T, allowed ...T) value {
	words := make([]string, len(allowed))
	for i, option := range allowed {
		words[i] = string(option)
	}
	result := into("WORD", func(text string) (T, error) {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			return "", fmt.Errorf("must be one of %s", strings.Join(words, ", "))
		}
		return T(text), nil
	}, field)
	result.words = words
	return result
}

func parseText(text string) (string, error) { return text, nil }

// ParseSwitch reads true, yes, on or 1, or false, no, off or 0, in any letter case.
func ParseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func parseCount(text string) (int, error) {
	count, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 32)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("must be a whole number from 1 to %d", math.MaxInt32)
	}
	return int(count), nil
}

func durationFrom(least time.Duration) func(string) (time.Duration, error) {
	const most = 365 * 24 * time.Hour // Small enough to add to a time or a duration without overflow.
	return func(typed string) (time.Duration, error) {
		length, err := text.ParseDuration(strings.ToLower(typed))
		switch {
		case errors.Is(err, text.ErrNotDuration):
			return 0, errors.New("must be a duration with a unit (ms, s, m, h or d), such as 30s")
		case err != nil || length < least || length > most:
			return 0, fmt.Errorf("must be from %v to 365d", least)
		}
		return length, nil
	}
}

func parseHold(text string) (time.Duration, error) {
	if strings.EqualFold(text, "forever") {
		return routecache.HoldForever, nil
	}
	hold, err := durationFrom(0)(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or forever", err)
	}
	return hold, nil
}

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmg])(i?))?b?$`)

func sizeUpTo[T int | int64](gibibytes int) func(string) (T, error) {
	return func(text string) (T, error) {
		parts := sizeSyntax.FindStringSubmatch(strings.ToLower(text))
		if parts == nil {
			return 0, errors.New("must be a size such as 64MiB, in B, KiB, MiB, GiB, kB, MB or GB")
		}
		size, err := strconv.ParseFloat(parts[1], 64)
		if prefix := parts[2]; prefix != "" {
			base := 1000.0
			if parts[3] == "i" {
				base = 1024
			}
			size *= math.Pow(base, float64(strings.Index("kmg", prefix)+1))
		}
		if err != nil || size < 1 || size > float64(gibibytes)*(1<<30) {
			return 0, fmt.Errorf("must be from 1B to %dGiB", gibibytes)
		}
		return T(math.Round(size)), nil
	}
}

// Words splits a list at spaces, commas and semicolons, and returns its items in lower case.
func Words(list string) []string {
	return strings.Fields(strings.ToLower(strings.Join(splitList(list), " ")))
}

func parseDurations(list string) (lengths []time.Duration, err error) {
	for _, item := range Words(list) {
		length, err := text.ParseDuration(item)
		if err != nil {
			return nil, errors.New("must be a list of durations")
		}
		lengths = append(lengths, length)
	}
	return lengths, nil
}

func parseOrNone(text string) (string, error) {
	if strings.EqualFold(text, "none") {
		return "", nil
	}
	return text, nil
}

func parseLevel(text string) (slog.Level, error) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError}
	if level, ok := levels[strings.ToLower(text)]; ok {
		return level, nil
	}
	return 0, errors.New("must be one of debug, info, warn, error")
}
