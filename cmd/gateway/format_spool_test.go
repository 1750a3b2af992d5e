package main

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"mqgateway/internal/testkit/testcluster"
)

// The recorded spool has two segments, delivered records before and after its first pending one,
// a message with every field, and a dead letter both in its own file and marked in place.
func TestASpoolOfFormat1StillOpens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format-v1/spool")); err != nil {
		t.Fatal(err)
	}
	expectExit(t, exitOK, []string{"spool", "list", "--json", "--spool-dir", dir}, `"a|b","messages":1,`, `"orders","messages":4,`)

	cluster := testcluster.ForTest(t, testcluster.Config{})
	cluster.CreateTopic("orders", 2)
	cluster.CreateTopic("a|b", 2)
	expectExit(t, exitOK, []string{"spool", "drain", "--spool-dir", dir, "--nameserver", cluster.NameServerAddresses()[0]},
		"Messages: 5. Dead letters: 2. Damaged records and files: 0.")
	expectExit(t, exitOK, []string{"spool", "dead", "a|b", "--spool-dir", dir}, `{"partition":2,"text":"poison in place"}`)
	expectExit(t, exitOK, []string{"spool", "dead", "orders", "--spool-dir", dir},
		`{"key":"k","text":"poison in its own file"}`, "B50E5952172C764AC5FC000000000002, accepted 2000-01-01T00:00:00.000Z: broker_rejected")

	var got []string
	await(t, "level", func() string { // It is held back for a second.
		got = nil
		for _, m := range slices.Concat(cluster.Messages("orders"), cluster.Messages("a|b")) {
			p := m.Properties
			got = append(got, fmt.Sprintf("%s %q %s", m.ID(), m.Body, []string{p["__SHARDINGKEY"], p["TAGS"], p["KEYS"], p["region"]}))
		}
		return fmt.Sprint(got)
	})
	want := []string{
		`45494D86F85467B0CFFB000000005E21 "\x00\xffall fields" [key-2 paid a b 東京]`,
		`B50E5952172C764AC5FC000003E80003 "first" [   ]`,
		`95A3144DAA002AA54F9E000007D00001 "second" [   ]`,
		`95A3144DAA002AA54F9E000007D00002 "level" [key-2   ]`,
		`95A3144DAA002AA54F9E000007D00004 "escaped" [   ]`,
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("it delivered %q, want %q", got, want)
	}
}
