package mqgateway_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// listPackages maps each package that the patterns name to the given list of its imports.
func listPackages(t *testing.T, field string, patterns ...string) map[string][]string {
	t.Helper()
	args := append([]string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}, patterns...)
	output, err := exec.CommandContext(t.Context(), "go", args...).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	return packages
}

func within(name string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return name == tree || strings.HasPrefix(name, tree+"/") })
}

// The packages are named as in docs/architecture.md, without mqgateway/ and internal/.
func short(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "mqgateway/"), "internal/")
}

// importTable reads the table in docs/architecture.md, so that the page and the code cannot disagree.
func importTable(t *testing.T) map[string][]string {
	t.Helper()
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	table, names := map[string][]string{}, regexp.MustCompile("`([^`]+)`")
	list := func(cell string) (all []string) {
		for _, match := range names.FindAllStringSubmatch(cell, -1) {
			all = append(all, match[1])
		}
		return all
	}
	_, section, _ := strings.Cut(string(page), "| Package | Job | May import |")
	section, _, _ = strings.Cut(section, "\n\n")
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); len(cells) == 5 {
			for _, name := range list(cells[1]) {
				table[name] = list(cells[3])
			}
		}
	}
	return table
}

// checkImport returns the rule that an import between two of the project's packages breaks, or "".
func checkImport(table map[string][]string, from, to string) string {
	row := from
	if broker, ok := strings.CutPrefix(from, "backend/"); ok {
		if broker, _, _ = strings.Cut(broker, "/"); within(to, "backend/"+broker) {
			return ""
		}
		row = "backend/*"
	}
	switch {
	case within(from, "testkit"):
		return ""
	case within(to, "testkit"):
		return "only tests import testkit"
	case from == "app":
		return ""
	case strings.HasPrefix(to, "backend/"):
		return "only app imports a particular back end"
	case slices.Contains(table[row], to):
		return ""
	case slices.Contains(sharedPackages, to) && !slices.Contains(sharedPackages, from):
		return ""
	default:
		return "the table in docs/architecture.md does not allow it"
	}
}

// Any other package may import these.
var sharedPackages = []string{"redisconn", "watchfile", "text", "wait"}

func TestImportsFollowTheTable(t *testing.T) {
	table := importTable(t)
	for path, imports := range listPackages(t, "Imports", "./...") {
		name := short(path)
		if _, listed := table[name]; !listed && path != "mqgateway" && !within(name, "backend", "testkit") {
			t.Errorf("%s is missing from the table in docs/architecture.md", name)
		}
		for _, imported := range imports {
			if !within(imported, "mqgateway") {
				continue
			}
			if rule := checkImport(table, name, short(imported)); rule != "" {
				t.Errorf("%s imports %s, but %s", name, short(imported), rule)
			}
		}
	}
}

func TestTheTableForbidsWhatItShould(t *testing.T) {
	table := importTable(t)
	for _, forbidden := range [][2]string{
		{"config", "backend/rocketmq"}, {"inspect", "backend/rocketmq/wire"}, {"cmd/gateway", "backend/rocketmq"}, {"backend", "backend/rocketmq"},
		{"backend/other", "backend/rocketmq/wire"}, {"publish", "handlers"}, {"publish", "routecache"}, {"body", "api"}, {"handlers", "idempotency"},
		{"routecache", "producerpool"}, {"producerpool", "backend"}, {"inspect", "config"}, {"app", "testkit/simtest"}, {"text", "redisconn"},
	} {
		if checkImport(table, forbidden[0], forbidden[1]) == "" {
			t.Errorf("%s may import %s", forbidden[0], forbidden[1])
		}
	}
}

// A handler that prepared or sent a message by itself would be a second pipeline.
func TestOnlyThePipelinePublishes(t *testing.T) {
	files, err := filepath.Glob("handlers/*.go")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if call := regexp.MustCompile(`\.(Publish|Prepare)\(`).Find(source); call != nil && !strings.HasSuffix(file, "_test.go") {
			t.Errorf("%s calls %s; leave that to internal/publish", file, call)
		}
	}
}

func TestLibrariesStayInTheirPlace(t *testing.T) {
	for name, imports := range listPackages(t, "Imports", "./...") {
		for _, imported := range imports {
			sdk := within(imported, "go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters")
			// Pulsar's policies can only be read over HTTP.
			web := within(imported, "github.com/go-chi") || within(imported, "net/http") && name != "mqgateway/internal/backend/pulsar"
			if sdk && name != "mqgateway/internal/telemetry" ||
				web && within(name, "mqgateway/routecache", "mqgateway/producerpool",
					"mqgateway/internal/publish", "mqgateway/internal/body", "mqgateway/internal/msgcheck", "mqgateway/internal/idempotency",
					"mqgateway/internal/spool", "mqgateway/internal/transaction", "mqgateway/internal/backend") ||
				name == "mqgateway" && imported != "embed" {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestTheProgramLinksNoTestCode(t *testing.T) {
	for _, dependency := range listPackages(t, "Deps", "./cmd/gateway")["mqgateway/cmd/gateway"] {
		if within(dependency, "testing", "github.com/apache", "github.com/alicebob", "github.com/getkin") {
			t.Errorf("the program links %s", dependency)
		}
	}
}
