// Package testcert makes a certificate authority and a loopback server's certificate, for tests.
package testcert

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Files are the paths of PEM files. The key is unencrypted PKCS #8, which RocketMQ needs.
type Files struct {
	CA, Cert, Key string
	// Roots holds the authority alone.
	Roots *x509.CertPool
}

// Write puts a new authority, and its certificate for localhost and 127.0.0.1, into dir.
func Write(dir string) (Files, error) { return WriteAt(dir, time.Now()) }

// WriteAt is Write for certificates that are valid for a day from that time.
func WriteAt(dir string, issued time.Time) (Files, error) {
	from, until := issued.Add(-time.Hour), issued.Add(24*time.Hour)
	files := Files{
		CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"),
		Roots: x509.NewCertPool(),
	}
	authority, authorityKey, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: from, NotAfter: until,
	}, nil, nil)
	if err != nil {
		return Files{}, err
	}
	server, serverKey, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}, NotBefore: from, NotAfter: until,
	}, authority, authorityKey)
	if err != nil {
		return Files{}, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(serverKey)
	if err != nil {
		return Files{}, err
	}
	files.Roots.AddCert(authority)
	return files, errors.Join(
		writePEM(files.CA, "CERTIFICATE", authority.Raw),
		writePEM(files.Cert, "CERTIFICATE", server.Raw),
		writePEM(files.Key, "PRIVATE KEY", key),
	)
}

// issue signs the certificate with its own new key, if it has no issuer.
func issue(template, issuer *x509.Certificate, issuerKey *rsa.PrivateKey) (*x509.Certificate, *rsa.PrivateKey, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer, issuerKey = template, key
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, issuer, &key.PublicKey, issuerKey)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(raw)
	return certificate, key, err
}

func writePEM(path, kind string, content []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
}
