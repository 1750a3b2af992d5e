package clients

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mqgateway/e2e/guide"
)

// A snippet is one command of the manual, and the reply that is shown after it, if any.
type snippet struct{ command, reply string }

func snippets(t *testing.T, page string) (all []snippet) {
	t.Helper()
	text, err := os.ReadFile(inRepository(page))
	check(t, err)
	for _, block := range regexp.MustCompile("(?s)```(sh|console)\n(.*?)```\n(?:\n```json\n(.*?)```)?").FindAllStringSubmatch(string(text), -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			if command, prompted := strings.CutPrefix(line, "$ "); prompted || block[1] == "sh" {
				all = append(all, snippet{strings.TrimSpace(command), block[3]})
			} else {
				all[len(all)-1].reply += line
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	return all
}

// TestTheManualsCommands swaps only addresses, and the ways of building the gateway for the one built.
func TestTheManualsCommands(t *testing.T) {
	t.Parallel()
	require(t, "curl", "curl")
	dev := startDev(t)
	redis, err := lab.StartRedis(t.Context())
	check(t, err)
	local := strings.NewReplacer(
		"127.0.0.1:7080", dev.Address, "localhost:7080", dev.Address, "rocketmq:9876", dev.nameServer, "redis://cache:6379", redis.URL(),
	)
	program := regexp.MustCompile(`^(go run ./cmd/)?gateway `)
	for _, page := range []string{"README.md", "docs/publishing.md", "docs/batches.md", "docs/idempotency.md", "docs/outages.md", "docs/transactions.md"} {
		for _, s := range snippets(t, page) {
			line := program.ReplaceAllLiteralString(local.Replace(s.command), dev.binary+" ")
			switch words := strings.Fields(line); {
			case words[0] == "make": // CI runs these for real.
				succeed(t, command(t, "make", append([]string{"--dry-run", "-C", lab.Root()}, words[1:]...)...))
			case words[0] == dev.binary && (words[1] == "dev" || words[1] == "serve"):
				storesAMessage(t, words)
			default:
				printed := succeed(t, command(t, "bash", "-o", "pipefail", "-c", strings.Replace(line, "curl ", "curl --fail-with-body ", 1)))
				if s.reply != "" && !slices.Equal(fieldsOf(t, printed), fieldsOf(t, s.reply)) {
					t.Errorf("%s shows\n%s\nafter %s, which prints\n%s", page, s.reply, s.command, printed)
				}
			}
		}
	}
}

// The guide for Pulsar is followed in the package pulsar.
func TestTheGuides(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(inRepository("docs/guides/*.md"))
	if check(t, err); len(pages) < 5 {
		t.Fatalf("the guides are %q", pages)
	}
	for _, page := range pages {
		if page = filepath.Base(page); page != "pulsar.md" {
			t.Run(page, func(t *testing.T) { check(t, guide.Follow(t.Context(), lab, page)) })
		}
	}
}

func storesAMessage(t *testing.T, words []string) {
	t.Helper()
	api, err := lab.NewEndpoint()
	check(t, err)
	process, err := lab.Start(t.Context(), words[1], api.Listening, words[0], append(words[1:], "--listen", api.Address, "--ops-listen", "off")...)
	check(t, err)
	defer process.Kill()
	reply, err := api.Do(t.Context(), "POST", "/v1/topics/orders/messages", nil, []byte("hello"))
	if check(t, err); reply.Status != 200 {
		t.Errorf("%q answers %s", words, reply)
	}
}

func fieldsOf(t *testing.T, reply string) []string {
	t.Helper()
	var fields map[string]any
	check(t, json.Unmarshal([]byte(reply), &fields))
	return slices.Sorted(maps.Keys(fields))
}
