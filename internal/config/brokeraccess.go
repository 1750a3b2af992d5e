package config

import (
	"errors"
	"fmt"
)

// The keys have no flag, because any user of the machine can read a command line. They have no YAML key either.
const (
	accessKeyVariable = "GATEWAY_ACCESS_KEY"
	secretKeyVariable = "GATEWAY_SECRET_KEY"
)

func (c *Config) keySettings() []*setting {
	return []*setting{{
		name: "access-key-file", realCluster: true,
		help:  "A file with the access key (ACL 1.0) or user name (ACL 2.0). Or put the key itself in `" + accessKeyVariable + "`.",
		value: into("FILE", parseText, &c.AccessKey.File),
	}, {
		name: "secret-key-file", realCluster: true,
		help:  "A file with the secret key or password. Or put the key itself in `" + secretKeyVariable + "`.",
		value: into("FILE", parseText, &c.SecretKey.File),
	}}
}

func (c *Config) clusterSettings() []*setting {
	return []*setting{{
		name: "namespace", onPulsar: "public/default",
		help:  "The namespace of every topic. On Pulsar it is `TENANT/NAMESPACE`.",
		value: into("NAME", parseText, &c.Namespace),
	}, {
		name: "broker-address", list: true, realCluster: true,
		help:  "`OLD=NEW`: connect to NEW for a broker that advertises OLD. May be repeated.",
		value: into("OLD=NEW", parseBrokerAddresses, &c.BrokerAddresses),
	}, {
		name: "broker-tls", byDefault: "false", realCluster: true,
		help:  "Use TLS for NameServers and brokers, and verify their certificates. On Pulsar, `pulsar+ssl://` turns it on.",
		value: into("", ParseSwitch, &c.BrokerTLS.Enabled),
	}, {
		name: "broker-ca-file", realCluster: true,
		help:  "A PEM file with the certificate authorities to trust instead of the system's. Turns `--broker-tls` on.",
		value: into("FILE", parseText, &c.BrokerTLS.CAFile),
	}, {
		name: "broker-tls-insecure", byDefault: "false", realCluster: true,
		help:  "Accept any certificate, such as RocketMQ's built-in test one. Turns `--broker-tls` on.",
		value: into("", ParseSwitch, &c.BrokerTLS.Insecure),
	}, {
		name: "broker-cert-file", realCluster: true, only: Pulsar,
		help:  "A PEM file with the gateway's own certificate, for Pulsar's TLS authentication.",
		value: into("FILE", parseText, &c.BrokerTLS.CertFile),
	}, {
		name: "broker-key-file", realCluster: true, only: Pulsar,
		help:  "A PEM file with the unencrypted key of `--broker-cert-file`.",
		value: into("FILE", parseText, &c.BrokerTLS.KeyFile),
	}}
}

// resolveKeys chooses between each key's file and its variable by the usual precedence.
func (c *Config) resolveKeys(chosen inputs, variables map[string]string) error {
	keys := []struct {
		name, setting, variable string
		secret                  *Secret
	}{
		{"access key", "access-key-file", accessKeyVariable, &c.AccessKey},
		{"secret key", "secret-key-file", secretKeyVariable, &c.SecretKey},
	}
	for _, key := range keys {
		switch text, file := variables[key.variable], chosen[key.setting]; {
		case text == "", file.text != "" && file.rank > fromVariable:
		case file.rank == fromVariable:
			return fmt.Errorf("%s is set (%s) and so is %s; keep one", key.setting, file.origin, key.variable)
		default:
			*key.secret = Secret{Text: text}
		}
	}
	for i, key := range keys {
		if other := keys[1-i]; *key.secret == (Secret{}) && *other.secret != (Secret{}) {
			origin := "from the variable " + other.variable
			if other.secret.File != "" {
				origin = chosen[other.setting].origin
			}
			return fmt.Errorf("the %s is set (%s) but the %s is not; add --%s or %s", other.name, origin, key.name, key.setting, key.variable)
		}
	}
	return nil
}

func (c *Config) resolveBrokerTLS(chosen inputs) error {
	tls, impliedBy := &c.BrokerTLS, "broker-ca-file"
	switch {
	case tls.Insecure && tls.CAFile != "":
		return fmt.Errorf("%s and %s, which would ignore it; keep one", chosen.describe("broker-ca-file"), chosen.describe("broker-tls-insecure"))
	case (tls.CertFile == "") != (tls.KeyFile == ""):
		return errors.New("broker-cert-file and broker-key-file are needed together; give both, or neither")
	case tls.Insecure:
		impliedBy = "broker-tls-insecure"
		c.Warnings = append(c.Warnings, "broker-tls-insecure is on, so anyone on the network path can pose as a broker; prefer --broker-ca-file")
	case tls.CertFile != "":
		impliedBy = "broker-cert-file"
	case tls.CAFile == "":
		return nil
	}
	if !tls.Enabled && chosen["broker-tls"].rank != fromDefault {
		return fmt.Errorf("%s but %s; keep one", chosen.describe(impliedBy), chosen.describe("broker-tls"))
	}
	tls.Enabled = true
	return nil
}
