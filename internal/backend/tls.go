package backend

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"

	"mqgateway/internal/watchfile"
)

// TLS says whether connections to the cluster use TLS, and with which certificates. Files are read again when they change.
type TLS struct {
	Enabled bool
	// CAFile holds the authorities to trust in place of the system's.
	CAFile string
	// Insecure accepts any certificate.
	Insecure bool
	// CertFile and KeyFile are the gateway's own certificate, if the servers want one.
	CertFile, KeyFile string
}

// A TLSClient holds the present contents of the files.
type TLSClient struct {
	insecure    bool
	authorities *watchfile.Watched[*x509.CertPool]  // nil for the system's
	own         *watchfile.Watched[tls.Certificate] // or nil
}

// NewTLSClient fails if a file cannot be used.
func NewTLSClient(settings TLS, logger *slog.Logger) (c *TLSClient, err error) {
	c = &TLSClient{insecure: settings.Insecure}
	if path := settings.CAFile; path != "" {
		c.authorities, err = watchfile.Watch("broker-ca-file", logger, func() (*x509.CertPool, error) { return readAuthorities(path) }, path)
	}
	if cert, key := settings.CertFile, settings.KeyFile; cert != "" && err == nil {
		c.own, err = watchfile.Watch("broker-cert-file and broker-key-file", logger, func() (tls.Certificate, error) {
			return watchfile.ReadKeyPair("broker", cert, key)
		}, cert, key)
	}
	return c, err
}

func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := watchfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("broker-ca-file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("broker-ca-file: %s holds no certificate; it must be PEM, with a line -----BEGIN CERTIFICATE-----", path)
	}
	return roots, nil
}

// Config is for one connection to that host.
func (c *TLSClient) Config(host string) *tls.Config {
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.insecure}
	if c.authorities != nil {
		config.RootCAs = c.authorities.Get()
	}
	if c.own != nil {
		// It is sent even if the server lists other authorities, so that the server's log names the cause.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(c.own.Get()), nil }
	}
	return config
}

// Secure takes the socket over, and verifies the server against the host that was dialled.
func (c *TLSClient) Secure(ctx context.Context, socket net.Conn, host string) (net.Conn, error) {
	secured := tls.Client(socket, c.Config(host))
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close() // The cause is known already.
		return nil, err
	}
	return abruptConn{secured}, nil
}

// An abruptConn closes without TLS's close_notify, which would block for 5 s if the server is stalled.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }
