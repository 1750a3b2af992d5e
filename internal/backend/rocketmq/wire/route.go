package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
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
	// ActingMaster lets a slave appear under MasterID, without write permission, while the master is down.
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
	// Queues holds physical ids by logical id.
	Queues      map[int]int `json:"currIdMap"`
	Epoch       int64       `json:"epoch"`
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
	r, err := parseBody[Route]("route", body)
	if err == nil && r.Queues == nil && r.Brokers == nil {
		return nil, errors.New("undecodable route: it has neither queueDatas nor brokerDatas")
	}
	return r, err
}

// ParseClusterInfo decodes a list of brokers, whether or not its integer keys are quoted.
func ParseClusterInfo(body []byte) (*ClusterInfo, error) {
	return parseBody[ClusterInfo]("list of brokers", body)
}

func parseBody[T any](what string, body []byte) (*T, error) {
	if !json.Valid(body) { // The rewrite takes longer than the decoding.
		body = rewriteIntegerKeys(body, `"`)
	}
	var value T
	if err := json.Unmarshal(body, &value); err != nil {
		return nil, fmt.Errorf("undecodable %s: %w", what, err)
	}
	return &value, nil
}

// UnquoteIntegerKeys turns standard JSON into the dialect of older servers: {"0":"a"} into {0:"a"}.
func UnquoteIntegerKeys(standard []byte) []byte { return rewriteIntegerKeys(standard, "") }

// integerKeyOrString also matches whole strings, so that nothing inside one is taken for a key.
var integerKeyOrString = regexp.MustCompile(`(?:"-?\d+"|-?\d+)\s*:|"(?:[^"\\]|\\.)*"?`)

// rewriteIntegerKeys puts quote, and nothing else, round every integer that a colon follows.
func rewriteIntegerKeys(in []byte, quote string) []byte {
	return integerKeyOrString.ReplaceAllFunc(in, func(match []byte) []byte {
		if match[len(match)-1] != ':' {
			return match
		}
		key := bytes.TrimRight(match, ": \t\r\n")
		return slices.Concat([]byte(quote), bytes.Trim(key, `"`), []byte(quote), match[len(key):])
	})
}
