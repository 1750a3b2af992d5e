package wire

import (
	"encoding/json"
	"errors"
	"fmt"
)

// A Route is the body of the reply to RequestRoute.
type Route struct {
	Brokers []BrokerData `json:"brokerDatas"`
	// OrderConf fixes the queues and their order, as in "broker-a:8;broker-b:8".
	OrderConf string      `json:"orderTopicConf,omitempty"`
	Queues    []QueueData `json:"queueDatas"`
	// Mappings is set for a static topic, by broker name.
	Mappings map[string]QueueMapping `json:"topicQueueMappingByBroker,omitempty"`
}

// BrokerData describes one broker group.
type BrokerData struct {
	// Addresses holds host:port by broker id.
	Addresses map[int64]string `json:"brokerAddrs"`
	Name      string           `json:"brokerName"`
	Cluster   string           `json:"cluster"`
	// ActingMaster lets a slave appear under MasterID, without write permission, while the master is away.
	ActingMaster bool `json:"enableActingMaster,omitempty"`
}

// QueueData describes a topic's queues on one broker group.
type QueueData struct {
	Broker      string `json:"brokerName"`
	Perm        int    `json:"perm"`
	ReadQueues  int    `json:"readQueueNums"`
	SysFlag     int    `json:"topicSysFlag"`
	WriteQueues int    `json:"writeQueueNums"`
}

// A QueueMapping says which queues of a static topic one broker group holds.
type QueueMapping struct {
	Broker string `json:"bname"`
	// Queues holds physical ids by logical id.
	Queues      map[int]int `json:"currIdMap"`
	Epoch       int64       `json:"epoch"`
	Scope       string      `json:"scope,omitempty"`
	Topic       string      `json:"topic"`
	TotalQueues int         `json:"totalQueues"`
}

// ClusterInfo is the body of the reply to RequestClusterInfo.
type ClusterInfo struct {
	Brokers map[string]BrokerData `json:"brokerAddrTable"`
	// Clusters holds broker names by cluster name.
	Clusters map[string][]string `json:"clusterAddrTable"`
}

// ParseRoute decodes a route, whether or not its integer keys are quoted.
func ParseRoute(body []byte) (*Route, error) {
	var r Route
	if err := json.Unmarshal(rewriteIntegerKeys(body, `"`), &r); err != nil {
		return nil, fmt.Errorf("undecodable route: %w", err)
	}
	if r.Queues == nil && r.Brokers == nil {
		return nil, errors.New("undecodable route: it has neither queueDatas nor brokerDatas")
	}
	return &r, nil
}

// ParseClusterInfo decodes a list of brokers, whether or not its integer keys are quoted.
func ParseClusterInfo(body []byte) (*ClusterInfo, error) {
	var info ClusterInfo
	if err := json.Unmarshal(rewriteIntegerKeys(body, `"`), &info); err != nil {
		return nil, fmt.Errorf("undecodable list of brokers: %w", err)
	}
	return &info, nil
}

// UnquoteIntegerKeys turns standard JSON into the dialect of older servers: {"0":"a"} into {0:"a"}.
func UnquoteIntegerKeys(standard []byte) []byte { return rewriteIntegerKeys(standard, "") }

// rewriteIntegerKeys puts quote, and nothing else, round every integer that a colon follows.
func rewriteIntegerKeys(in []byte, quote string) []byte {
	out := make([]byte, 0, len(in)+16)
	for len(in) > 0 {
		n := tokenLength(in)
		token, bare := in[:n], in[:n]
		in = in[n:]
		if n > 2 && token[0] == '"' {
			bare = token[1 : n-1]
		}
		if integerLength(bare) == len(bare) && startsWithColon(in) {
			out = append(append(append(out, quote...), bare...), quote...)
		} else {
			out = append(out, token...)
		}
	}
	return out
}

// tokenLength measures the string, integer or other single byte that b begins with.
func tokenLength(b []byte) int {
	if b[0] != '"' {
		return max(1, integerLength(b))
	}
	for i := 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(b)
}

func integerLength(b []byte) int {
	n := 0
	for n < len(b) && ('0' <= b[n] && b[n] <= '9' || n == 0 && b[n] == '-') {
		n++
	}
	return n
}

func startsWithColon(b []byte) bool {
	for _, c := range b {
		if c > ' ' {
			return c == ':'
		}
	}
	return false
}
