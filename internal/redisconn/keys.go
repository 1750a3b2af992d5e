package redisconn

import "strconv"

// The names of everything that the gateway keeps in Redis, in format version 1.
const keyPrefix = "gateway:v1:"

// TopicKey holds a topic's route, layouts and pause.
func TopicKey(fleet, topic string) string { return keyPrefix + fleet + ":topic:" + topic }

// IdempotencyKey holds what is known of the idempotency key that gave a message its id.
func IdempotencyKey(fleet, topic, id string) string {
	return keyPrefix + fleet + ":idem:" + topic + ":" + id
}

// TransactionKey holds the record of a transaction, whose name is TOPIC:ID. The braces keep it in
// one slot of a Redis Cluster with its shard's DueTransactionsKey.
func TransactionKey(fleet string, shard int, name string) string {
	return keyPrefix + "{" + fleet + ":" + strconv.Itoa(shard) + "}:txn:" + name
}

// DueTransactionsKey lists a group's open transactions of one shard.
func DueTransactionsKey(fleet string, shard int, group string) string {
	return keyPrefix + "{" + fleet + ":" + strconv.Itoa(shard) + "}:txn-due:" + group
}

// ChangesKey is the stream of changed topics. The braces keep it in EpochKey's slot of a Redis Cluster.
func ChangesKey(fleet string) string { return keyPrefix + "{" + fleet + "}:changes" }

// EpochKey holds a random value. If it is lost, Redis was flushed.
func EpochKey(fleet string) string { return keyPrefix + "{" + fleet + "}:epoch" }

// probeKey is a key that exists only inside the script that tests writes. No topic has brackets in its name.
func probeKey(fleet string, n int) string { return TopicKey(fleet, "(ping-"+strconv.Itoa(n)+")") }
