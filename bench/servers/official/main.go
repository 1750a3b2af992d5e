// Official is the gateway's alternative: a plain chi handler over the official Go client.
package main

import (
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/go-chi/chi/v5"
)

func main() {
	listen := flag.String("listen", "", "address to serve on")
	nameServer := flag.String("nameserver", "", "NameServer address")
	transactional := flag.Bool("transactions", false, "serve transactions, in place of plain sends")
	flag.Parse()
	if *listen == "" || *nameServer == "" {
		log.Fatal("-listen and -nameserver are required")
	}

	rlog.SetLogLevel("fatal")
	router := chi.NewRouter()
	if *transactional {
		t, err := startTransactions(*nameServer)
		if err != nil {
			log.Fatal(err)
		}
		router.Post("/v1/topics/{topic}/messages", t.prepare)
		router.Post("/v1/topics/{topic}/transactions/{transaction}/commit", t.commit)
		log.Fatal(http.ListenAndServe(*listen, router))
	}

	client, err := rocketmq.NewProducer(
		producer.WithNameServer([]string{*nameServer}),
		producer.WithGroupName("bench"),
		producer.WithQueueSelector(selector{producer.NewHashQueueSelector(), producer.NewRoundRobinQueueSelector()}),
	)
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Start(); err != nil {
		log.Fatal(err)
	}

	router.Post("/v1/topics/{topic}/messages", publish(client))
	router.Post("/v1/topics/{topic}/batch", publishBatch(client))
	log.Fatal(http.ListenAndServe(*listen, router))
}

func publish(client rocketmq.Producer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			fail(w, r, err, http.StatusBadRequest)
			return
		}
		message := primitive.NewMessage(chi.URLParam(r, "topic"), body)
		if key := r.URL.Query().Get("key"); key != "" {
			message.WithShardingKey(key)
		}
		send(w, r, client, message)
	}
}

func publishBatch(client rocketmq.Producer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var batch struct {
			Messages []struct {
				Text string `json:"text"`
			} `json:"messages"`
		}
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			fail(w, r, err, http.StatusBadRequest)
			return
		}
		messages := make([]*primitive.Message, len(batch.Messages))
		for i, m := range batch.Messages {
			messages[i] = primitive.NewMessage(chi.URLParam(r, "topic"), []byte(m.Text))
		}
		send(w, r, client, messages...)
	}
}

// send makes one request of the messages, however many they are.
func send(w http.ResponseWriter, r *http.Request, client rocketmq.Producer, messages ...*primitive.Message) {
	type receipt struct {
		ID     string `json:"id"`
		Broker string `json:"broker"`
		Queue  int    `json:"queue"`
		Offset int64  `json:"offset"`
	}
	result, err := client.SendSync(r.Context(), messages...)
	if err != nil {
		fail(w, r, err, http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	// wrk hangs up at the end of a lap, so the error cannot be reported to it.
	_ = json.NewEncoder(w).Encode(receipt{result.MsgID, result.MessageQueue.BrokerName, result.MessageQueue.QueueId, result.QueueOffset})
}

// fail logs the cause, unless wrk hung up at the end of a lap.
func fail(w http.ResponseWriter, r *http.Request, err error, status int) {
	if r.Context().Err() == nil {
		log.Print(err)
	}
	http.Error(w, err.Error(), status)
}

// A selector hashes messages that have a key, and leaves the rest to the client's default.
type selector struct{ keyed, keyless producer.QueueSelector }

func (s selector) Select(message *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	if message.GetShardingKey() != "" {
		return s.keyed.Select(message, queues, lastBroker)
	}
	return s.keyless.Select(message, queues, lastBroker)
}
