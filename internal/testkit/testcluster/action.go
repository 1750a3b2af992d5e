package testcluster

import (
	"context"
	"strconv"
	"time"

	"mqgateway/internal/backend/rocketmq/embedded"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/wait"
)

// Request is a frame that a server received. Hooks must not change it.
type Request struct{ *embedded.Request }

// Entries returns the messages of a send, single or batch, or nil if the batch is malformed.
func (r *Request) Entries() []wire.Entry {
	if r.IsBatch() {
		entries, _ := wire.ParseEntries(r.Body)
		return entries
	}
	flag, _ := strconv.ParseInt(r.Fields.Get(wire.SendFlag), 10, 32)
	return []wire.Entry{{Flag: int32(flag), Body: r.Body, Properties: []byte(r.Fields.Get(wire.SendProperties))}}
}

// Hook decides what happens to a request. Hooks of one server run one at a time, on the goroutine
// that reads the connection, so a hook must not wait: it returns a delayed Action instead.
// It may call any method of the cluster or its servers but Stop, Crash and Close.
type Hook func(*Request) Action

// Action is what a server does with a request. The zero Action serves it as usual.
type Action struct {
	skip    bool // the request is not carried out
	ending  ending
	reply   wire.Frame
	before  pause
	between pause // after carrying out, before the ending
}

type ending uint8

const (
	usualReply ending = iota
	otherCode
	rawBytes
	noReply
	hangUp
)

type pause struct {
	duration time.Duration
	until    <-chan struct{}
}

// Pass serves the request as usual.
func Pass() Action { return Action{} }

// Reply answers with code and remark, and does not carry the request out.
func Reply(code int, remark string) Action {
	return Action{skip: true, reply: wire.Frame{Code: code, Remark: remark}}
}

// ReplyBody answers with success and this body, such as a route written out by the test.
func ReplyBody(body string) Action { return Action{skip: true, reply: wire.Frame{Body: []byte(body)}} }

// ReplyFields answers with success and these fields, and does not carry the request out.
func ReplyFields(fields wire.Fields) Action {
	return Action{skip: true, reply: wire.Frame{Fields: fields}}
}

// ReplyRaw writes these bytes in place of a frame, and does not carry the request out.
func ReplyRaw(raw string) Action {
	return Action{skip: true, ending: rawBytes, reply: wire.Frame{Body: []byte(raw)}}
}

// Silence neither carries the request out nor answers it.
func Silence() Action { return Action{skip: true, ending: noReply} }

// HangUp closes the connection without carrying the request out.
func HangUp() Action { return Action{skip: true, ending: hangUp} }

// StoreThenReply carries the request out and, if it succeeded, answers with the usual fields under
// another code: 10, 11 or 12, say.
func StoreThenReply(code int, remark string) Action {
	return Action{ending: otherCode, reply: wire.Frame{Code: code, Remark: remark}}
}

// StoreThenSilence carries the request out and loses the reply.
func StoreThenSilence() Action { return Action{ending: noReply} }

// StoreThenHangUp carries the request out and closes the connection.
func StoreThenHangUp() Action { return Action{ending: hangUp} }

// After delays the whole action by d. Later requests overtake it, and it still takes place if
// the client has hung up.
func (a Action) After(d time.Duration) Action {
	a.before.duration = d
	return a
}

// When is like After, but waits until release is closed or yields a value.
func (a Action) When(release <-chan struct{}) Action {
	a.before.until = release
	return a
}

// ReplyAfter carries the request out at once and delays only the reply, by d.
func (a Action) ReplyAfter(d time.Duration) Action {
	a.between.duration = d
	return a
}

// Always is the hook that treats every request alike.
func Always(a Action) Hook { return func(*Request) Action { return a } }

// Times is the hook that applies a to the first n requests and passes the rest. Each server needs
// its own.
func Times(n int, a Action) Hook {
	return func(*Request) Action {
		if n <= 0 {
			return Pass()
		}
		n--
		return a
	}
}

// wait reports whether the pause ended before ctx did.
func (p pause) wait(ctx context.Context) bool {
	if p.duration > 0 && wait.For(ctx, p.duration) != nil {
		return false
	}
	if p.until != nil {
		select {
		case <-p.until:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
