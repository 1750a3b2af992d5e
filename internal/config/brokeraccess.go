package config

import (
	"errors"
	"fmt"

	"mqgateway/internal/backend/rocketmq"
)

// The keys themselves have no flag, which any user of the machine could read, and no YAML key.
const (
	accessKeyVariable = "GATEWAY_ACCESS_KEY"
	secretKeyVariable = "GATEWAY_SECRET_KEY"
)

func brokerAccessSettings() []*setting {
	return []*setting{{
		name: "access-key-file", realCluster: true,
		help:  "A file with the access key (ACL 1.0) or user name (ACL 2.0). Or put the key itself in `" + accessKeyVariable + "`.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.BrokerCredentials.AccessKey.File }),
	}, {
		name: "secret-key-file", realCluster: true,
		help:  "A file with the secret key or password. Or put the key itself in `" + secretKeyVariable + "`.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.BrokerCredentials.SecretKey.File }),
	}, {
		name: "broker-tls", fallback: "false", realCluster: true,
		help:  "Speak TLS to NameServers and brokers, and verify their certificates.",
		value: into(switchPlaceholder, parseSwitch, func(c *Config) *bool { return &c.BrokerTLS.Enabled }),
	}, {
		name: "broker-ca-file", realCluster: true,
		help:  "A PEM file with the authorities to trust in place of the system's. Turns `--broker-tls` on.",
		value: into("FILE", parseText, func(c *Config) *string { return &c.BrokerTLS.CAFile }),
	}, {
		name: "broker-tls-insecure", fallback: "false", realCluster: true,
		help:  "Accept any certificate, such as RocketMQ's built-in test one. Turns `--broker-tls` on.",
		value: into(switchPlaceholder, parseSwitch, func(c *Config) *bool { return &c.BrokerTLS.Insecure }),
	}}
}

func (c *Config) settleBrokerAccess(command Command, chosen inputs, variables map[string]string) error {
	if command == Dev {
		return nil
	}
	return errors.Join(c.settleKeys(chosen, variables), c.settleBrokerTLS(chosen))
}

// settleKeys chooses between each key's file and its variable by the usual precedence.
func (c *Config) settleKeys(chosen inputs, variables map[string]string) error {
	keys := []struct {
		name, setting, variable string
		secret                  *rocketmq.Secret
	}{
		{"access key", "access-key-file", accessKeyVariable, &c.BrokerCredentials.AccessKey},
		{"secret key", "secret-key-file", secretKeyVariable, &c.BrokerCredentials.SecretKey},
	}
	for _, key := range keys {
		switch text, file := variables[key.variable], chosen[key.setting]; {
		case text == "", file.text != "" && file.rank > fromVariable:
		case file.rank == fromVariable:
			return fmt.Errorf("%s is set (%s) and so is %s; keep one", key.setting, file.origin, key.variable)
		default:
			*key.secret = rocketmq.Secret{Text: text}
		}
	}
	for i, key := range keys {
		if other := keys[1-i]; *key.secret == (rocketmq.Secret{}) && c.BrokerCredentials.IsSet() {
			origin := "from the variable " + other.variable
			if other.secret.File != "" {
				origin = chosen[other.setting].origin
			}
			return fmt.Errorf("the %s is set (%s) but the %s is not; add --%s or %s", other.name, origin, key.name, key.setting, key.variable)
		}
	}
	return nil
}

func (c *Config) settleBrokerTLS(chosen inputs) error {
	tls, implying := &c.BrokerTLS, "broker-ca-file"
	switch {
	case tls.Insecure && tls.CAFile != "":
		return fmt.Errorf("%s and %s, which would ignore it; keep one", chosen.describe("broker-ca-file"), chosen.describe("broker-tls-insecure"))
	case tls.Insecure:
		implying = "broker-tls-insecure"
		c.Warnings = append(c.Warnings, "broker-tls-insecure is on, so anyone on the way can pose as a broker; prefer --broker-ca-file")
	case tls.CAFile == "":
		return nil
	}
	if !tls.Enabled && chosen["broker-tls"].rank != fromDefault {
		return fmt.Errorf("%s but %s; keep one", chosen.describe(implying), chosen.describe("broker-tls"))
	}
	tls.Enabled = true
	return nil
}
