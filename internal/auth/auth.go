// Package auth tells callers by their tokens, from files that may change while the gateway runs.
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
	Logger    *slog.Logger
}

// Tokens are compared by their digests, so that the time taken tells nothing of a token or its length.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func (d digest) equal(other digest) bool { return subtle.ConstantTimeCompare(d[:], other[:]) == 1 }

type index [sha256.Size / 2]byte

type holder struct {
	token  digest
	caller *handlers.Caller
}

// A roster is one reading of the tokens file.
type roster map[index]holder

func (r roster) find(token digest) *handlers.Caller {
	if found := r[index(token[:])]; found.token.equal(token) {
		return found.caller
	}
	return nil
}

// Callers knows who holds each token.
type Callers struct {
	// Each of these is nil without its file.
	roster     *watchfile.Watched[roster]
	adminToken *watchfile.Watched[digest]

	admin, anybody handlers.Caller
	// rates outlive a reading of the file. They are kept by name, and touched only while it is read.
	rates map[string]*handlers.Rate
}

// Open reads the files. No error quotes their content.
func Open(config Config) (*Callers, error) {
	allAdmins := config.AllAdmins && config.AdminTokenFile == ""
	c := &Callers{admin: handlers.Caller{Name: "admin", Admin: true}, anybody: handlers.Caller{Admin: allAdmins}}
	var err error
	if file := config.TokensFile; file != "" {
		read := func() (roster, error) { return c.readRoster(file, allAdmins) }
		if c.roster, err = watchfile.Watch("tokens-file", config.Logger, read, file); err != nil {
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

// Follow looks at the files every second until ctx ends. Requests alone could miss a revocation
// that is followed by a broken file.
func (c *Callers) Follow(ctx context.Context) {
	for (c.roster != nil || c.adminToken != nil) && wait.For(ctx, time.Second) == nil {
		if c.roster != nil {
			c.roster.Get()
		}
		if c.adminToken != nil {
			c.adminToken.Get()
		}
	}
}

// Identify is for handlers.Config. A token that is in both files has only the caller's rights.
func (c *Callers) Identify(credentials handlers.Credentials) *handlers.Caller {
	token := credentials.Token
	if c.roster == nil && (c.adminToken == nil || token == "") {
		return &c.anybody
	}
	sent := digestOf(token)
	if c.roster != nil {
		if caller := c.roster.Get().find(sent); caller != nil {
			return caller
		}
	}
	switch {
	case c.adminToken != nil && c.adminToken.Get().equal(sent):
		return &c.admin
	case c.roster == nil:
		return &c.anybody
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
		return digest{}, fmt.Errorf("%s must hold the token alone, in printable ASCII without spaces", file)
	}
	if c.roster != nil && c.roster.Get().find(digestOf(token)) != nil {
		return digest{}, fmt.Errorf("%s holds a token that is also in --tokens-file; give the admin its own", file)
	}
	return digestOf(token), nil
}

func (c *Callers) readRoster(file string, admins bool) (roster, error) {
	entries, err := readEntries(file)
	if err != nil {
		return nil, err
	}
	holders, rates := roster{}, map[string]*handlers.Rate{}
	for _, e := range entries {
		if e.rate > 0 && rates[e.name] == nil {
			rates[e.name] = adjusted(c.rates[e.name], e.rate)
		}
		token := digestOf(e.token)
		holders[index(token[:])] = holder{token, &handlers.Caller{
			Name: e.name, Admin: admins, MayUse: matcher(e.topics), Rate: rates[e.name],
		}}
	}
	c.rates = rates
	return holders, nil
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
