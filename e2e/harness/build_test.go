package harness

import (
	"bytes"
	"os"
	"testing"
)

func TestTheReleaseBinaryIsSmall(t *testing.T) {
	lab, err := NewLab()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := lab.Close(); err != nil {
			t.Error(err)
		}
	})
	path, err := lab.GatewayBinary()
	if err != nil {
		t.Fatal(err)
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if len(binary) >= 25_000_000 {
		t.Errorf("the binary has %d bytes, want less than 25 MB", len(binary))
	}
	// Even a stripped binary has the name of each linked function, for stack traces.
	const used, unused = "go-redis/v9.cmdable.Ping\x00", "go-redis/v9.cmdable.GeoSearch\x00"
	if !bytes.Contains(binary, []byte(used)) {
		t.Errorf("the binary lacks %q; name another method that the gateway calls", used)
	}
	if bytes.Contains(binary, []byte(unused)) {
		t.Errorf("the binary has %q, so the linker no longer removes unused methods. To find the code that calls "+
			"methods by name, build with -ldflags=-dumpdep and search for <ReflectMethod>", unused)
	}
}
