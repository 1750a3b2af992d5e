package rocketmq

import (
	"math/bits"
	"sync"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/producerpool"
)

// A sendBuffer is the reusable memory in which one request is put together.
type sendBuffer struct {
	fields     [16]wire.Field
	properties []byte
	body       []byte
}

// A sendBufferPool keeps buffers apart by size. A small send that awaits a slow broker must not hold
// the buffer that a large batch once needed.
type sendBufferPool struct {
	// bySize[n] has room for a body of under 1<<n bytes.
	bySize [21]sync.Pool
}

func (p *sendBufferPool) get(bodyBytes int) *sendBuffer {
	class := bits.Len(uint(bodyBytes))
	if class >= len(p.bySize) {
		return &sendBuffer{body: make([]byte, 0, bodyBytes)}
	}
	if d, ok := p.bySize[class].Get().(*sendBuffer); ok {
		return d
	}
	return &sendBuffer{body: make([]byte, 0, 1<<class-1)}
}

func (p *sendBufferPool) put(d *sendBuffer) {
	if class := bits.Len(uint(cap(d.body))); class < len(p.bySize) {
		clear(d.fields[:])
		p.bySize[class].Put(d)
	}
}

// batchBytes is the most that compose copies into a sendBuffer's body.
func batchBytes(b *producerpool.Batch) (size int) {
	if len(b.Messages) == 1 {
		return 0
	}
	for _, m := range b.Messages {
		size += wire.EntryOverhead + len(m.Encoded().Body) + len(m.Encoded().Metadata) + sendRoom(m, false)
	}
	return size
}
