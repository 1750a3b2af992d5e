package wire

import "fmt"

// ProtocolVersion is that of Pulsar 3.0 and later.
const ProtocolVersion = 21

// A Type is the kind of a command.
type Type int32

// The commands that the gateway sends or reads.
const (
	Connect         Type = 2
	Connected       Type = 3
	Subscribe       Type = 4
	Producer        Type = 5
	Send            Type = 6
	SendReceipt     Type = 7
	SendError       Type = 8
	Message         Type = 9
	Flow            Type = 11
	Success         Type = 13
	Failure         Type = 14
	CloseProducer   Type = 15
	CloseConsumer   Type = 16
	ProducerSuccess Type = 17
	Ping            Type = 18
	Pong            Type = 19
	Metadata        Type = 21
	MetadataReply   Type = 22
	Lookup          Type = 23
	LookupReply     Type = 24
	Seek            Type = 28
	LastID          Type = 29
	LastIDReply     Type = 30
	AuthChallenge   Type = 36
	AuthResponse    Type = 37
)

// The fields that several commands share. Stream is the id of a producer or a consumer, in every command about an open one.
const (
	Topic  Field = 1
	Stream Field = 1
)

// The fields of each command, by its name. RequestField gives that of the request id.
const (
	ConnectClient     Field = 1
	ConnectAuthData   Field = 3
	ConnectVersion    Field = 4
	ConnectAuthMethod Field = 5
	ConnectOwner      Field = 6
	ConnectFlags      Field = 10

	ConnectedServer   Field = 1
	ConnectedVersion  Field = 2
	ConnectedMaxBytes Field = 3
	ConnectedFlags    Field = 4

	FlagAuthRefresh             Field = 1
	FlagMetadataWithoutCreating Field = 5

	AuthClient  Field = 1
	AuthContent Field = 2
	AuthVersion Field = 3
	AuthMethod  Field = 1
	AuthData    Field = 2

	// MetadataCreates is true if it is absent.
	MetadataCreates    Field = 6
	MetadataPartitions Field = 1
	MetadataFailed     Field = 3
	MetadataCode       Field = 4
	MetadataText       Field = 5

	LookupAuthoritative Field = 3
	LookupListener      Field = 7

	OwnerURL           Field = 1
	OwnerTLSURL        Field = 2
	OwnerKind          Field = 3
	OwnerAuthoritative Field = 5
	OwnerCode          Field = 6
	OwnerText          Field = 7
	OwnerProxied       Field = 8

	FailureCode Field = 2
	FailureText Field = 3

	ProducerID           Field = 2
	ProducerName         Field = 4
	ProducerSuccessName  Field = 2
	ProducerLastSequence Field = 3

	SendSequence    Field = 2
	SendCount       Field = 3
	ReceiptPosition Field = 3
	SendErrorCode   Field = 3
	SendErrorText   Field = 4

	// SubscribeDurable and SubscribeCreates are true if they are absent.
	SubscribeName       Field = 2
	SubscribeKind       Field = 3
	SubscribeID         Field = 4
	SubscribeDurable    Field = 8
	SubscribeStart      Field = 9
	SubscribeFromOldest Field = 13
	SubscribeCreates    Field = 15

	FlowPermits     Field = 2
	MessagePosition Field = 2
	SeekTime        Field = 4
	LastIDPosition  Field = 1
	LastIDCursor    Field = 3
)

// The values of OwnerKind.
const (
	OwnerRedirect = iota
	OwnerFound
	OwnerFailed
)

// RequestField returns the field that holds the command's request id, or 0.
func (t Type) RequestField() Field {
	switch t {
	case Success, Failure, ProducerSuccess:
		return 1
	case CloseProducer, CloseConsumer, Metadata, MetadataReply, Lookup, Seek, LastID, LastIDReply:
		return 2
	case Producer:
		return 3
	case LookupReply:
		return 4
	case Subscribe:
		return 5
	default:
		return 0
	}
}

// A Code is the kind of a Refusal.
type Code int64

// The codes that the gateway tells apart.
const (
	CodeUnknown          Code = 0
	CodeMetadata         Code = 1
	CodePersistence      Code = 2
	CodeAuthentication   Code = 3
	CodeAuthorization    Code = 4
	CodeNotReady         Code = 6
	CodeQuotaHold        Code = 7
	CodeQuotaException   Code = 8
	CodeChecksum         Code = 9
	CodeTopicNotFound    Code = 11
	CodeTooManyRequests  Code = 14
	CodeTerminated       Code = 15
	CodeProducerBusy     Code = 16
	CodeInvalidTopicName Code = 17
	CodeSchema           Code = 18
	CodeNotAllowed       Code = 22
	CodeFenced           Code = 25
)

// A Refusal is an error that a server has sent.
type Refusal struct { //nolint:errname // It is the name of the reply too.
	Code Code
	Text string
}

func (r *Refusal) Error() string { return fmt.Sprintf("answered error %d, %.400q", r.Code, r.Text) }

// Refusal is nil unless the frame reports an error.
func (f *Frame) Refusal() *Refusal {
	var code, text Field
	switch {
	case f.Type == Failure:
		code, text = FailureCode, FailureText
	case f.Type == SendError:
		code, text = SendErrorCode, SendErrorText
	case f.Type == MetadataReply && f.Bool(MetadataFailed):
		code, text = MetadataCode, MetadataText
	case f.Type == LookupReply && f.Int(OwnerKind) == OwnerFailed: // A proxy answers a failed Metadata so, too.
		code, text = OwnerCode, OwnerText
	default:
		return nil
	}
	return &Refusal{Code(f.Int(code)), f.Text(text)}
}
