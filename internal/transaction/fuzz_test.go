package transaction

import (
	"testing"
	"time"
)

// FuzzRecord reads its input as a record in Redis, and merges it with one of this process.
func FuzzRecord(f *testing.F) {
	const stamp = "0123456789abcdef"
	f.Add(stamp+`{"state":"prepared","version":2,"sum":"a","broker":"b","handle":"h","due":5}`, int64(1000), false)
	f.Add(stamp+`{"state":"committing","sum":"a","tried":["c"],"owner":7,"lease_ends_at_ttl":-9223372036854775807,"tries":-1}`, int64(-1), true)
	f.Add(stamp+`{"state":"rolled_back","by":"caller","version":99,"sum":"a"}`, int64(0), true)
	f.Fuzz(func(t *testing.T, text string, ttl int64, unshared bool) {
		theirs, err := parseRecord(text, time.Duration(ttl))
		if err != nil && theirs.State != "" || time.Until(theirs.leaseEnds) > longestLease {
			t.Fatalf("got %+v, %v", theirs, err)
		}
		for _, s := range []state{preparing, prepared, rolledBack, committing, committed} {
			ours := record{State: s, Version: 3, Sum: "a", Sends: 1, Broker: "a", Handle: "own"}
			merged, _ := merge(ours, theirs, unshared)
			if merged.rank() < max(ours.rank(), theirs.rank()) {
				t.Fatalf("%+v and %+v went back to %+v", ours, theirs, merged)
			}
			if merged.postpone(); time.Until(time.UnixMilli(merged.Due)) > lastAsk {
				t.Fatalf("%+v is never due", merged)
			}
		}
	})
}
