package handlers

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"mqgateway/api"
	"mqgateway/internal/publish"
)

// A Caller is what the holder of a token may do. The zero value may use every topic at any rate,
// and is no admin.
type Caller struct {
	// Name appears in refusals.
	Name string
	// Admin allows pause and resume.
	Admin bool
	// MayUse reports whether the caller may publish to a topic, see it and refresh it.
	MayUse func(topic string) bool
	// Rate is nil for no limit.
	Rate *Rate
}

// Credentials are what a request offers as proof of its caller.
type Credentials struct {
	// Token is the Bearer token or the Basic password, or "" if the request has neither.
	Token string
}

func (c *Caller) mayUse(topic string) bool { return c.MayUse == nil || c.MayUse(topic) }

// token returns "" if the request has none.
func (x *exchange) token() string {
	scheme, token, _ := strings.Cut(x.header("Authorization"), " ")
	if scheme == "" {
		return ""
	}
	if strings.EqualFold(scheme, "Bearer") {
		return publish.Trim(token)
	}
	_, password, _ := x.r.BasicAuth()
	return publish.Trim(password)
}

func (s *server) identify(x *exchange) *api.Problem {
	token := x.token()
	if x.caller = s.Identify(Credentials{Token: token}); x.caller != nil {
		return nil
	}
	// Some clients send a password only after a Basic challenge.
	x.Header()["Www-Authenticate"] = []string{`Bearer realm="mqgateway"`, `Basic realm="mqgateway"`}
	if token == "" {
		return api.NewProblem(api.CodeUnauthorized,
			"the request has no token; send the header Authorization: Bearer TOKEN, or the token as the Basic password")
	}
	return api.NewProblem(api.CodeUnauthorized, "the token is wrong or has been revoked; send one that is in the gateway's --tokens-file")
}

func authorize(x *exchange) *api.Problem {
	if x.caller.mayUse(x.topic) {
		return nil
	}
	return api.NewProblem(api.CodeForbidden, fmt.Sprintf(
		"the caller %s may not use the topic %s; add it to the caller's topics in --tokens-file", publish.Quote(x.caller.Name), publish.Quote(x.topic)))
}

func requireAdmin(x *exchange) *api.Problem {
	if x.caller.Admin {
		return nil
	}
	return api.NewProblem(api.CodeForbidden,
		"only an admin may pause or resume a topic; start the gateway with --admin-token-file, and send that token")
}

func (s *server) refuseCrossSite(x *exchange) *api.Problem {
	fromBrowser := x.header("Origin") != "" || x.header("Sec-Fetch-Site") != ""
	if fromBrowser && s.crossOrigin.Check(x.r) != nil {
		return crossSite()
	}
	return nil
}

// refuseRebinding stops DNS rebinding, where a web page's own host name leads to the visitor's machine.
// Such a page is on plain HTTP, where browsers send Origin and no Sec-Fetch-Site.
func (s *server) refuseRebinding(x *exchange) *api.Problem {
	if x.header("Origin") == "" || x.header("Sec-Fetch-Site") != "" {
		return nil
	}
	host := (&url.URL{Host: x.r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") && s.Identify(Credentials{}) != nil {
		return crossSite()
	}
	return nil
}

func crossSite() *api.Problem {
	return api.NewProblem(api.CodeForbidden, "a web page on another site may not use this gateway; send the request from a server")
}
