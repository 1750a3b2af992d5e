package conformance

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"mqgateway/internal/backend/rocketmq/wire"
)

// Any broker answers GET_MAX_OFFSET, which is how a client learns its version.
func replyHeaders(s *session) {
	for _, format := range []wire.Format{wire.JSON, wire.Binary} {
		for address, f := range map[string]*wire.Frame{
			s.nameServer:       request(wire.RequestRoute, "topic", wire.TemplateTopic),
			s.brokers[brokerA]: request(wire.RequestMaxOffset, "topic", wire.TemplateTopic, "queueId", 0),
		} {
			f.Format = format
			reply := s.ok(s.call(address, f))
			equal(s, "version", reply.Version, s.Version)
			equal(s, "format", reply.Format, byLine(s.Target, format, wire.JSON))
		}
	}
}

func unknownRequests(s *session) {
	s.refused(s.ask(request(9999)), wire.ReplyNotSupported, "request type 9999 not supported")
	s.refused(s.ask(request(wire.RequestRoute, "topic", s.topic)), wire.ReplyNotSupported, "not supported")
	if s.is5x() {
		s.refused(s.call(s.nameServer, request(9999)), wire.ReplyNotSupported, "request type 9999 not supported")
		return
	}

	// A 4.9 NameServer ignores what it does not know, and goes on serving the connection.
	unknown, known := request(9999), request(wire.RequestClusterInfo)
	unknown.Opaque, known.Opaque = 1, 2
	socket := s.write(s.nameServer, unknown, known)
	replies := wire.NewReader(socket, wire.MaxFrameBytes)
	first, err := replies.Read()
	s.check(err)
	equal(s, "the first reply's opaque", first.Opaque, 2)
	s.check(socket.SetReadDeadline(time.Now().Add(200 * time.Millisecond)))
	if late, err := replies.Read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		s.Errorf("got %+v and %v, want silence", late, err)
	}
}

func oneWay(s *session) {
	s.createTopic(1)
	unanswered := s.single("one way")
	unanswered.Flag, unanswered.Opaque = wire.FlagOneWay, 1
	socket := s.write(s.brokers[brokerA], unanswered)
	equal(s, "bodies", bodies(s.read(0, 1)), []string{"one way"})

	answered := s.single("two ways")
	answered.Opaque = 2
	encoded, err := wire.AppendFrame(nil, answered)
	s.check(err)
	_, err = socket.Write(encoded)
	s.check(err)
	first, err := wire.NewReader(socket, wire.MaxFrameBytes).Read()
	s.check(err)
	equal(s, "the first reply's opaque", first.Opaque, 2)
}

func oversizedFrame(s *session) {
	socket := s.write(s.brokers[brokerA])
	_, err := socket.Write([]byte{0x01, 0, 0, 1, 1, 0, 0, 21, 0, 0, 0, 0, 0, 0, 0, 0}) // 16 MiB + 1
	s.check(err)
	if n, err := socket.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		s.Errorf("read %d bytes and %v, want a closed connection", n, err)
	}
}

func frozenBroker(s *session, broker Freezer) {
	s.createTopic(1)
	func() {
		s.check(broker.Freeze())
		defer func() { s.check(broker.Thaw()) }()
		s.check(s.write(s.brokers[brokerA], s.single("abandoned")).Close())
		equal(s, "brokers in the route", len(s.shares(s.topic)), 1)
	}()
	equal(s, "bodies", bodies(s.read(0, 1)), []string{"abandoned"})
}
