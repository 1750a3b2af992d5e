package config

import (
	"errors"
	"fmt"
)

func callerSettings() []*setting {
	return []*setting{{
		name:  "tokens-file",
		help:  "A YAML list of callers, each with `name`, `token`, `topics` and perhaps `rate`. Read again when it changes.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.TokensFile }),
	}, {
		name:  "admin-token-file",
		help:  "A file with the token that may pause and resume topics. Read again when it changes.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.AdminTokenFile }),
	}, {
		name: "allow-anonymous", fallback: "false",
		help:  "Allow a `--listen` beyond loopback without `--tokens-file`, where anyone who reaches it can publish.",
		value: into(switchPlaceholder, parseSwitch, func(c *Config) *bool { return &c.AllowAnonymous }),
	}, {
		name:  "tls-cert-file",
		help:  "A PEM certificate and its chain, for TLS on `--listen`. Read again when it changes.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.TLSCertFile }),
	}, {
		name:  "tls-key-file",
		help:  "The certificate's PEM key, unencrypted.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.TLSKeyFile }),
	}}
}

func (c *Config) checkCallers(chosen inputs) error {
	var problems []error
	if !c.Listen.private() && !c.AllowAnonymous && c.TokensFile == "" {
		problems = append(problems, fmt.Errorf("%s, where anyone who reaches it could publish; "+
			"give --tokens-file, use a loopback address or unix:PATH, or add --allow-anonymous", chosen.describe("listen")))
	}
	if c.AllowAnonymous && c.TokensFile != "" {
		c.Warnings = append(c.Warnings, "allow-anonymous has no effect beside tokens-file: every caller needs a token")
	}
	if c.TLSCertFile != "" && c.TLSKeyFile == "" {
		problems = append(problems, fmt.Errorf("%s; add --tls-key-file", chosen.describe("tls-cert-file")))
	}
	if c.TLSKeyFile != "" && c.TLSCertFile == "" {
		problems = append(problems, fmt.Errorf("%s; add --tls-cert-file", chosen.describe("tls-key-file")))
	}
	return errors.Join(problems...)
}
