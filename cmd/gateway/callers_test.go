package main

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/testkit/testcert"
)

func saveFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func makeCertificate(t *testing.T) testcert.Files {
	t.Helper()
	files, err := testcert.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// postTrusting publishes on a new connection, and returns the protocol and status, or the error.
func (p *process) postTrusting(authority testcert.Files, http2 bool, token string) string {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Roots, MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: http2}
	defer transport.CloseIdleConnections()
	client := http.Client{Transport: transport, Timeout: waitTimeout}
	response, err := client.Post("https://any:"+token+"@"+p.listen+"/v1/topics/orders/messages", "text/plain", strings.NewReader("x"))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return err.Error()
	}
	return response.Proto + " " + response.Status
}

func TestTokensOverTLSThroughARotation(t *testing.T) {
	first, second := makeCertificate(t), makeCertificate(t)
	tokens := saveFile(t, filepath.Join(t.TempDir(), "tokens.yaml"), "- {name: shop, token: hunter2, topics: [orders]}")
	gateway, _ := serve(t, "--tokens-file", tokens, "--tls-cert-file", first.Cert, "--tls-key-file", first.Key)
	expect(t, gateway.postTrusting(first, true, "hunter2"), "HTTP/2.0 200")
	expect(t, gateway.postTrusting(first, false, "hunter2"), "HTTP/1.1 200")
	expect(t, gateway.postTrusting(first, true, "hunter22"), "HTTP/2.0 401")
	expect(t, gateway.get(gateway.ops+"/openapi.yaml"), "200 OK")
	expectExit(t, exitOK, []string{"probe", "--ready", "--listen", gateway.listen}, "ok")

	if err := os.Rename(second.Cert, first.Cert); err != nil {
		t.Fatal(err)
	}
	await(t, "keeping the last good one", func() string {
		expect(t, gateway.postTrusting(first, true, "hunter2"), "HTTP/2.0 200")
		return gateway.stderr.String()
	})
	if err := os.Rename(second.Key, first.Key); err != nil {
		t.Fatal(err)
	}
	await(t, "HTTP/2.0 200", func() string { return gateway.postTrusting(second, true, "hunter2") })

	for range 30 {
		expect(t, gateway.get(gateway.listen+"/healthz"), "HTTPS server")
	}
	log := gateway.stderr.String()
	if lines := strings.Count(log, "TLS handshake error"); lines == 0 || lines > 6 || strings.Contains(log, "hunter2") {
		t.Errorf("%d handshake errors, or a token, in:\n%s", lines, log)
	}
}

func TestWhoMayPause(t *testing.T) {
	admin := "--admin-token-file=" + saveFile(t, filepath.Join(t.TempDir(), "admin"), "hunter2\n")
	without, _ := serve(t)
	with, _ := serve(t, admin)
	for _, c := range []struct {
		gateway           *process
		credentials, want string
	}{
		{without, "any:hunter2@", "403"},
		{with, "", "403"},
		{with, "any:hunter2@", "200 OK"},
		{start(t, "dev"), "", "200 OK"},
		{start(t, "dev", admin), "", "403"},
	} {
		expect(t, c.gateway.publish("orders", ""), "200 OK")
		expect(t, c.gateway.call(http.MethodPost, c.credentials+c.gateway.listen+"/v1/topics/orders/resume", ""), "HTTP/1.1 "+c.want)
	}
}

func TestBadCallerFilesStopTheStart(t *testing.T) {
	first, second := makeCertificate(t), makeCertificate(t)
	expectExit(t, exitUsage, onFreePorts("dev", "--tls-cert-file", first.Cert), "add --tls-key-file")
	expectExit(t, exitUsage, onFreePorts("dev", "--tls-key-file", first.Key), "add --tls-cert-file")
	expectExit(t, exitFailure, onFreePorts("dev", "--tls-cert-file", first.Cert, "--tls-key-file", second.Key), "does not match")
	expectExit(t, exitFailure, onFreePorts("dev", "--tokens-file", first.Cert+".absent"), "cannot use --tokens-file")
}

func TestAnExpiredCertificateLogsAWarning(t *testing.T) {
	for _, days := range []int{-2, 2} {
		files, err := testcert.WriteAt(t.TempDir(), time.Now().AddDate(0, 0, days))
		if err != nil {
			t.Fatal(err)
		}
		args := []string{"--tls-cert-file", files.Cert, "--tls-key-file", files.Key}
		gateway, cluster := serve(t, args...)
		gateway.stderr.await(t, "is valid only from")
		_, report := finish(t, append([]string{"doctor", "--nameserver", cluster.NameServerAddresses()[0]}, args...)...)
		expect(t, report, "is valid only from")
	}
}

func TestControlCharactersFromCallersAreEscapedInTheLog(t *testing.T) {
	t.Parallel()
	gateway, _ := serve(t)
	expect(t, gateway.get(gateway.listen+"/%C2%9B2J%E2%80%AEx"), "404")
	if gateway.stderr.await(t, "request refused"); strings.ContainsAny(gateway.stderr.String(), "\u009b\u202e") {
		t.Errorf("the log is %q", gateway.stderr.String())
	}
}
