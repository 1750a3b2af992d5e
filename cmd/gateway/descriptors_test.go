package main

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"mqgateway/internal/testkit/testcluster"
)

const (
	healthCheck = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
	// The gateway answers 100 Continue once the handler of this request runs.
	uploadHeader = "POST /v1/topics/orders/messages?timeout=1m HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n"
	http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
)

func serveWith256Descriptors(t *testing.T, args ...string) *process {
	t.Helper()
	cluster := testcluster.ForTest(t, testcluster.Config{})
	cluster.CreateTopic("orders", 4)
	gateway := startProgram(t, append([]string{"serve", "--nameserver", cluster.NameServerAddresses()[0]}, args...), func(program *exec.Cmd, _ *process) {
		program.Path, program.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}, program.Args...)
	})
	// A probe must not wait for the 10 s after which a silent connection is closed anyway.
	gateway.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 8 * time.Second}
	return gateway
}

// dialAndSend opens a connection that lasts until the test ends. It uses TLS unless config is nil.
func dialAndSend(t *testing.T, address string, config *tls.Config, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	if config != nil {
		conn = tls.Client(conn, config)
	}
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	return conn
}

func expectStatusLine(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	line, err := bufio.NewReader(conn).ReadString('\n')
	must(t, err)
	expect(t, line, want)
}

func TestIdleConnectionsLeaveDescriptorsForProbesAndBrokers(t *testing.T) {
	t.Parallel()
	for name, sent := range map[string]string{
		"silent": "", "after a request": healthCheck, "unfinished header": healthCheck[:30], "h2c": http2Preface,
	} {
		t.Run(name, func(t *testing.T) {
			gateway := serveWith256Descriptors(t)
			for _, address := range []string{gateway.listen, gateway.ops} {
				for range 244 {
					dialAndSend(t, address, nil, sent)
				}
				expect(t, gateway.get(gateway.listen+"/healthz"), "200 OK")
				expect(t, gateway.get(gateway.ops+"/readyz"), "200 OK")
			}
			expect(t, gateway.publish("orders", ""), "200 OK") // No broker has been dialled before.
		})
	}
}

func TestIdleTLSConnectionsAreClosedButAnUploadIsNot(t *testing.T) {
	t.Parallel()
	files := makeCertificate(t)
	gateway := serveWith256Descriptors(t, "--tls-cert-file", files.Cert, "--tls-key-file", files.Key)
	http1 := &tls.Config{RootCAs: files.Roots, ServerName: "127.0.0.1"}
	http2 := &tls.Config{RootCAs: files.Roots, ServerName: "127.0.0.1", NextProtos: []string{"h2"}}
	upload := dialAndSend(t, gateway.listen, http1, uploadHeader)
	expectStatusLine(t, upload, "100 Continue")
	oldest := []net.Conn{dialAndSend(t, gateway.listen, http1, healthCheck), dialAndSend(t, gateway.listen, http2, http2Preface)}
	for range 244 {
		dialAndSend(t, gateway.listen, http1, healthCheck)
	}
	for _, conn := range oldest {
		_, err := io.Copy(io.Discard, conn) // It ends when the gateway closes the connection.
		must(t, err)
	}
	_, err := io.WriteString(upload, "x")
	must(t, err)
	expectStatusLine(t, upload, "200 OK")
}

func TestCallersWaitWhileEveryConnectionIsBusy(t *testing.T) {
	t.Parallel()
	gateway := serveWith256Descriptors(t)
	uploads := make([]net.Conn, 300)
	for i := range uploads {
		if uploads[i] = dialAndSend(t, gateway.listen, nil, uploadHeader); i < 192 {
			expectStatusLine(t, uploads[i], "100 Continue")
		}
	}
	expect(t, gateway.get(gateway.ops+"/readyz"), "200 OK")
	for i, upload := range uploads {
		if i >= 192 {
			expectStatusLine(t, upload, "100 Continue")
		}
		_, err := io.WriteString(upload, "x")
		must(t, err)
		expectStatusLine(t, upload, "200 OK")
	}
}

func TestShutdownDoesNotWaitForAFreeDescriptor(t *testing.T) {
	t.Parallel()
	gateway := serveWith256Descriptors(t)
	for range 192 {
		expectStatusLine(t, dialAndSend(t, gateway.listen, nil, uploadHeader), "100 Continue")
	}
	gateway.signal()
	expectStatus(t, gateway, exitOK)
}
