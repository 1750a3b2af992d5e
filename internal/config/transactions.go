package config

import (
	"fmt"
	"time"
)

// devGroup lets `gateway dev` take transactions without any setting.
const devGroup = "gateway-dev"

func (c *Config) transactionSettings() []*setting {
	return []*setting{{
		name: "transaction-check-url", secret: true,
		help:  "The application's URL that says whether to commit an undecided transaction. Without it `transaction=` is refused, except by `gateway dev`.",
		value: into("URL", httpURL("http://127.0.0.1:8000/transactions/check"), &c.TransactionCheckURL),
	}, {
		name:  "transaction-group",
		help:  "A producer group that only this application uses. Required with `--transaction-check-url`.",
		value: into("NAME", parseText, &c.TransactionGroup),
	}, {
		name: "transaction-window", byDefault: "30m",
		help:  "How long a decision is remembered. An undecided transaction is kept for 72 hours.",
		value: into("DURATION", durationFrom(time.Second), &c.TransactionWindow),
	}}
}

func (c *Config) checkTransactions(command Command, chosen inputs) error {
	switch {
	case command == Dev && c.TransactionGroup == "":
		c.TransactionGroup = devGroup
	case command == Dev:
	case c.TransactionCheckURL != nil && c.TransactionGroup == "":
		return fmt.Errorf("transaction-check-url is set (%s) but transaction-group is not; add --transaction-group NAME, "+
			"with a name that only this application uses", chosen["transaction-check-url"].origin)
	case c.TransactionCheckURL == nil && c.TransactionGroup != "":
		return fmt.Errorf("%s, but transaction-check-url is not set; add --transaction-check-url URL", chosen.describe("transaction-group"))
	}
	return nil
}
