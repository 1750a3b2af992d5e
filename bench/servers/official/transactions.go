package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/go-chi/chi/v5"
)

// transactions offers the gateway's two requests. The client makes both steps in one call, so that
// call waits in ExecuteLocalTransaction for the caller's commit. It keeps no record of a decision.
type transactions struct {
	client rocketmq.TransactionProducer
	open   sync.Map // of *transaction, by ID
}

type transaction struct {
	prepared, decided chan struct{}
	ended             chan error
}

const transactionProperty = "transaction"

func startTransactions(nameServer string) (t *transactions, err error) {
	t = new(transactions)
	t.client, err = rocketmq.NewTransactionProducer(t,
		producer.WithNameServer([]string{nameServer}), producer.WithGroupName("bench-official"), producer.WithInstanceName("transactions"))
	if err != nil {
		return nil, err
	}
	return t, t.client.Start()
}

func (t *transactions) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	open, _ := t.open.Load(m.GetProperty(transactionProperty))
	close(open.(*transaction).prepared)
	<-open.(*transaction).decided
	return primitive.CommitMessageState
}

// CheckLocalTransaction is asked about those that an earlier lap left open.
func (t *transactions) CheckLocalTransaction(*primitive.MessageExt) primitive.LocalTransactionState {
	return primitive.RollbackMessageState
}

func (t *transactions) prepare(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		fail(w, r, err, http.StatusBadRequest)
		return
	}
	id, message := r.URL.Query().Get("transaction"), primitive.NewMessage(chi.URLParam(r, "topic"), body)
	message.WithProperty(transactionProperty, id)
	open := &transaction{make(chan struct{}), make(chan struct{}), make(chan error, 1)}
	t.open.Store(id, open)
	go func() {
		_, err := t.client.SendMessageInTransaction(context.WithoutCancel(r.Context()), message)
		open.ended <- err
	}()
	select {
	case <-open.prepared:
		answer(w, "prepared", id)
	case err := <-open.ended:
		fail(w, r, errors.Join(errors.New("the prepare failed"), err), http.StatusBadGateway)
	}
}

// commit answers once the client has written its commit, to which it awaits no reply.
func (t *transactions) commit(w http.ResponseWriter, r *http.Request) {
	id := chi.URLParam(r, "transaction")
	open, found := t.open.LoadAndDelete(id)
	if !found {
		http.NotFound(w, r)
		return
	}
	close(open.(*transaction).decided)
	if err := <-open.(*transaction).ended; err != nil {
		fail(w, r, err, http.StatusBadGateway)
		return
	}
	answer(w, "committed", id)
}

func answer(w http.ResponseWriter, state, id string) {
	w.Header().Set("Content-Type", "application/json")
	// wrk hangs up at the end of a lap, so the error cannot be reported to it.
	_ = json.NewEncoder(w).Encode(struct {
		State       string `json:"state"`
		Transaction string `json:"transaction"`
	}{state, id})
}
