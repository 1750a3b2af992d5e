package watchfile

import (
	"crypto/tls"
	"fmt"
)

// ReadKeyPair reads the files of the settings PREFIX-cert-file and PREFIX-key-file.
func ReadKeyPair(prefix, certFile, keyFile string) (pair tls.Certificate, err error) {
	cert, err := Read(certFile)
	if err != nil {
		return pair, fmt.Errorf("cannot use --%s-cert-file: %w", prefix, err)
	}
	key, err := Read(keyFile)
	if err != nil {
		return pair, fmt.Errorf("cannot use --%s-key-file: %w", prefix, err)
	}
	if pair, err = tls.X509KeyPair([]byte(cert), []byte(key)); err != nil {
		return pair, fmt.Errorf("--%[1]s-cert-file %[2]s and --%[1]s-key-file %[3]s must be a PEM certificate and its unencrypted key: %[4]w", prefix, certFile, keyFile, err)
	}
	return pair, nil
}
