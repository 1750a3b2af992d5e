package handlers

import (
	"errors"
	"net/url"
	"strings"

	"mqgateway/api"
	"mqgateway/internal/publish"
)

// parseQuery hands each parameter to set, in one pass, and returns what was wrong.
// Unlike URL.Query it builds no map and drops nothing. known gives the names to suggest.
func parseQuery(query string, known func() []string, set func(name, value string) error) (errs publish.Errors) {
	const brokenEscape = " has a broken percent escape; write a % itself as %25"
	var names []string
	for pair := range strings.SplitSeq(query, "&") {
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, err := url.QueryUnescape(rawValue)
		switch {
		case pair == "":
		case nameErr != nil:
			name, err = "query", errors.New(publish.Quote(rawName)+brokenEscape)
		case name == "":
			name, err = "query", errors.New(publish.Quote(pair)+" has no name; write name=value")
		case err != nil:
			err = errors.New(publish.Quote(rawValue) + brokenEscape)
		case strings.Contains(pair, ";"):
			err = errors.New("holds a semicolon, which some servers take for a separator; separate parameters with &, and write a ; itself as %3B")
		default:
			err = set(name, value)
		}
		if !errors.Is(err, publish.ErrUnknownField) {
			errs.Add(name, err)
			continue
		}
		if names == nil {
			names = known()
		}
		errs.AddUnknown(name, names)
	}
	return errs
}

// parseParameter parses a query that may have the one parameter name.
func (x *exchange) parseParameter(name string, set func(value string) error) publish.Errors {
	return parseQuery(x.r.URL.RawQuery, func() []string { return []string{name} }, func(given, value string) error {
		if given != name {
			return publish.ErrUnknownField
		}
		return set(value)
	})
}

func (x *exchange) refuseQuery() *api.Problem {
	errs := parseQuery(x.r.URL.RawQuery, func() []string { return nil }, func(string, string) error { return publish.ErrUnknownField })
	return errs.Problem()
}
