package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mqgateway/e2e/harness"
)

type tailedMessage struct {
	harness.Result
	StoredAt string `json:"stored_at"`
	Text     string `json:"text"`
	Base64   []byte `json:"base64"`
}

// inspect runs tail or find with --json, and returns its messages, stderr and exit status.
func inspect(t *testing.T, cluster endpoint, args ...string) (messages []tailedMessage, complaints string, status int) {
	t.Helper()
	binary, err := lab.GatewayBinary()
	check(t, err)
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), binary, append(args, "--json")...)
	command.Env, command.Stderr = []string{"NAMESRV_ADDR=" + cluster.NameServerList()}, &stderr
	stdout, err := command.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		check(t, err)
	}
	for line := range bytes.Lines(stdout) {
		var m tailedMessage
		check(t, json.Unmarshal(line, &m))
		messages = append(messages, m)
	}
	return messages, stderr.String(), command.ProcessState.ExitCode()
}

func (m tailedMessage) is(p post) bool {
	r := p.result
	return m.ID == r.ID && m.Partition == r.Partition && m.Broker == r.Broker && m.Queue == r.Queue && m.Offset == r.Offset &&
		m.Text+string(m.Base64) == string(p.payload)
}

func TestTailAndFindReadWhatWasStored(t *testing.T) {
	eachDeployment(t, func(t *testing.T, cluster deployment) {
		topic := cluster.createTopic(t, 2)
		var all []post
		for _, compression := range []string{"none", "zlib", "lz4", "zstd"} {
			posts := make([]post, 60)
			for i := range posts { // Partition 3 stays empty.
				posts[i].query = url.Values{"partition": {fmt.Sprint(i % 3)}, "lookup_keys": {compression, "all"}}
				posts[i].payload = bytes.Repeat(append([]byte(compression), byte(100+i)), 2000)
			}
			publishAll(t, startGateway(t, cluster, "--compression", compression), topic, posts)
			all = append(all, posts...)
		}
		_, err := cluster.Count(t.Context(), topic) // waits for the brokers to index
		check(t, err)

		expect := func(want int, notice string, args ...string) []tailedMessage {
			t.Helper()
			messages, complaints, status := inspect(t, cluster, args...)
			if len(messages) != want || status != 1-min(want, 1) || !strings.Contains(complaints, notice) || notice == "" && complaints != "" {
				t.Fatalf("%q printed %d messages, want %d; exit %d: %s", args, len(messages), want, status, complaints)
			}
			return messages
		}
		expectPosted := func(messages []tailedMessage) {
			t.Helper()
			for i, m := range messages {
				if !slices.ContainsFunc(all, m.is) || i > 0 && m.StoredAt < messages[i-1].StoredAt {
					t.Fatalf("line %d (%s, partition %d, offset %d) matches no reply, or is out of order", i, m.ID, m.Partition, m.Offset)
				}
			}
		}
		for flag, first := range map[string]int64{"--from-start": 0, "--from-start=false": 70} {
			messages, seen := expect(3*(80-int(first)), "", "tail", topic, flag), map[int]int64{}
			expectPosted(messages)
			for _, m := range messages {
				if m.Offset != first+seen[m.Partition] {
					t.Fatalf("%s: partition %d jumps to offset %d", flag, m.Partition, m.Offset)
				}
				seen[m.Partition]++
			}
		}
		everything := expect(len(all), "", "tail", topic, "--since=1h")
		since := everything[len(all)/2].StoredAt
		expectPosted(expect(len(slices.DeleteFunc(everything, func(m tailedMessage) bool { return m.StoredAt < since })), "", "tail", topic, "--since", since))

		if cluster.proxy != nil {
			expect(0, "behind a Proxy, which cannot look messages up", "find", topic, "--id", all[0].result.ID)
		} else {
			for i := 0; i < len(all); i += 61 {
				if !expect(1, "", "find", topic, "--id", all[i].result.ID)[0].is(all[i]) {
					t.Errorf("find printed another message than %s", all[i].result)
				}
			}
			expectPosted(expect(60, "", "find", topic, "--lookup-key=zstd"))
			expectPosted(expect(2*64, "there may be more", "find", topic, "--lookup-key=all"))
			// In Java "amM" has the hash of "all", and the index holds only hashes.
			expect(0, "cannot tell", "find", topic, "--lookup-key=amM")
			expect(0, "no message", "find", topic, "--id=zstd")
		}
		expect(0, "do not know", "tail", topic+"-absent")

		check(t, cluster.Brokers[0].SetTopic(t.Context(), topic, harness.TopicConfig{WriteQueues: 1, ReadQueues: 2, ReadOnly: true}))
		expect(len(all), "", "tail", topic, "--from-start")

		if cluster.proxy == nil {
			tailANewTopic(t, cluster.Cluster)
		}

		const allConsumerOffsets = 43
		reply, err := cluster.Call(t.Context(), cluster.Brokers[0].Address(), harness.Command{Code: allConsumerOffsets})
		check(t, err)
		var offsets struct{ OffsetTable map[string]any } // by topic@group
		check(t, json.Unmarshal(regexp.MustCompile(`([{,]\s*)(\d+):`).ReplaceAll(reply.Body, []byte(`$1"$2":`)), &offsets))
		if committed := fmt.Sprint(offsets.OffsetTable); offsets.OffsetTable == nil || strings.Contains(committed, topic+"@") {
			t.Errorf("want a table of offsets without this topic, got %s", reply.Body)
		}
	})
}

func tailANewTopic(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	fresh, first := topicName(t), []post{{query: url.Values{"partition": {"5"}}, payload: []byte("makes the topic")}}
	publishAll(t, startGateway(t, cluster), fresh, first)
	check(t, harness.Await(t.Context(), func() error {
		messages, complaints, _ := inspect(t, cluster, "tail", fresh)
		if len(messages) == 0 {
			return fmt.Errorf("nothing is printed: %s", complaints)
		}
		if !messages[0].is(first[0]) {
			t.Errorf("a new topic's message is in partition %d, but its reply was %s", messages[0].Partition, first[0].result)
		}
		return nil
	}))
}
