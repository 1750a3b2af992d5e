// Package auth identifies callers by their tokens, from files that may change while the gateway runs.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"mqgateway/handlers"
	"mqgateway/internal/wait"
	"mqgateway/internal/watchfile"
)

// Config names the files. Either may be "".
type Config struct {
	// Without a TokensFile, anybody may publish.
	TokensFile     string
	AdminTokenFile string
	// AllAdmins makes every caller an admin, unless there is an AdminTokenFile.
	AllAdmins bool
	// DottedTopics is set if a topic's name may have dots.
	DottedTopics bool
	Logger       *slog.Logger
}

// Tokens are compared by their digests, so that the time taken reveals neither a token nor its length.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func (d digest) equal(other digest) bool { return subtle.ConstantTimeCompare(d[:], other[:]) == 1 }

// A tokenKey is the first half of a digest. The whole digest is then compared in constant time.
type tokenKey [sha256.Size / 2]byte

type tokenOwner struct {
	token  digest
	caller *handlers.Caller
}

// A tokenTable is one version of the tokens file.
type tokenTable map[tokenKey]tokenOwner

func (t tokenTable) find(token digest) *handlers.Caller {
	if found := t[tokenKey(token[:])]; found.token.equal(token) {
		return found.caller
	}
	return nil
}

// Callers maps tokens to callers.
type Callers struct {
	// Each of these is nil without its file.
	tokens     *watchfile.Watched[tokenTable]
	adminToken *watchfile.Watched[digest]

	admin, anonymous handlers.Caller
	// rates are kept by caller name, so a reload does not reset them. Only readTokens uses the map.
	rates map[string]*handlers.Rate
}

// Open reads the files. No error quotes their content.
func Open(config Config) (*Callers, error) {
	allAdmins := config.AllAdmins && config.AdminTokenFile == ""
	c := &Callers{admin: handlers.Caller{Name: "admin", Admin: true}, anonymous: handlers.Caller{Admin: allAdmins}}
	var err error
	if file := config.TokensFile; file != "" {
		read := func() (tokenTable, error) { return c.readTokens(file, allAdmins, config.DottedTopics) }
		if c.tokens, err = watchfile.Watch("tokens-file", config.Logger, read, file); err != nil {
			return nil, fmt.Errorf("cannot use --tokens-file: %w", err)
		}
	}
	if file := config.AdminTokenFile; file != "" {
		read := func() (digest, error) { return c.readAdminToken(file) }
		if c.adminToken, err = watchfile.Watch("admin-token-file", config.Logger, read, file); err != nil {
			return nil, fmt.Errorf("cannot use --admin-token-file: %w", err)
		}
	}
	return c, nil
}

// Follow checks the files every second until ctx ends. If only requests checked them, a token could be
// revoked and the file then broken between two requests, and the token would stay valid.
func (c *Callers) Follow(ctx context.Context) {
	for (c.tokens != nil || c.adminToken != nil) && wait.For(ctx, time.Second) == nil {
		if c.tokens != nil {
			c.tokens.Get()
		}
		if c.adminToken != nil {
			c.adminToken.Get()
		}
	}
}

// Identify is for handlers.Config. A token that is in both files has only the caller's rights.
func (c *Callers) Identify(credentials handlers.Credentials) *handlers.Caller {
	token := credentials.Token
	if c.tokens == nil && (c.adminToken == nil || token == "") {
		return &c.anonymous
	}
	sent := digestOf(token)
	if c.tokens != nil {
		if caller := c.tokens.Get().find(sent); caller != nil {
			return caller
		}
	}
	switch {
	case c.adminToken != nil && c.adminToken.Get().equal(sent):
		return &c.admin
	case c.tokens == nil:
		return &c.anonymous
	default:
		return nil
	}
}

func (c *Callers) readAdminToken(file string) (digest, error) {
	token, err := watchfile.ReadSecret(file)
	if err != nil {
		return digest{}, err
	}
	if token = strings.TrimSpace(token); !tokenSyntax.MatchString(token) {
		return digest{}, fmt.Errorf("%s must hold only the token, in printable ASCII without spaces", file)
	}
	if c.tokens != nil && c.tokens.Get().find(digestOf(token)) != nil {
		return digest{}, fmt.Errorf("%s holds a token that is also in --tokens-file; give the admin its own", file)
	}
	return digestOf(token), nil
}

func (c *Callers) readTokens(file string, admins, dots bool) (tokenTable, error) {
	entries, err := readEntries(file, dots)
	if err != nil {
		return nil, err
	}
	table, rates := tokenTable{}, map[string]*handlers.Rate{}
	for _, e := range entries {
		if e.rate > 0 && rates[e.name] == nil {
			rates[e.name] = adjusted(c.rates[e.name], e.rate)
		}
		token := digestOf(e.token)
		table[tokenKey(token[:])] = tokenOwner{token, &handlers.Caller{
			Name: e.name, Admin: admins, MayUse: matcher(e.topics), Rate: rates[e.name],
		}}
	}
	c.rates = rates
	return table, nil
}

// adjusted keeps what the caller has used of its rate, if it had one.
func adjusted(rate *handlers.Rate, perSecond float64) *handlers.Rate {
	if rate == nil {
		return handlers.NewRate(perSecond)
	}
	rate.Set(perSecond)
	return rate
}

func matcher(globs []string) func(string) bool {
	return func(topic string) bool {
		return slices.ContainsFunc(globs, func(glob string) bool {
			matched, _ := path.Match(glob, topic) // The pattern was checked when it was read.
			return matched
		})
	}
}
