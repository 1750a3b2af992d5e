package testcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/embedded"
	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/loopback"
	"mqgateway/internal/wait"
)

// AnyCode stands for every request code in Intercept and Requests.
const AnyCode = -1

const (
	reorderDelay   = 2 * time.Millisecond
	acceptPause    = 50 * time.Millisecond
	maxCountedCode = 4095
)

// Server is what brokers, NameServers and the Proxy have in common: a port, and the faults that a test can cause.
type Server struct {
	cluster *Cluster
	// handle returns nil to leave the request unanswered.
	handle func(*Request) *wire.Frame
	// updateRoutes is called when the server starts or stops.
	updateRoutes func(up bool)
	hookMu       sync.Mutex // hooks run one at a time

	mu             sync.Mutex
	address        string
	run            *run          // nil while stopped
	thawed         chan struct{} // nil unless frozen
	hooks          map[int]Hook
	requests       map[int]int
	open, accepted int
	reorder        bool
}

// A run lasts from one Start to the next Stop, which ends its context.
type run struct {
	ctx      context.Context
	stop     context.CancelFunc
	listener net.Listener
	workers  sync.WaitGroup
}

func (s *Server) init(c *Cluster, handle func(*Request) *wire.Frame, updateRoutes func(up bool)) {
	s.cluster, s.handle, s.updateRoutes, s.address = c, handle, updateRoutes, loopback.AnyPort
	s.hooks, s.requests = map[int]Hook{}, map[int]int{}
	c.servers = append(c.servers, s)
}

// Address returns where the server listens, or last listened.
func (s *Server) Address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.address
}

func (s *Server) running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.run != nil
}

// Start brings a stopped server back on its port. A broker has kept its topics and messages, and
// is in the routes at once.
func (s *Server) Start() error { return s.startAt(s.Address()) }

// StartOnNewPort is like Start, but leaves the old port closed.
func (s *Server) StartOnNewPort() error { return s.startAt(loopback.AnyPort) }

func (s *Server) startAt(address string) error {
	r, err := s.listen(address)
	if err != nil {
		return err
	}
	s.updateRoutes(true)
	go s.accept(r)
	return nil
}

func (s *Server) listen(address string) (*run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster.ctx.Err() != nil {
		return nil, errors.New("it is closed")
	}
	if s.run != nil {
		return nil, fmt.Errorf("the server at %s is already running", s.address)
	}
	listener, err := s.cluster.network.Listen(address)
	if err != nil {
		return nil, err
	}
	s.address = listener.Addr().String()
	s.run = &run{listener: listener}
	s.run.ctx, s.run.stop = context.WithCancel(s.cluster.ctx)
	s.run.workers.Add(1) // the accept loop, counted before anyone can call Stop
	return s.run, nil
}

// Stop closes the port and all connections, and forgets requests not yet carried out.
// A broker leaves the routes.
func (s *Server) Stop() {
	s.updateRoutes(false)
	s.Crash()
}

// Crash is like Stop, but the NameServers do not notice: routes still name the closed port.
func (s *Server) Crash() {
	s.mu.Lock()
	r := s.run
	if r == nil {
		s.mu.Unlock()
		return
	}
	r.stop()
	_ = r.listener.Close()
	s.run, s.thawed = nil, nil
	s.mu.Unlock()
	r.workers.Wait()
}

// Freeze acts like SIGSTOP: the server stays in routes and accepts connections, but reads nothing.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thawed == nil {
		s.thawed = make(chan struct{})
	}
}

// Thaw carries out what was sent meanwhile, even for clients that have hung up.
func (s *Server) Thaw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thawed != nil {
		close(s.thawed)
		s.thawed = nil
	}
}

// Intercept hands requests of one code to hook, in place of any earlier hook. A nil hook ends that.
// The hook for AnyCode gets the codes that have none of their own.
func (s *Server) Intercept(code int, hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks[code] = hook
}

// Requests counts the requests of one code that the server has ever read, intercepted or not.
func (s *Server) Requests(code int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[code]
}

// Connections counts the connections open now, and those ever accepted.
func (s *Server) Connections() (open, accepted int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open, s.accepted
}

func (s *Server) countConnections(open, accepted int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open, s.accepted = s.open+open, s.accepted+accepted
}

func (s *Server) accept(r *run) {
	defer r.workers.Done()
	for r.ctx.Err() == nil {
		if conn, err := r.listener.Accept(); err == nil {
			r.workers.Go(func() { s.serve(r, conn) })
		} else {
			_ = wait.For(r.ctx, acceptPause) // The server has stopped, or has no file descriptor free.
		}
	}
}

// awake waits while the server is frozen, and reports whether it still runs.
func (s *Server) awake(r *run) bool {
	s.mu.Lock()
	thawed := s.thawed
	s.mu.Unlock()
	return pause{until: thawed}.wait(r.ctx)
}

// after calls do at once if there is no pause, and otherwise on another goroutine.
func (s *Server) after(r *run, p pause, do func()) {
	if p == (pause{}) {
		do()
		return
	}
	r.workers.Go(func() {
		if p.wait(r.ctx) && s.awake(r) {
			do()
		}
	})
}

// freezable reads from a connection only while its server is awake.
type freezable struct {
	server *Server
	run    *run
	conn   net.Conn
}

func (f freezable) Read(b []byte) (int, error) {
	if !f.server.awake(f.run) {
		return 0, net.ErrClosed
	}
	return f.conn.Read(b)
}

// serve ends at an undecodable frame with no reply, as a real server does.
func (s *Server) serve(r *run, conn net.Conn) {
	s.countConnections(1, 1)
	defer s.countConnections(-1, 0)
	defer conn.Close()
	defer context.AfterFunc(r.ctx, func() { _ = conn.Close() })()
	frames := wire.NewReader(freezable{s, r, conn}, wire.MaxFrameBytes)
	for {
		frame, err := frames.Read()
		if err != nil || !s.awake(r) {
			return
		}
		if frame.IsReply() {
			continue
		}
		request := &Request{embedded.NewRequest(frame, conn)}
		action := s.decide(request)
		s.after(r, action.before, func() {
			reply := new(action.reply)
			if !action.skip {
				reply = s.handle(request)
			}
			s.after(r, action.between, func() { s.finish(conn, request, reply, action) })
		})
		if action.ending == hangUp && action.before == (pause{}) && action.between == (pause{}) {
			return // Leave the requests behind it unread.
		}
	}
}

func (s *Server) decide(request *Request) Action {
	s.mu.Lock()
	s.requests[AnyCode]++
	if request.Code >= 0 && request.Code <= maxCountedCode {
		s.requests[request.Code]++
	}
	hook := s.hooks[request.Code]
	if hook == nil {
		hook = s.hooks[AnyCode]
	}
	overtaken := s.reorder && request.IsSend() && s.requests[request.Code]%2 == 1
	s.mu.Unlock()

	var action Action
	if hook != nil {
		s.hookMu.Lock()
		defer s.hookMu.Unlock()
		action = hook(request)
	}
	if overtaken {
		action.before.duration += reorderDelay
	}
	return action
}

func (s *Server) finish(conn net.Conn, request *Request, reply *wire.Frame, action Action) {
	switch action.ending {
	case noReply:
		return
	case hangUp:
		_ = conn.Close()
		return
	case rawBytes:
		_, _ = conn.Write(action.reply.Body)
		return
	case otherCode:
		if reply != nil && reply.Code == wire.ReplySuccess {
			reply.Code, reply.Remark = action.reply.Code, action.reply.Remark
		}
	case usualReply:
	}
	s.cluster.Answer(conn, request.Request, reply)
}
