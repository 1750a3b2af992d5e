package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/settings.md")

const (
	docsPath   = "../../docs/settings.md"
	docsMarker = "<!-- Generated from here on: go test ./internal/config -update -->\n"
)

func referenceTables() string {
	var page strings.Builder
	group := ""
	for _, s := range new(Config).definitions() {
		if s.group != group {
			group = s.group
			fmt.Fprintf(&page, "\n## %s\n\n| Flag and variable | Default | Per topic | Meaning |\n|---|---|---|---|\n", group)
		}
		names, byDefault, perTopic, meaning := fmt.Sprintf("`--%s`<br>`%s`", s.name, s.variable()), "", "", s.description()
		if s.alias != "" {
			names += "<br>`" + s.alias + "`"
		}
		if s.byDefault != "" {
			byDefault = "`" + s.byDefault + "`"
		}
		if s.perTopic {
			perTopic = "yes"
		}
		if s.live {
			perTopic = "yes, live"
		}
		if s.realCluster {
			meaning += " Not for `gateway dev`."
		}
		fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", names, byDefault, perTopic, meaning)
	}
	return page.String()
}

func readDocs(t *testing.T) (prose, tables string) {
	t.Helper()
	page, err := os.ReadFile(docsPath)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, found := strings.Cut(string(page), docsMarker)
	if !found {
		t.Fatalf("%s lacks the line %s", docsPath, docsMarker)
	}
	return prose, tables
}

func TestReferenceIsCurrent(t *testing.T) {
	prose, tables := readDocs(t)
	if *update {
		if err := os.WriteFile(docsPath, []byte(prose+docsMarker+referenceTables()), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if tables != referenceTables() {
		t.Error("docs/settings.md is out of date; run: go test ./internal/config -update")
	}
}

func TestDocumentedFileWorks(t *testing.T) {
	prose, _ := readDocs(t)
	_, sample, _ := strings.Cut(prose, "```yaml\n")
	sample, _, _ = strings.Cut(sample, "```")
	config := mustLoad(t, given{file: sample})
	if got := config.Topic("logs-web").Producer.Compression; got != "zstd" {
		t.Errorf("logs-web has compression %q", got)
	}
}
