package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"

	"mqgateway/e2e/harness"
	"mqgateway/internal/backend/rocketmq/wire"
)

func (r *rig) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	r.closers = append(r.closers, server.Close)
	return server.URL
}

// chance is true about once in n calls, while things are being lost.
func (r *rig) chance(n int) bool { return r.lossy.Load() && rand.IntN(n) == 0 }

func (r *rig) loses(n int) bool {
	lost := r.chance(n)
	if lost {
		r.history.lost.Add(1)
	}
	return lost
}

// post returns nil if there was no reply.
func (r *rig) post(url string, body []byte) *harness.Reply {
	response, err := r.client.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	reply := &harness.Reply{Status: response.StatusCode}
	if reply.Body, err = io.ReadAll(response.Body); err != nil {
		return nil
	}
	return reply
}

// answer breaks the connection if there is no reply, or it is lost.
func answer(w http.ResponseWriter, reply *harness.Reply, lost bool) {
	if reply == nil || lost {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // The other side may have been killed.
}

// relaySteps passes a service's requests to its sidecar. It sends some to another one, and some to all at once.
func (r *rig) relaySteps(pod int) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		id, before, after := path.Base(path.Dir(request.URL.Path)), beforeCommit, afterCommit
		switch path.Base(request.URL.Path) {
		case "messages":
			id, before, after = request.URL.Query().Get("transaction"), beforePrepare, afterPrepare
		case "rollback":
			before, after = "", inRollback
		}
		at := place{pod, rand.IntN(len(r.cluster.Brokers))}
		if err != nil || r.reach(before, at) == application || before != beforePrepare && r.loses(100) {
			panic(http.ErrAbortHandler)
		}

		send := func(pod int) *harness.Reply {
			reply := r.post(r.pods[pod%len(r.pods)].sidecar.API.URL(request.RequestURI), body)
			r.history.noteReply(id, before == beforePrepare, reply)
			return reply
		}
		var repeats sync.WaitGroup
		if r.chance(20) {
			repeats.Go(func() { send(pod + 1) })
			repeats.Go(func() { send(pod + 2) })
		}
		to := pod
		if r.chance(10) {
			to++
		}
		reply := send(to)
		repeats.Wait()
		answer(w, reply, r.reach(after, at) == sidecar || r.loses(200))
	}
}

func (r *rig) relayChecks(pod int) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		at := place{pod, rand.IntN(len(r.cluster.Brokers))}
		if err != nil || r.reach(beforeCheck, at) == sidecar {
			panic(http.ErrAbortHandler)
		}
		r.history.checks.Add(1)
		reply := r.post(r.pods[pod].service.CheckURL(), body)
		answer(w, reply, r.reach(afterCheck, at) == application || r.loses(20))
	}
}

// A brokerProxy follows the sends and commits of one sidecar to one broker.
type brokerProxy struct {
	*rig
	at place
	// awaited holds, by connection and opaque, the *commit that a reply answers, or nil for a send.
	awaited sync.Map
}

type callKey struct {
	sidecar *net.TCPConn
	opaque  int32
}

func (r *rig) startBrokerProxy(at place, address string) (*harness.Proxy, error) {
	p := &brokerProxy{rig: r, at: at}
	return harness.StartProxy(address,
		func(_ context.Context, to, from *net.TCPConn) {
			relayFrames(to, from, func(f *wire.Frame) bool { return p.passRequest(from, f) })
		},
		func(_ context.Context, to, from *net.TCPConn) {
			relayFrames(to, from, func(f *wire.Frame) bool { return p.passReply(to, f) })
		})
}

// relayFrames ends the connection at the first frame that may not pass.
func relayFrames(to, from *net.TCPConn, pass func(*wire.Frame) bool) {
	var encoded []byte
	for frames := wire.NewReader(from, wire.MaxFrameBytes); ; {
		frame, err := frames.Read()
		if err != nil || !pass(frame) {
			return
		}
		if encoded, err = wire.AppendFrame(encoded[:0], frame); err == nil {
			_, err = to.Write(encoded)
		}
		if err != nil {
			return
		}
	}
}

func (p *brokerProxy) passRequest(conn *net.TCPConn, f *wire.Frame) bool {
	if f.Code == wire.RequestSend {
		p.awaited.Store(callKey{conn, f.Opaque}, (*commit)(nil))
	}
	if decision, _ := f.Fields.Int(wire.EndDecision); f.Code != wire.RequestEndTransaction || decision != wire.SysFlagCommitted {
		return true
	}
	if p.reach(endSent, p.at); p.loses(1000) {
		return false
	}
	p.awaited.Store(callKey{conn, f.Opaque}, p.history.noteCommit(f.Fields.Get("msgId"), p.at.pod))
	return true
}

func (p *brokerProxy) passReply(conn *net.TCPConn, f *wire.Frame) bool {
	if !f.IsReply() {
		return true
	}
	value, awaited := p.awaited.LoadAndDelete(callKey{conn, f.Opaque})
	if !awaited {
		return true
	}
	c, s := value.(*commit), endStored
	if c == nil {
		s = halfStored
	}
	if p.reach(s, p.at) == broker || p.loses(1000) {
		return false
	}
	if c != nil {
		c.answered.Store(true)
	}
	return true
}

// A receipt is the part of a sidecar's reply that makes a promise.
type receipt struct{ State, ID, Outcome string }

func parseReceipt(reply *harness.Reply) (r receipt) {
	if reply != nil {
		_ = json.Unmarshal(reply.Body, &r) // What is no JSON promises nothing.
	}
	return r
}
