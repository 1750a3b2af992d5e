package app

import (
	"log/slog"

	"mqgateway/internal/backend"
	"mqgateway/internal/backend/pulsar"
	"mqgateway/internal/config"
)

func pulsarKind() kind {
	return kind{
		open: func(c *config.Config, logger *slog.Logger) (backend.Client, error) {
			return pulsar.New(pulsar.Config{
				Services:        c.Pulsar.Addresses,
				BrokerAddresses: c.BrokerAddresses,
				Namespace:       c.Namespace,
				Listener:        c.PulsarListener,
				TokenFile:       c.PulsarTokenFile,
				TLS:             backend.TLS(c.BrokerTLS),
				AdminURL:        c.PulsarAdminURL,
				MayCreate:       func(topic string) bool { return c.Topic(topic).Route.AutoCreate },
				Logger:          logger,
			})
		},
		checks:        config.Checks{"namespace": pulsar.ValidateNamespace, "key-property": pulsar.ValidateKeyProperty},
		validateTopic: pulsar.ValidateTopic, validateReadableTopic: pulsar.ValidateReadableTopic,
	}
}
