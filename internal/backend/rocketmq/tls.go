package rocketmq

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"mqgateway/internal/backend/rocketmq/wire"
)

// secure takes the socket over, and verifies the server against the host that was dialled.
func (c *Client) secure(socket net.Conn, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address) // It has been dialled, so it is well formed.
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	secured, err := c.tls.Secure(ctx, socket, host)
	if err != nil {
		// The error is quoted, because it can contain the names in a certificate.
		return nil, hinted("the TLS handshake failed: %.300q. %s", err.Error(), handshakeHint(err, host))
	}
	return secured, nil
}

func handshakeHint(err error, host string) string {
	const stock = "RocketMQ's built-in test certificate works only with --broker-tls-insecure"
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Sprintf("Give the server a certificate that names %s, or dial a name that it has "+
			"(--nameserver, --broker-address OLD=NEW); %s", host, stock)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "Renew the server's certificate, or correct this machine's clock"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "Name the authority that signed the server's certificate with --broker-ca-file; " + stock
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("The server was silent for %v: it is stalled, or does not speak TLS and --broker-tls must be off", dialTimeout)
	}
	return "If the server does not speak TLS, set its tls.server.mode to permissive or enforcing, or turn --broker-tls off"
}

// explainHangUp adds the likely cause when a server ends a plain connection before its first reply.
func (sc *sharedConn) explainHangUp(ctx context.Context, err error) error {
	if sc.conn.Version() != 0 || !sc.conn.Closed() || ctx.Err() != nil || sc.client.config.TLS.Enabled ||
		errors.Is(err, wire.ErrNoReply) || errors.Is(err, wire.ErrClosed) || errors.Is(err, wire.ErrMalformed) {
		return err
	}
	return fmt.Errorf("%w (a server that enforces TLS does that; if this one does, set --broker-tls)", err)
}
