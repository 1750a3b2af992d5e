package fakepulsar

import (
	"net"

	"mqgateway/internal/backend/pulsar/wire"
)

// An Action is what a broker does with a request. The zero value serves it.
type Action struct {
	// Ignore leaves the request undone, Mute loses its reply, and HangUp then closes the connection.
	Ignore, Mute, HangUp bool
	// Refusal is the reply to a Send, whether it is ignored or not.
	Refusal *wire.Refusal
}

// A Broker keeps its address across restarts.
type Broker struct {
	cluster   *Cluster
	address   string
	listener  net.Listener // nil while it is down
	conns     map[*conn]bool
	intercept func(*wire.Frame) Action
	thawed    chan struct{} // nil unless it is frozen
}

// Address is host:port.
func (b *Broker) Address() string {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	return b.address
}

// Start undoes Kill.
func (b *Broker) Start() error {
	c := b.cluster
	listener, err := c.config.Listen(b.Address())
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b.listener, b.address = listener, listener.Addr().String()
	c.running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			c.running.Go(func() { b.serve(socket, listener) })
		}
	})
	return nil
}

// Kill ends all connections. Look-ups still name the broker, until its topics are unloaded.
func (b *Broker) Kill() {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	if b.listener != nil {
		_ = b.listener.Close()
	}
	for conn := range b.conns {
		_ = conn.socket.Close()
	}
	b.listener = nil
	clear(b.conns)
	b.thaw()
}

// Freeze makes the broker serve nothing until Thaw.
func (b *Broker) Freeze() {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	if b.thawed == nil {
		b.thawed = make(chan struct{})
	}
}

// Thaw undoes Freeze.
func (b *Broker) Thaw() {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	b.thaw()
}

func (b *Broker) thaw() {
	if b.thawed != nil {
		close(b.thawed)
	}
	b.thawed = nil
}

// Intercept shows decide each request. It must not call the cluster. Nil ends that.
func (b *Broker) Intercept(decide func(*wire.Frame) Action) {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	b.intercept = decide
}

// OnNext applies the actions to the next requests of that type, one each.
func (b *Broker) OnNext(t wire.Type, actions ...Action) {
	b.Intercept(func(f *wire.Frame) (action Action) {
		if f.Type == t && len(actions) > 0 {
			action, actions = actions[0], actions[1:]
		}
		return action
	})
}

// Challenge asks every connection for its token again.
func (b *Broker) Challenge() {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	for conn := range b.conns {
		conn.tell(wire.AuthChallenge, nil)
	}
}

func (b *Broker) serve(socket net.Conn, listener net.Listener) {
	c := &conn{broker: b, socket: socket, wake: make(chan struct{}, 1), producers: map[int64]*producer{}, consumers: map[int64]*consumer{}, sought: map[string]wire.Position{}}
	mu := &b.cluster.mu
	mu.Lock()
	b.conns[c] = true
	b.cluster.running.Go(c.write)
	for in := wire.NewReader(socket); b.listener == listener && !c.closing; {
		mu.Unlock()
		frame, err := in.Read()
		mu.Lock()
		for thawed := b.thawed; thawed != nil; thawed = b.thawed {
			mu.Unlock()
			<-thawed
			mu.Lock()
		}
		if c.closing = err != nil || b.listener != listener; !c.closing {
			c.act(frame)
		}
	}
	delete(b.conns, c)
	close(c.wake)
	mu.Unlock()
}
