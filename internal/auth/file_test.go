package auth_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mqgateway/internal/auth"
)

func TestFilesAsPeopleWriteThem(t *testing.T) {
	page, err := os.ReadFile("../../docs/security.md")
	if err != nil {
		t.Fatal(err)
	}
	_, documented, _ := strings.Cut(string(page), "```yaml\n")
	documented, _, _ = strings.Cut(documented, "```")
	files := map[string]string{
		documented: "replace-with-a-random-token",
		"\ufeff---\r\n" + strings.ReplaceAll(shop, "\n", "\r\n") + "\r\n":                     "shop-secret",
		strings.ReplaceAll(shop, " ", "\u00a0"):                                               "shop-secret",
		strings.TrimSpace(shop):                                                               "shop-secret",
		`[{"name":"a","token":"a-secret","topics":["*"],"rate":null}]`:                        "a-secret",
		"- name: a\n  token: |\n    a-secret\n  topics: audit, orders\n":                      "a-secret",
		"- {name: a, token: x, topics: &t [orders]}\n- {name: b, token: !!str 1, topics: *t}": "1",
	}
	for _, token := range []string{"007", "1e5", "0x1F", "1_000", "1.50", "+12", "True", "123456789012345678901234567890", "2030-01-01", "a/b+c=="} {
		files[strings.Replace(shop, "shop-secret", token, 1)] = token
	}
	for file, token := range files {
		run(t, file, func(_ *testing.T, g *gateway) { g.post(200, messages, token, "x") })
	}
}

func TestBadFilesStopTheStart(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(shop, old, replacement, 1) }
	for file, want := range map[string]string{
		"\n":                              "is empty",
		"shop-secret\n":                   ":1: the file must be a list",
		"- shop-secret\n":                 ":1: each caller starts with",
		shop + "  a-secret: x\n":          ":4: this key is not known",
		shop + "  token: a-secret\n":      ":4: this is not valid YAML",
		shop + "\trate: 5\n":              ":4: this is not valid YAML: indent with spaces",
		"```yaml\n" + shop + "```\n":      ":1: this is not valid YAML: remove the ```",
		shop + "  rate: 0\n":              ":4: the rate must be",
		shop + "  rate: NaN\n":            ":4: the rate must be",
		shop + "  rate: 10/s\n":           ":4: the rate must be",
		shop + with("shop\n", "b\n"):      ":4: the caller at line 1 has the same token",
		with("pay-*", "pay-[a"):           ":3: this is not a topic pattern",
		with("pay-*", "pay.*"):            ":3: this is not a topic pattern",
		with(`"pay-*"`, "*-eu"):           "quotes",
		with("shop-secret", "a secret"):   ":2: the token must be",
		with("shop-secret", "*secret"):    ":2: the token must be",
		with("shop-secret", "!secret"):    "quotes",
		with("shop-secret", "&secret"):    "quotes",
		with("shop-secret", "#secret"):    ":2: the token must be",
		with("shop\n", "shop-secret\n"):   ":1: the name is the token",
		"- {name: a, token: a-secret}":    ":1: the caller has no topics",
		"- {name: a, topics: [a]}":        ":1: the caller has no token",
		"- {token: a-secret, topics: a}":  ":1: the caller has no name",
		with("shop-secret", "the-secret"): "also in --tokens-file",

		shop + with("shop-secret", "b-secret") + "  rate: 5\n": ":4: the caller at line 1 has the same name",
	} {
		dir := t.TempDir()
		_, err := auth.Open(auth.Config{
			TokensFile:     write(t, filepath.Join(dir, "tokens.yaml"), file),
			AdminTokenFile: write(t, filepath.Join(dir, "admin"), "the-secret"),
			Logger:         slog.New(slog.DiscardHandler),
		})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q and no token", file, err, want)
		}
	}
}
