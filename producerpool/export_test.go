package producerpool

// Shares counts the topic names that the budget keeps a counter for.
func (p *Pool) Shares() (n int) {
	for range p.memory.shares.Range {
		n++
	}
	return n
}

// BufferSlots counts the pointers that the topic's reusable buffers have room for.
func (p *Pool) BufferSlots(name string) int {
	t := p.topic(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	n := cap(t.calls) + cap(t.waiters)
	for _, partition := range t.partitions {
		if partition.attempt != nil {
			n += cap(partition.attempt.items)
		}
	}
	return n
}
