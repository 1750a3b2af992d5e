package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestTailChoosesItsMessages(t *testing.T) {
	t.Parallel()
	onRocketMQ, rocketMQ := serve(t)
	onPulsar, pulsar := serveOnPulsar(t)
	for gateway, cluster := range map[*process][]string{onRocketMQ: against(rocketMQ), onPulsar: {"--pulsar", pulsar.URL()}} {
		tail := func(flags string) *process {
			return startReading(t, append(strings.Fields("tail orders --json "+flags), cluster...))
		}
		gateway.store("orders", "key=k&tag=x", "a")
		first := tail("")
		first.messages(exitOK)
		var stored struct {
			At time.Time `json:"stored_at"`
		}
		must(t, json.Unmarshal([]byte(first.stdout.String()), &stored))
		since := stored.At.Add(time.Millisecond)
		await(t, "true", func() string { return map[bool]string{true: "true"}[time.Now().After(since)] })
		gateway.store("orders", "key=k&tag=y", "b")
		gateway.store("orders", "key=k&tag=x", "c")

		for flags, want := range map[string]string{
			"-n 2": "b c", "-n1": "c", "--last=0": "", "--since=1h": "a b c", "--since " + since.Format(time.RFC3339Nano): "b c", "--since=2999-01-01T00:00:00Z": "",
			"--tag=x": "a c", "--tag=x --key=k -n 2": "c",
		} {
			expectTexts(t, tail(flags).messages(exitOK), strings.Fields(want)...)
		}
		none := tail("--key=other")
		expectTexts(t, none.messages(exitOK))
		expect(t, none.stderr.String(), "none of the 3 messages")
	}
	for flags, want := range map[string]string{"-n many": "whole number", "--since=yesterday": "a duration such as", "-n 1 --from-start": "only one of"} {
		expectExit(t, exitUsage, strings.Fields("tail orders "+flags), want)
	}
}

func TestTailChoosesByKeyWhereverTheKeyIsStored(t *testing.T) {
	t.Parallel()
	gateway, cluster := serve(t, "--key-property=KEYS")
	gateway.store("orders", "key=k&lookup_keys=other", "first")
	gateway.store("orders", "key=other&lookup_keys=k", "second")
	expectTexts(t, startReading(t, against(cluster, "tail", "orders", "--json", "--key=k", "--key-property=KEYS")).messages(exitOK), "first")
	expectExit(t, exitOK, against(cluster, "tail", "orders", "--key=k"), "none of the 2 messages", "--key-property")
}

func TestTheUsualWaysToAskForHelpAndTheVersion(t *testing.T) {
	t.Parallel()
	expectExit(t, exitOK, []string{"--version"}, "gateway "+version+" commit ")
	expectExit(t, exitOK, []string{"help"}, "Commands:")
	expectExit(t, exitOK, []string{"help", "tail"}, "Usage: gateway tail", "-n, --last COUNT")
	expectExit(t, exitOK, []string{"help", "spool", "dead"}, "Usage: gateway spool dead")
	expectExit(t, exitUsage, []string{"help", "tial"}, "did you mean tail?")
}
