package wire

import "strings"

// The broker settings that change what a reply means.
const (
	SettingDelayLevels    = "messageDelayLevel"
	SettingMaxTimer       = "timerMaxDelaySec"
	SettingTimers         = "timerWheelEnable"
	SettingDLedger        = "enableDLegerCommitLog"
	SettingController     = "enableControllerMode"
	SettingQueryLimit     = "maxMsgsNumBatch"
	SettingIndex          = "messageIndexEnable"
	SettingIndexFileRead  = "indexFileReadEnable"
	SettingIndexFileWrite = "indexFileWriteEnable"
	SettingIndexRocksDB   = "indexRocksDBEnable"
)

// The broker settings for transactions, recall and trace. Times are in milliseconds.
const (
	SettingRejectTransactions = "rejectTransactionMessage"
	SettingCheckInterval      = "transactionCheckInterval"
	SettingCheckAfter         = "transactionTimeOut"
	SettingMaxChecks          = "transactionCheckMax"
	SettingRecall             = "recallMessageEnable"
	SettingTraceTopic         = "traceTopicEnable"
)

// ParseSettings reads the body of the reply to RequestBrokerConfig: lines of NAME=VALUE, with nothing escaped.
func ParseSettings(body []byte) map[string]string {
	settings := make(map[string]string)
	for line := range strings.Lines(string(body)) {
		if name, value, ok := strings.Cut(line, "="); ok {
			settings[name] = strings.TrimSpace(value)
		}
	}
	return settings
}

// The attributes of a 5.x topic, and the values that matter to a producer.
const (
	AttributeCleanup = "cleanup.policy"
	CleanupCompact   = "COMPACTION"

	AttributeType   = "message.type"
	TypeNormal      = "NORMAL"
	TypeFIFO        = "FIFO"
	TypeDelay       = "DELAY"
	TypeTransaction = "TRANSACTION"
	TypeMixed       = "MIXED"
	TypeUnspecified = "UNSPECIFIED"
)

// TopicSettings is the body of the reply to RequestTopicConfig.
type TopicSettings struct {
	Attributes map[string]string `json:"attributes"`
}

// ParseTopicSettings decodes a topic's settings, whether or not their integer keys are quoted.
func ParseTopicSettings(body []byte) (*TopicSettings, error) {
	return parseBody[TopicSettings]("topic settings", body)
}
