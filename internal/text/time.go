package text

import (
	"strings"
	"time"
)

// ParseTime reads RFC 3339 as it arrives in a query, where a space can stand for the T or for a +.
func ParseTime(text string) (time.Time, bool) {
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
			return t, true
		}
	}
	return time.Time{}, false
}
