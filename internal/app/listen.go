package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"mqgateway/internal/config"
)

const (
	headerTimeout = 10 * time.Second
	// idleTimeout is longer than the 90 s of most clients, so that the client closes first.
	idleTimeout    = 2 * time.Minute
	opsTimeout     = 30 * time.Second
	maxHeaderBytes = 256 << 10
)

func listen(ctx context.Context, setting string, address config.Address) (net.Listener, error) {
	var binder net.ListenConfig
	listener, err := binder.Listen(ctx, address.Network, address.Address)
	if errors.Is(err, syscall.EADDRINUSE) && address.Network == "unix" && isStaleSocket(ctx, address.Address) {
		if err = os.Remove(address.Address); err == nil {
			listener, err = binder.Listen(ctx, address.Network, address.Address)
		}
	}
	// Connecting needs write permission. The umask would deny that to an application that runs as another user.
	if err == nil && address.Network == "unix" && !strings.HasPrefix(address.Address, "@") {
		if err = os.Chmod(address.Address, 0o666); err != nil {
			_ = listener.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %s; free it or choose another --%s: %w", address, setting, err)
	}
	return listener, nil
}

// isStaleSocket recognises the file that a killed process leaves behind.
func isStaleSocket(ctx context.Context, path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func boundAddress(listener net.Listener) config.Address {
	if listener == nil {
		return config.Address{}
	}
	return config.Address{Network: listener.Addr().Network(), Address: listener.Addr().String()}
}

// newServer sets no deadline on bodies: a stream may last for hours, so the handlers set their own.
func newServer(handler http.Handler, logger *slog.Logger) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:   handler,
		Protocols: &protocols,
		HTTP2: &http.HTTP2Config{
			// By default both windows are equal, so one upload that waits would stop all others on its connection.
			MaxReceiveBufferPerStream: 128 << 10, MaxReceiveBufferPerConnection: 4<<20 - 1,
			// A connection keeps a buffer as large as its largest frame, which is 1 MiB by default.
			MaxReadFrameSize: 16 << 10,
		},
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(newServerLog(logger), "", 0),
	}
}

func newOpsServer(handler http.Handler, logger *slog.Logger) *http.Server {
	server := newServer(handler, logger)
	server.ReadTimeout, server.WriteTimeout = opsTimeout, opsTimeout
	return server
}
