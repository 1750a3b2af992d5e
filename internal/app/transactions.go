package app

import (
	"context"
	"fmt"

	"mqgateway/api"
	"mqgateway/handlers"
	"mqgateway/internal/backend"
	"mqgateway/internal/checkback"
	"mqgateway/internal/telemetry"
	"mqgateway/internal/transaction"
)

// openTransactions does nothing without --transaction-group, which `gateway dev` always has.
// A command that only drains the spool does not call it, and so gets no checks.
func (g *gateway) openTransactions(counters *telemetry.Counters) error {
	settings := g.Settings
	if settings.TransactionGroup == "" {
		return nil
	}
	broker, ok := g.client.(backend.Transactor)
	if !ok {
		return fmt.Errorf("the gateway has no transactions on %s; leave out --transaction-check-url and --transaction-group", g.client.Name())
	}
	config := transaction.Config{
		Next: g.first, Broker: broker, Pool: g.pool, Routes: g.routes,
		Fleet: settings.Fleet(), Group: settings.TransactionGroup, Window: settings.TransactionWindow,
		Ask: func(context.Context, transaction.Question) (transaction.Decision, error) {
			return transaction.Unknown, nil
		},
		OnState: counters.Transaction, OnAnswer: counters.CheckAnswered, Logger: g.Logger,
	}
	if settings.TransactionCheckURL != nil {
		application := checkback.New(settings.TransactionCheckURL)
		g.onClose(application.Close)
		config.Ask = application.Ask
	}
	if g.redis != nil {
		config.Redis = g.redis.Client()
	}
	g.transactions = transaction.New(config)
	g.onClose(g.transactions.Close)
	g.first = g.transactions
	return nil
}

// offerTransactions gives the handlers the routes about messages that a broker holds back.
func (g *gateway) offerTransactions(config *handlers.Config) {
	if t := g.transactions; t != nil {
		config.Transactions = &handlers.Transactions{Commit: t.Commit, Rollback: t.Rollback, State: t.State}
	} else if _, possible := g.client.(backend.Transactor); !possible { // The client refuses a prepare by itself.
		refuse := func(context.Context, string, string) (api.Result, error) {
			return api.Result{}, api.NewProblem(api.CodeUnsupportedByBroker, "the gateway has no transactions on "+g.client.Name())
		}
		config.Transactions = &handlers.Transactions{Commit: refuse, Rollback: refuse, State: refuse}
	}
	if recaller, ok := g.client.(backend.Recaller); ok {
		config.Recall = backend.RecallBy(recaller, g.routes)
	}
}
