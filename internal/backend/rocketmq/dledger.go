package rocketmq

import "mqgateway/producerpool"

// dledgerRoom is the 4 MiB of an entry, less the entry's header and the record's header.
const dledgerRoom = 4<<20 - 48 - 91

// overflowsDLedger reports whether a single message surely does not fit into an entry. The broker's
// answer to that is the same as for a change of leader, which would leave the outcome unknown.
func overflowsDLedger(b *producerpool.Batch) bool {
	first := b.Messages[0].Encoded()
	return len(first.Body)+len(first.Metadata)+len(b.Topic) > dledgerRoom
}

// refusedForDLedger is the verdict on a batch, or on a message that overflows.
//
// DLedger appends a batch entry by entry. If it stops in the middle and stays the leader, it gives the offsets
// of the first entries out again: the queue's next messages, whoever sends them, are acknowledged and never delivered.
func (c *Client) refusedForDLedger(b *producerpool.Batch) producerpool.Verdict {
	if len(b.Messages) == 1 {
		return refusedLocally(producerpool.CodeTooLarge, c.describe(b.Broker)+
			" uses DLedger, which holds at most 4 MiB for a message and its metadata; send less, or set --compression")
	}
	verdict := refusedLocally(producerpool.CodeBrokerRejected, c.describe(b.Broker)+" uses DLedger, where batches are not safe; send single messages")
	verdict.Retry = producerpool.RetryPipelined
	return verdict
}
