package contract

import (
	"fmt"
	"strings"

	"mqgateway/api"
)

func answers(s *session) {
	const count = 1500
	results := s.gateway().post("/stream?reply=each", strings.Join(objects(0, count), "\n"), "").Results
	if len(results) != count+1 || results[count].State != api.StateEnd {
		s.Fatalf("there are %d lines", len(results))
	}
	stored := s.stored(count)
	for i, result := range results[:count] {
		if s.expectAt(stored, result, fmt.Sprint(i)); result.Line != int64(i+1) {
			s.Fatalf("answer %d is for line %d", i+1, result.Line)
		}
	}
	s.expectOrder()
}

func senders(s *session) {
	invalid := s.CreateTopic(s.T, 2)
	g := s.gateway("--format=lines", "--key-from=/host", "--lookup-keys-from=/ids", "--keep-headers=User-Agent", "--on-invalid=divert", "--invalid-topic="+invalid)
	const good, bad = `{"host":"web","ids":["a",7]}`, "\x01no JSON\x02"
	if r := g.post("/stream", good+"\n"+bad+"\n"+good, ""); r.Stored != 2 {
		s.Errorf("got %s", r.text)
	}
	for _, m := range s.stored(2) {
		if m.Key != "web" || m.Body != good || m.Properties["KEYS"] != "a 7" || !strings.HasPrefix(m.Properties["user-agent"], "Go-") {
			s.Errorf("consumers get %+v", m)
		}
	}
	diverted := s.Read(s.T, invalid)
	if len(diverted) != 1 || diverted[0].Body != bad || diverted[0].Properties["GATEWAY_TOPIC"] != s.topic || !strings.Contains(diverted[0].Properties["GATEWAY_ERROR"], "key_from") {
		s.Errorf("the invalid topic has %+v", diverted)
	}
}
