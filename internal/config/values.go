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

	"mqgateway/internal/backend/rocketmq"
	"mqgateway/internal/text"
	"mqgateway/routecache"
)

// A value reads text into one field of a Config. Its errors go on from "it …".
type value struct {
	placeholder string
	words       []string
	set         func(*Config, string) error
}

const switchPlaceholder = "BOOL"

func into[T any](placeholder string, parse func(string) (T, error), field func(*Config) *T) value {
	return value{placeholder: placeholder, set: func(c *Config, text string) error {
		parsed, err := parse(text)
		if err == nil {
			*field(c) = parsed
		}
		return err
	}}
}

func word[T ~string](field func(*Config) *T, allowed ...T) value {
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

func parseSwitch(text string) (bool, error) {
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
	const most = 365 * 24 * time.Hour // Far from overflow when added to a time or another duration.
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

var rocketMQName = regexp.MustCompile(`^[%|a-zA-Z0-9_-]+$`)

func nameOfUpTo(bytes int) func(string) (string, error) {
	return func(text string) (string, error) {
		if len(text) > bytes || !rocketMQName.MatchString(text) {
			return "", fmt.Errorf("must be 1 to %d letters, digits or the signs _ - %% |", bytes)
		}
		return text, nil
	}
}

func parseKeyProperty(text string) (string, error) {
	if strings.EqualFold(text, "none") {
		return "", nil
	}
	if err := rocketmq.ValidateKeyProperty(text); err != nil {
		return "", fmt.Errorf("must be a free property name, or none: %w", err)
	}
	return text, nil
}

func parseLevel(text string) (slog.Level, error) {
	switch strings.ToLower(text) {
	case "debug":
		return slog.LevelDebug, nil
	case "info":
		return slog.LevelInfo, nil
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "error":
		return slog.LevelError, nil
	}
	return 0, errors.New("must be one of debug, info, warn, error")
}
