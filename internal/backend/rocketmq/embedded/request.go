package embedded

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Request is a frame that a server received.
type Request struct {
	*wire.Frame
	conn     net.Conn
	from, to netip.AddrPort
	badField error // the first field that number could not read
}

// NewRequest returns the request that arrived as a frame on conn.
func NewRequest(frame *wire.Frame, conn net.Conn) *Request {
	// Only TCP addresses occur. Any other would be stored as 0.0.0.0:0.
	from, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	to, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	return &Request{Frame: frame, conn: conn, from: from, to: to}
}

// IsSend is true for single sends and batches.
func (r *Request) IsSend() bool {
	return r.Code == wire.RequestSend || r.Code == wire.RequestSendBatch
}

// Topic returns the topic that the request is about, if any.
func (r *Request) Topic() string {
	if r.IsSend() {
		return r.Fields.Get(wire.SendTopic)
	}
	return r.Fields.Get("topic")
}

// IsBatch reports whether a send's body is a list of entries.
func (r *Request) IsBatch() bool { return r.Fields.Get(wire.SendBatch) == "true" }

// number reads a required field of that many bits. The caller checks badField afterwards.
func (r *Request) number(name string, bits int) int64 {
	n, err := strconv.ParseInt(r.Fields.Get(name), 10, bits)
	if err != nil && r.badField == nil {
		r.badField = fmt.Errorf("field %s: %w", name, err)
	}
	return n
}

func (r *Request) int(name string) int     { return int(r.number(name, 32)) }
func (r *Request) int64(name string) int64 { return r.number(name, 64) }

func (r *Request) refuseBadField() *wire.Frame {
	return refusal(wire.ReplySystemError, "java.lang.NullPointerException: %v", r.badField)
}

func refusal(code int, format string, args ...any) *wire.Frame {
	return &wire.Frame{Code: code, Remark: fmt.Sprintf(format, args...)}
}

func unsupported(r *Request) *wire.Frame {
	return refusal(wire.ReplyNotSupported, " request type %d not supported", r.Code)
}

func unimplemented(feature string) *wire.Frame {
	return refusal(wire.ReplyNotSupported, "the embedded cluster does not implement %s; use a real broker", feature)
}

func success(fields ...wire.Field) *wire.Frame { return &wire.Frame{Fields: fields} }

func numberField[N int | int64](name string, n N) wire.Field {
	return wire.Field{Name: name, Value: strconv.FormatInt(int64(n), 10)}
}
