// Package heaptest lets a test bound what hostile input makes a parser allocate.
package heaptest

import "runtime/metrics"

// Allocated returns the bytes that do takes from the heap.
func Allocated(do func()) int {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	do()
	metrics.Read(sample)
	return int(sample[0].Value.Uint64() - before)
}
