package backend

import "fmt"

// A Server is one row of the status page.
type Server struct {
	Name    string      `json:"name"`
	Address string      `json:"address"`
	State   ServerState `json:"state"`
}

// A ServerState is what a client last saw of a server.
type ServerState string

// A broker is dialled only for a send, so NotConnected is not a fault.
const (
	Answering    ServerState = "answering"
	NotAnswering ServerState = "not answering"
	NoAnswerYet  ServerState = "no answer yet"
	Connected    ServerState = "connected"
	Connecting   ServerState = "connecting"
	Unreachable  ServerState = "unreachable"
	NotConnected ServerState = "not connected"
)

// A Finding is one line of `gateway doctor`.
type Finding struct {
	Result        Result
	Subject, Text string
}

// A Result is how a check ended.
type Result string

// The results, as they are printed.
const (
	Passed  Result = "ok"
	Warning Result = "warn"
	Failed  Result = "FAIL"
	Skipped Result = "skip"
)

// For returns a Finding with this result. The text of a failure should say how to fix it.
func (r Result) For(subject, format string, args ...any) Finding {
	return Finding{r, subject, fmt.Sprintf(format, args...)}
}
