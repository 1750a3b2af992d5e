package mqgateway_test

import (
	"os/exec"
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

func TestPublicPackagesDependOneWay(t *testing.T) {
	public := []string{"mqgateway/api", "mqgateway/handlers", "mqgateway/producerpool", "mqgateway/routecache"}
	wire := []string{"mqgateway/internal/backend/rocketmq", "mqgateway/internal/backend/rocketmq/wire", "mqgateway/internal/backend/rocketmq/embedded"}
	dependencies := listPackages(t, "Deps", append(public, "mqgateway")...)
	for name, allowed := range map[string][]string{
		"mqgateway":              nil,
		"mqgateway/api":          nil,
		"mqgateway/routecache":   nil,
		"mqgateway/producerpool": {"mqgateway/routecache"},
		"mqgateway/handlers":     {"mqgateway/api", "mqgateway/producerpool", "mqgateway/routecache"},
	} {
		if len(dependencies[name]) == 0 && name != "mqgateway" {
			t.Errorf("go list names nothing that %s depends on", name)
		}
		for _, dependency := range dependencies[name] {
			if within(dependency, wire...) || within(dependency, public...) && !slices.Contains(allowed, dependency) {
				t.Errorf("%s depends on %s", name, dependency)
			}
		}
	}
}

func TestLibrariesStayInTheirPlace(t *testing.T) {
	for name, imports := range listPackages(t, "Imports", "./...") {
		for _, imported := range imports {
			sdk := within(imported, "go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters")
			web := within(imported, "net/http", "github.com/go-chi")
			if sdk && name != "mqgateway/internal/telemetry" ||
				web && within(name, "mqgateway/routecache", "mqgateway/producerpool") ||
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
