package loopback_test

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"mqgateway/internal/testkit/loopback"
)

func listen(t *testing.T, open func(string) (net.Listener, error), address string) string {
	t.Helper()
	listener, err := open(address)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestAClosedPortRefusesAndGoesToNobodyElse(t *testing.T) {
	var ports loopback.Ports
	defer ports.Release()
	// Linux picks among about 7,000 ports, so without the hold some 20 of them would be taken.
	closed := map[string]bool{}
	for range 50 {
		closed[listen(t, ports.Listen, loopback.AnyPort)] = true
	}
	stranger := func(address string) (net.Listener, error) { return net.Listen("tcp", address) }
	for range 3000 {
		if address := listen(t, stranger, loopback.AnyPort); closed[address] {
			t.Fatalf("%s went to another listener", address)
		}
	}
	for address := range closed {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dialling %s gave %v", address, err)
		}
		if again := listen(t, ports.Listen, address); again != address {
			t.Errorf("%s came back as %s", address, again)
		}
	}
}
