// Officialpulsar is the gateway's alternative on Pulsar: a plain chi handler over the official Go client.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/go-chi/chi/v5"
)

type server struct {
	producer pulsar.Producer
	async    bool
}

func main() {
	listen := flag.String("listen", "", "address to serve on")
	service := flag.String("pulsar", "", "service URL")
	topic := flag.String("topic", "", "the one topic")
	async := flag.Bool("async", false, "use SendAsync with key-based batching at 1 ms, in place of Send")
	flag.Parse()
	if *listen == "" || *service == "" || *topic == "" {
		log.Fatal("-listen, -pulsar and -topic are required")
	}

	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: *service, Logger: pulsarlog.DefaultNopLogger()})
	if err != nil {
		log.Fatal(err)
	}
	options := pulsar.ProducerOptions{Topic: *topic}
	if *async {
		options.BatcherBuilderType, options.BatchingMaxPublishDelay = pulsar.KeyBasedBatchBuilder, time.Millisecond
	}
	s := &server{async: *async}
	if s.producer, err = client.CreateProducer(options); err != nil {
		log.Fatal(err)
	}
	router := chi.NewRouter()
	router.Post("/v1/topics/{topic}/messages", s.publish)
	router.Post("/v1/topics/{topic}/batch", s.publishBatch)
	log.Fatal(http.ListenAndServe(*listen, router))
}

func (s *server) publish(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	ids, message := make([]pulsar.MessageID, 1), &pulsar.ProducerMessage{Payload: body, Key: r.URL.Query().Get("key")}
	switch {
	case err != nil:
	case s.async:
		err = s.sendAll(r, ids, message)
	default:
		ids[0], err = s.producer.Send(r.Context(), message)
	}
	answer(w, r, ids, err)
}

func (s *server) publishBatch(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Messages []struct {
			Text string `json:"text"`
		} `json:"messages"`
	}
	err := json.NewDecoder(r.Body).Decode(&batch)
	ids, messages := make([]pulsar.MessageID, len(batch.Messages)), make([]*pulsar.ProducerMessage, len(batch.Messages))
	for i, m := range batch.Messages {
		messages[i] = &pulsar.ProducerMessage{Payload: []byte(m.Text)}
	}
	if err == nil {
		err = s.sendAll(r, ids, messages...)
	}
	answer(w, r, ids, err)
}

// sendAll flushes at once without -async, as Send does.
func (s *server) sendAll(r *http.Request, ids []pulsar.MessageID, messages ...*pulsar.ProducerMessage) error {
	var sending sync.WaitGroup
	errs := make([]error, len(messages)+1)
	sending.Add(len(messages))
	for i, m := range messages {
		s.producer.SendAsync(r.Context(), m, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			ids[i], errs[i] = id, err
			sending.Done()
		})
	}
	if !s.async {
		errs[len(messages)] = s.producer.FlushWithCtx(r.Context())
	}
	sending.Wait()
	return errors.Join(errs...)
}

func answer(w http.ResponseWriter, r *http.Request, ids []pulsar.MessageID, err error) {
	if err != nil {
		if r.Context().Err() == nil { // wrk hangs up at the end of a lap.
			log.Print(err)
		}
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(texts) // The caller may have hung up.
}
