package text_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/text"
)

const day = 24 * time.Hour

func TestParse(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"7d": 7 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, ".5d": 12 * time.Hour, "0.1d": 144 * time.Minute,
		"12h1d": 36 * time.Hour, "1d1d": 2 * day, "1d500ms": day + 500*time.Millisecond, "1d1µs": day + time.Microsecond,
		"0d": 0, "007d": 7 * day, "+1d": day, "-1d12h": -36 * time.Hour,
		"106751d23h47m16.854775807s": math.MaxInt64,

		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute,
	} {
		if got, err := text.ParseDuration(typed); got != want || err != nil {
			t.Errorf("%s gives %v, %v; want %v", typed, got, err, want)
		}
	}
}

func TestParseTellsOverflowFromBadSyntax(t *testing.T) {
	for want, texts := range map[error][]string{
		text.ErrNotDuration: {"", "-", "7", "d", ".d", "1..5d", "1d12", "1d0", "1dh", "7days", "1d 12h", "1d-1h", "-+1d", "1e3d", "1w", "P7D"},
		text.ErrDurationRange: {
			"106752d", "-106752d", "213504d", "106751d24h", "106751d23h47m16.854775808s", "100000d100000d100000d",
			"99999999999999999999d", "2562048h", "2562047h1h",
		},
	} {
		for _, typed := range texts {
			if got, err := text.ParseDuration(typed); !errors.Is(err, want) {
				t.Errorf("%q gives %v, %v; want %v", typed, got, err, want)
			}
		}
	}
}

// FuzzParse compares with the standard library, which reads the same text with h in place of d.
func FuzzParse(f *testing.F) {
	for _, typed := range []string{"1d12h", "-1.5d", "90s", "106752d", "1dd", "0"} {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		got, err := text.ParseDuration(typed)
		inHours := strings.ReplaceAll(typed, "d", "h")
		want, wantErr := time.ParseDuration(inHours)
		switch {
		case inHours == typed && (got != want || (err == nil) != (wantErr == nil)),
			err == nil && (wantErr != nil || got.Abs() < want.Abs() || (got < 0) != (want < 0)),
			errors.Is(err, text.ErrNotDuration) && wantErr == nil:
			t.Errorf("%q gives %v, %v, but %q gives %v, %v", typed, got, err, inHours, want, wantErr)
		}
	})
}
