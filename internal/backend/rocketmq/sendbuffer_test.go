package rocketmq

import "testing"

func TestASmallSendNeverGetsALargeBuffer(t *testing.T) {
	var pool sendBufferPool
	for _, size := range []int{512 << 10, 0, 4 << 20, 100, 1<<20 - 1, 1 << 20, 4096, 4095, 8191, 4096, 1, 0} {
		d := pool.get(size)
		if room := cap(d.body); room < size || room > 2*size {
			t.Errorf("a body of %d bytes got room for %d", size, room)
		}
		pool.put(d)
	}
}
