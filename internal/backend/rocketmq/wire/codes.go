// Package wire is RocketMQ's protocol, as clients and servers share it: frames, a connection that
// carries many requests at once, and the encodings of messages and routes.
package wire

// Request codes.
const (
	RequestPull             = 11
	RequestQueryMessage     = 12
	RequestCreateTopic      = 17
	RequestBrokerConfig     = 26
	RequestOffsetAtTime     = 29
	RequestMaxOffset        = 30
	RequestMinOffset        = 31
	RequestViewMessage      = 33
	RequestHeartbeat        = 34
	RequestEndTransaction   = 37
	RequestCheckTransaction = 39
	RequestRoute            = 105
	RequestClusterInfo      = 106
	RequestWipeWritePerm    = 205
	RequestTopicList        = 206
	RequestDeleteInBroker   = 215
	RequestDeleteInRoutes   = 216
	RequestSend             = 310
	RequestSendBatch        = 320
	RequestAddWritePerm     = 327
	RequestTopicConfig      = 351
	RequestRecall           = 370
)

// Reply codes.
const (
	ReplySuccess             = 0
	ReplySystemError         = 1
	ReplySystemBusy          = 2
	ReplyNotSupported        = 3
	ReplyFlushDiskTimeout    = 10
	ReplySlaveNotAvailable   = 11
	ReplyFlushSlaveTimeout   = 12
	ReplyMessageIllegal      = 13
	ReplyServiceNotAvailable = 14
	ReplyNoBrokerName        = 15
	ReplyNoPermission        = 16
	ReplyTopicNotExist       = 17
	ReplyPullNotFound        = 19
	ReplyPullRetry           = 20
	ReplyPullOffsetMoved     = 21
	ReplyQueryNotFound       = 22
	ReplyGroupNotExist       = 26
	ReplyInvalidParameter    = 29
	ReplyNotLeaderForQueue   = 501
	ReplyIllegalOperation    = 604
	ReplyGoAway              = 1500
)

// Release numbers, as frames carry them.
const (
	Version494 = 401
	Version497 = 407
	Version500 = 413
	Version532 = 477
	Version533 = 479
)

// The fields of RequestSend and RequestSendBatch.
const (
	SendGroup          = "a"
	SendTopic          = "b"
	SendTemplate       = "c"
	SendTemplateQueues = "d"
	SendQueue          = "e"
	SendSysFlag        = "f"
	SendBornAt         = "g"
	SendFlag           = "h"
	SendProperties     = "i"
	SendBatch          = "m"
	SendBroker         = "n"
)

// Fields of other requests and replies.
const (
	// FieldBroker tells a Proxy where to pass a request on to, as SendBroker does for a send.
	FieldBroker  = "bname"
	FieldTraceOn = "TRACE_ON"
)

// The bits of a message's sysFlag.
const (
	SysFlagCompressed  = 0x001
	SysFlagPrepared    = 0x004
	SysFlagCommitted   = 0x008
	SysFlagRolledBack  = 0x00C
	SysFlagBornHostV6  = 0x010
	SysFlagStoreHostV6 = 0x020
	SysFlagCodecMask   = 0x700
)

// The bits of a topic's permission.
const (
	PermInherit = 1
	PermWrite   = 2
	PermRead    = 4
)

// TemplateTopic is the topic from which a broker makes the ones that it does not know.
const TemplateTopic = "TBW102"

// TraceTopic holds the records of message traces. A broker has it if its traceTopicEnable is set.
const TraceTopic = "RMQ_SYS_TRACE_TOPIC"

// MasterID is the master's key in BrokerData.Addresses.
const MasterID = 0
