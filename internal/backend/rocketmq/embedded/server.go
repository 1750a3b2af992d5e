package embedded

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// AnyCode stands for every request code in Intercept and Requests.
const AnyCode = -1

const (
	reorderDelay   = 2 * time.Millisecond
	acceptPause    = 50 * time.Millisecond
	maxCountedCode = 4095
)

// role is what tells a broker from a NameServer.
type role interface {
	handle(*Request) *wire.Frame // nil leaves the request unanswered
	started()
	stopping()
}

// Server is what brokers and NameServers have in common: a port, and the faults that can befall it.
type Server struct {
	cluster *Cluster
	role    role
	hookMu  sync.Mutex // hooks run one at a time

	mu       sync.Mutex
	address  string
	run      *run          // nil while stopped
	thawed   chan struct{} // nil unless frozen
	hooks    map[int]Hook
	requests map[int]int
	accepted int
	reorder  bool
}

// run is a server's life from one Start to the next Stop.
type run struct {
	listener net.Listener
	stopped  chan struct{}
	workers  sync.WaitGroup
	conns    map[net.Conn]struct{} // guarded by Server.mu
}

func (s *Server) init(c *Cluster, r role) {
	s.cluster, s.role, s.address = c, r, anyLoopbackPort
	s.hooks, s.requests = map[int]Hook{}, map[int]int{}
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
func (s *Server) StartOnNewPort() error { return s.startAt(anyLoopbackPort) }

func (s *Server) startAt(address string) error {
	r, err := s.listen(address)
	if err != nil {
		return fmt.Errorf("embedded cluster: %w", err)
	}
	s.role.started()
	go func() {
		defer r.workers.Done()
		s.accept(r)
	}()
	return nil
}

func (s *Server) listen(address string) (*run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.cluster.closed:
		return nil, errors.New("it is closed")
	default:
	}
	if s.run != nil {
		return nil, fmt.Errorf("the server at %s is already running", s.address)
	}
	listener, err := s.cluster.config.Network.Listen(address)
	if err != nil {
		return nil, err
	}
	s.address = listener.Addr().String()
	s.run = &run{listener: listener, stopped: make(chan struct{}), conns: map[net.Conn]struct{}{}}
	s.run.workers.Add(1) // the accept loop, counted before anyone can call Stop
	return s.run, nil
}

// Stop closes the port and all connections, and forgets requests not yet carried out.
// A broker leaves the routes.
func (s *Server) Stop() {
	s.role.stopping()
	s.Crash()
}

// Crash is like Stop, but the NameServers do not notice: routes go on naming the closed port.
func (s *Server) Crash() {
	s.mu.Lock()
	r := s.run
	if r == nil {
		s.mu.Unlock()
		return
	}
	close(r.stopped)
	_ = r.listener.Close()
	conns := r.takeConnections()
	s.run, s.thawed = nil, nil
	s.mu.Unlock()
	closeAll(conns)
	r.workers.Wait()
}

func (r *run) takeConnections() map[net.Conn]struct{} {
	conns := r.conns
	r.conns = map[net.Conn]struct{}{}
	return conns
}

func closeAll(conns map[net.Conn]struct{}) {
	for conn := range conns {
		_ = conn.Close()
	}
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
	if s.run != nil {
		open = len(s.run.conns)
	}
	return open, s.accepted
}

func (s *Server) accept(r *run) {
	for {
		conn, err := r.listener.Accept()
		if err != nil {
			// Either the server stopped, or it is out of file descriptors for now.
			if !(pause{duration: acceptPause}).wait(r.stopped) {
				return
			}
			continue
		}
		s.mu.Lock()
		if s.run != r {
			s.mu.Unlock()
			_ = conn.Close()
			return
		}
		r.conns[conn] = struct{}{}
		s.accepted++
		s.mu.Unlock()
		r.workers.Go(func() { s.serve(r, conn) })
	}
}

// awake waits while the server is frozen, and reports whether it still runs.
func (s *Server) awake(r *run) bool {
	s.mu.Lock()
	thawed, running := s.thawed, s.run == r
	s.mu.Unlock()
	return running && pause{until: thawed}.wait(r.stopped)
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
	defer func() {
		s.mu.Lock()
		delete(r.conns, conn)
		s.mu.Unlock()
		_ = conn.Close()
	}()
	from, to := hostOf(conn.RemoteAddr()), hostOf(conn.LocalAddr())
	frames := wire.NewReader(freezable{s, r, conn}, wire.MaxFrameBytes)
	for {
		frame, err := frames.Read()
		if err != nil || !s.awake(r) {
			return
		}
		if frame.IsReply() {
			continue
		}
		request := &Request{Frame: frame, from: from, to: to}
		action := s.decide(request)
		if action.before != (pause{}) {
			r.workers.Go(func() {
				if action.before.wait(r.stopped) && s.awake(r) {
					s.act(r, conn, request, action)
				}
			})
			continue
		}
		s.act(r, conn, request, action)
		if action.ending == hangUp && action.between == (pause{}) {
			return // leave the requests behind it unread
		}
	}
}

func hostOf(address net.Addr) netip.AddrPort {
	host, err := netip.ParseAddrPort(address.String())
	if err != nil {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return host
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
	overtaken := s.reorder && request.isSend() && s.requests[request.Code]%2 == 1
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

func (s *Server) act(r *run, conn net.Conn, request *Request, action Action) {
	reply := &wire.Frame{Body: action.body, Fields: action.fields}
	if !action.skip {
		reply = s.role.handle(request)
	}
	if action.between == (pause{}) {
		s.finish(conn, request, reply, action)
		return
	}
	r.workers.Go(func() {
		if action.between.wait(r.stopped) && s.awake(r) {
			s.finish(conn, request, reply, action)
		}
	})
}

// finish ignores failed writes: a server carries on with the requests of a client that has gone.
func (s *Server) finish(conn net.Conn, request *Request, reply *wire.Frame, action Action) {
	switch action.ending {
	case noReply:
		return
	case hangUp:
		_ = conn.Close()
		return
	case rawBytes:
		_, _ = conn.Write(action.body)
		return
	case otherCode:
		if reply != nil && reply.Code == wire.ReplySuccess {
			reply.Code, reply.Remark = action.code, action.remark
		}
	case usualReply:
	}
	if reply == nil || request.IsOneWay() {
		return
	}
	reply.Flag, reply.Opaque, reply.Version = wire.FlagReply, request.Opaque, s.cluster.config.Version
	if !s.cluster.is5x() {
		reply.Format = request.Format
	}
	encoded, err := wire.AppendFrame(nil, reply)
	if err != nil {
		_ = conn.Close()
		return
	}
	_, _ = conn.Write(encoded)
}
