package config

import (
	"errors"
	"fmt"
)

func (c *Config) callerSettings() []*setting {
	return []*setting{{
		name:  "tokens-file",
		help:  "A YAML list of callers, each with `name`, `token`, `topics` and an optional `rate`. Read again when it changes.",
		value: into("FILE", parseText, &c.TokensFile),
	}, {
		name:  "admin-token-file",
		help:  "A file with the token that may pause and resume topics. Read again when it changes.",
		value: into("FILE", parseText, &c.AdminTokenFile),
	}, {
		name: "allow-anonymous", byDefault: "false",
		help:  "Allow a `--listen` address other than loopback without `--tokens-file`. Anyone who reaches it can then publish.",
		value: into("", ParseSwitch, &c.AllowAnonymous),
	}, {
		name:  "tls-cert-file",
		help:  "A PEM certificate and its chain, for TLS on `--listen`. Read again when it changes.",
		value: into("FILE", parseText, &c.TLSCertFile),
	}, {
		name:  "tls-key-file",
		help:  "The certificate's PEM key, unencrypted.",
		value: into("FILE", parseText, &c.TLSKeyFile),
	}}
}

func (c *Config) checkCallers(chosen inputs) error {
	var problems []error
	if !c.Listen.private() && !c.AllowAnonymous && c.TokensFile == "" {
		problems = append(problems, fmt.Errorf("%s, where anyone who reaches it could publish; "+
			"give --tokens-file, use a loopback address or unix:PATH, or add --allow-anonymous", chosen.describe("listen")))
	}
	if c.AllowAnonymous && c.TokensFile != "" {
		c.Warnings = append(c.Warnings, "allow-anonymous has no effect together with tokens-file: every caller needs a token")
	}
	if c.TLSCertFile != "" && c.TLSKeyFile == "" {
		problems = append(problems, fmt.Errorf("%s; add --tls-key-file", chosen.describe("tls-cert-file")))
	}
	if c.TLSKeyFile != "" && c.TLSCertFile == "" {
		problems = append(problems, fmt.Errorf("%s; add --tls-cert-file", chosen.describe("tls-key-file")))
	}
	return errors.Join(problems...)
}
