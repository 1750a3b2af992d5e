package transaction

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"mqgateway/api"
)

const (
	// openLife is how long a record is kept that is not finished. Stock brokers keep a half message as long.
	openLife = 72 * time.Hour
	// The application is asked again after firstAsk, and then at doubling pauses. A broker's check begins that anew.
	firstAsk, lastAsk = time.Minute, 10 * time.Minute
	// A commit that has failed is tried again in the same way.
	firstRetry, lastRetry = time.Second, time.Minute
)

type key struct{ topic, id string }

// clone keeps a request's text out of memory.
func (k key) clone() key { return key{strings.Clone(k.topic), strings.Clone(k.id)} }

type state string

const (
	// preparing has no half message that a broker has confirmed.
	preparing  state = "preparing"
	prepared   state = "prepared"
	rolledBack state = "rolled_back"
	// committing is decided, but no broker has confirmed the commit.
	committing state = "committing"
	committed  state = "committed"
)

// A record is what is known of one transaction. Its JSON is shared between releases: a field may be
// added, but no state, and none may change its meaning. Times are milliseconds since the epoch.
type record struct {
	State state `json:"state"`
	// By says who decided.
	By string `json:"by,omitzero"`
	// Version counts the changes.
	Version int    `json:"version"`
	Group   string `json:"group"`
	// Sum is a hash of the payload, and KeySum of the key. A record that was made from a check has no KeySum.
	Sum    string `json:"sum"`
	KeySum string `json:"key_sum,omitzero"`
	// Since is when the first prepare began. Sends counts those that may have stored a half message.
	Since int64 `json:"since"`
	Sends int   `json:"sends,omitzero"`

	// Broker and Handle name the half message to commit. Missing is set if the broker last said that it has none there.
	Broker  string `json:"broker,omitzero"`
	Handle  string `json:"handle,omitzero"`
	Missing bool   `json:"missing,omitzero"`

	// Tried are the brokers that may have stored a commit. Since AbsentSince, if it is set, none of them has shown one.
	Tried       []string `json:"tried,omitempty"`
	AbsentSince int64    `json:"absent_since,omitzero"`
	// Owner holds the lease. That ends when the key has LeaseEndsAtTTL milliseconds left, so clocks need not agree.
	Owner          uint32 `json:"owner,omitzero"`
	LeaseEndsAtTTL int64  `json:"lease_ends_at_ttl,omitzero"`

	// Due is when to ask the application, or to try the commit again. Tries counts such turns, and Checks the questions.
	Due    int64 `json:"due,omitzero"`
	Tries  int   `json:"tries,omitzero"`
	Checks int   `json:"checks,omitzero"`

	// These are by this process's clock.
	expires, leaseEnds time.Time
}

// exists is false too if every prepare has surely failed, which frees the ID.
func (r *record) exists() bool { return r.State != "" && (r.State != preparing || r.Sends > 0) }

func (r *record) undecided() bool { return r.exists() && (r.State == preparing || r.State == prepared) }

func (r *record) finished() bool { return !r.exists() || r.State == committed || r.State == rolledBack }

func (r *record) leased() bool { return r.Owner != 0 && time.Now().Before(r.leaseEnds) }

func (r *record) shown() api.State {
	switch r.State {
	case prepared:
		return api.StatePrepared
	case committed:
		return api.StateCommitted
	case rolledBack:
		return api.StateRolledBack
	default:
		return api.StateUnknown
	}
}

// rank never falls during a transaction. It is 0 for a state that does not exist.
func (r *record) rank() int {
	rank := 2 * (1 + slices.Index([]state{preparing, prepared, rolledBack, committing, committed}, r.State))
	if r.State == rolledBack && r.By == ByCaller {
		rank++
	}
	return rank
}

func (r *record) decide(s state, by string) { r.State, r.By, r.Tries = s, by, 0 }

func (r *record) setHalf(broker, handle string) {
	r.Broker, r.Handle, r.Missing = broker, handle, false
	if r.State == preparing {
		r.State = prepared
	}
}

// postpone sets the next turn.
func (r *record) postpone() {
	first, last := firstAsk, lastAsk
	if r.State == committing {
		first, last = firstRetry, lastRetry
	}
	r.Due = time.Now().Add(min(first<<min(max(r.Tries, 0), 10), last)).UnixMilli()
	r.Tries++
}

// complete fills in what follows from a change.
func (r *record) complete(before *record, window time.Duration) {
	r.Version = before.Version + 1
	if r.State != before.State || r.exists() != before.exists() {
		if r.expires = time.Now().Add(openLife); r.finished() {
			r.expires = time.Now().Add(window)
		}
	}
	if r.State == committed { // Many are kept, so they are kept small.
		r.Broker, r.Handle, r.Tried, r.AbsentSince, r.Owner = "", "", nil, 0, 0
	}
	if r.finished() || r.Handle == "" {
		r.Due = 0
	} else if r.Due == 0 {
		r.Due = time.Now().Add(firstAsk).UnixMilli()
	}
}

// merge joins this process's record with another from Redis, and reports whether the result differs from that.
// unshared is set if Redis has missed a change of ours.
func merge(ours, theirs record, unshared bool) (merged record, differs bool) {
	oursIsNewer := ours.rank() > theirs.rank() || ours.rank() == theirs.rank() && ours.Version > theirs.Version
	if ours.State == "" || !oursIsNewer && !unshared {
		return theirs, false
	}
	merged, other := theirs, ours
	if oursIsNewer {
		merged, other = ours, theirs
	}
	merged.Version = max(ours.Version, theirs.Version)
	if merged.State == committed {
		return merged, true
	}
	merged.Tried, merged.AbsentSince = union(merged.Tried, other.Tried...), 0
	if !unshared && merged.Broker != "" { // Redis has lost changes, and another sidecar's commit may be among them.
		merged.Tried = union(merged.Tried, merged.Broker)
	}
	if merged.Handle == "" && other.Handle != "" && merged.Sum == other.Sum {
		merged.setHalf(other.Broker, other.Handle)
		merged.Due = time.Now().UnixMilli()
	}
	if other.leased() && !merged.leased() {
		merged.Owner, merged.leaseEnds = other.Owner, other.leaseEnds
	}
	return merged, true
}

// union changes neither list.
func union(names []string, more ...string) []string {
	all := slices.Concat(names, more)
	slices.Sort(all)
	return slices.Compact(all)
}

func sumOf(payload []byte) string {
	sum := sha256.Sum256(payload)
	return hex.EncodeToString(sum[:16])
}

func keySumOf(key string) string { return sumOf([]byte(key))[:8] }
