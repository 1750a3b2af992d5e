package wire

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The properties of a half message.
const (
	PropertyTransactional = "TRAN_MSG"
	PropertyGroup         = "PGROUP"
	PropertyCheckCount    = "TRANSACTION_CHECK_TIMES"
)

// The fields of RequestEndTransaction and RequestCheckTransaction.
const (
	EndGroup       = "producerGroup"
	EndQueueOffset = "tranStateTableOffset"
	EndLogOffset   = "commitLogOffset"
	// EndDecision is SysFlagCommitted or SysFlagRolledBack.
	EndDecision = "commitOrRollback"
)

// HalfTopic is where a broker keeps half messages.
const HalfTopic = "RMQ_SYS_TRANS_HALF_TOPIC"

// A Heartbeat is the body of RequestHeartbeat. It makes the connection one of those that get the groups' checks.
type Heartbeat struct {
	ClientID  string          `json:"clientID"`
	Producers []ProducerGroup `json:"producerDataSet"`
}

// A ProducerGroup is an entry of a Heartbeat.
type ProducerGroup struct {
	Name string `json:"groupName"`
}

// LogOffsetOf is the reverse of OffsetID.
func LogOffsetOf(offsetID string) (int64, error) {
	const digits = 16
	offset, err := strconv.ParseUint(offsetID[max(0, len(offsetID)-digits):], 16, 63)
	if err != nil || len(offsetID) <= digits {
		return 0, fmt.Errorf("msgId is %.80q, which has no offset", offsetID)
	}
	return int64(offset), nil
}

// FieldRecallHandle is in the reply to a send with a timer, and in RequestRecall.
const FieldRecallHandle = "recallHandle"

// A RecallHandle names a message with a timer.
type RecallHandle struct {
	Topic, Broker string
	// Until is when the broker stops taking recalls, in milliseconds since the epoch.
	Until int64
	ID    string
}

// String returns the handle as a broker writes it.
func (h RecallHandle) String() string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d %s", h.Topic, h.Broker, h.Until, h.ID))
}

// ParseRecallHandle takes a handle with or without its padding.
func ParseRecallHandle(text string) (RecallHandle, error) {
	plain, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	parts := strings.Split(string(plain), " ")
	if err != nil || len(parts) != 5 || parts[0] != "v1" || parts[4] == "" {
		return RecallHandle{}, errors.New("it is not a recall handle")
	}
	until, err := strconv.ParseInt(parts[3], 10, 64)
	return RecallHandle{Topic: parts[1], Broker: parts[2], Until: until, ID: parts[4]}, err
}
