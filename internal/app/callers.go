package app

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"

	"mqgateway/internal/auth"
	"mqgateway/internal/config"
	"mqgateway/internal/watchfile"
)

// CheckCallerFiles reads the tokens files and the certificate as a start would. It passes each warning to warn.
func CheckCallerFiles(settings *config.Config, warn func(string)) error {
	_, err := auth.Open(auth.Config{
		TokensFile: settings.TokensFile, AdminTokenFile: settings.AdminTokenFile, DottedTopics: settings.DottedTopics,
		Logger: slog.New(slog.DiscardHandler),
	})
	if err == nil && settings.TLSCertFile != "" {
		_, err = readKeyPair(settings.TLSCertFile, settings.TLSKeyFile, warn)
	}
	return err
}

// openCallers reads the tokens, and puts TLS on the listener.
func (g *gateway) openCallers() (err error) {
	settings := g.Settings
	g.callers, err = auth.Open(auth.Config{
		TokensFile: settings.TokensFile, AdminTokenFile: settings.AdminTokenFile, DottedTopics: settings.DottedTopics,
		AllAdmins: g.dev, Logger: g.Logger,
	})
	if err != nil || settings.TLSCertFile == "" {
		return err
	}
	warn := func(warning string) { g.Logger.Warn(warning) }
	read := func() (*tls.Certificate, error) { return readKeyPair(settings.TLSCertFile, settings.TLSKeyFile, warn) }
	pair, err := watchfile.Watch("tls-cert-file", g.Logger, read, settings.TLSCertFile, settings.TLSKeyFile)
	if err != nil {
		return err
	}
	g.listener = tls.NewListener(g.listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Get(), nil },
	})
	return nil
}

// readKeyPair accepts an expired certificate with a warning. The callers decide whether to refuse it.
func readKeyPair(certFile, keyFile string, warn func(string)) (*tls.Certificate, error) {
	pair, err := watchfile.ReadKeyPair("tls", certFile, keyFile)
	if err != nil {
		return nil, err
	}
	if now, leaf := time.Now(), pair.Leaf; leaf != nil && (now.Before(leaf.NotBefore) || now.After(leaf.NotAfter)) {
		warn(fmt.Sprintf("--tls-cert-file %s is valid only from %s to %s, so callers will refuse it; renew it, or check the clock",
			certFile, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339)))
	}
	return &pair, nil
}
