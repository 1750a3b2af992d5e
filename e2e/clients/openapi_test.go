package clients

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mqgateway/api"
)

// describedForRocketMQ saves the description with the topic names that RocketMQ allows. It has those of both brokers.
func describedForRocketMQ(t *testing.T, gateway *devGateway) string {
	reply, err := gateway.Get(t.Context(), "/openapi.yaml")
	check(t, err)
	path := filepath.Join(t.TempDir(), "openapi.yaml")
	narrowed := strings.Replace(string(reply.Body), `_.%|-]+$", maxLength: 200`, `_%|-]+$", maxLength: 127`, 1)
	check(t, os.WriteFile(path, []byte(narrowed), 0o600))
	return path
}

func TestSchemathesis(t *testing.T) {
	gateway := startDev(t)
	t.Log(succeed(t, python(t, "-m", "schemathesis.cli", "--no-color", "--config-file", inRepository("e2e/clients/schemathesis.toml"),
		"run", "--url", gateway.URL(""), describedForRocketMQ(t, gateway))))

	// It may be refused with a 400, so make sure that not all of its requests were.
	reply, err := gateway.Get(t.Context(), "/v1/topics")
	check(t, err)
	var list api.TopicList
	check(t, reply.Decode(&list))
	if !slices.ContainsFunc(list.Topics, func(topic api.TopicSummary) bool { return topic.Stored > 0 }) {
		t.Errorf("no request stored a message: %s", reply)
	}
}

func TestGeneratedClient(t *testing.T) {
	gateway, dir := startDev(t), t.TempDir()
	succeed(t, python(t, "-m", "openapi_python_client", "generate", "--path", inRepository("openapi.yaml"), "--fail-on-warning",
		"--config", inRepository("e2e/clients/generator.yaml"), "--meta", "none", "--output-path", filepath.Join(dir, "mqgateway_client")))

	script := inRepository("e2e/clients/generated_client.py")
	lintPython(t, script)
	types := python(t, "-m", "mypy", "--strict", "--follow-imports", "silent", script)
	types.Env = append(types.Env, "MYPYPATH="+dir)
	succeed(t, types)

	caller := python(t, script, gateway.URL(""))
	caller.Env = append(caller.Env, "PYTHONPATH="+dir)
	id := strings.TrimSpace(succeed(t, caller))

	stored := gateway.stored(t, "generated")
	var got []string
	for _, m := range stored {
		got = append(got, m.Key+" "+m.Tag+" "+m.Text)
	}
	if want := []string{"k paid one", "k paid two", "k paid three"}; !slices.Equal(got, want) || stored[0].ID != id {
		t.Errorf("the topic holds %q, want %q beginning with %s", stored, want, id)
	}
}
