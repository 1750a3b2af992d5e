// Package api is the gateway's HTTP vocabulary: the fields of a request and their rules,
// the replies, and the catalogue of errors.
package api

import (
	"maps"
	"net/http"
	"slices"
)

// A Code is the kind of a failure. Callers switch on it, never on prose. More may be added.
type Code string

// The catalogue. docs/errors.md says what each code means.
const (
	CodeInvalidRequest        Code = "invalid_request"
	CodeUnsupportedByBroker   Code = "unsupported_by_broker"
	CodeUnauthorized          Code = "unauthorized"
	CodeForbidden             Code = "forbidden"
	CodeTopicNotFound         Code = "topic_not_found"
	CodeNotFound              Code = "not_found"
	CodeMethodNotAllowed      Code = "method_not_allowed"
	CodeRequestTimeout        Code = "request_timeout"
	CodeIdempotencyInProgress Code = "idempotency_in_progress"
	CodeTransactionNotFound   Code = "transaction_not_found"
	CodeTransactionDecided    Code = "transaction_decided"
	CodeTooLate               Code = "too_late"
	CodeTooLarge              Code = "too_large"
	CodeUnsupportedMediaType  Code = "unsupported_media_type"
	CodeIdempotencyMismatch   Code = "idempotency_mismatch"
	CodeBrokerRejected        Code = "broker_rejected"
	CodePartitionFull         Code = "partition_full"
	CodeTopicFull             Code = "topic_full"
	CodeMemoryFull            Code = "memory_full"
	CodeTooManyTopics         Code = "too_many_topics"
	CodeRateLimited           Code = "rate_limited"
	CodeSpoolFull             Code = "spool_full"
	CodeInternal              Code = "internal"
	CodeBrokerDenied          Code = "broker_denied"
	CodeNameServerUnreachable Code = "nameserver_unreachable"
	CodeBrokerUnreachable     Code = "broker_unreachable"
	CodeBrokerBusy            Code = "broker_busy"
	CodePartitionUnavailable  Code = "partition_unavailable"
	CodeDeadlineExceeded      Code = "deadline_exceeded"
	CodeTopicPaused           Code = "topic_paused"
	CodePredecessorFailed     Code = "predecessor_failed"
	CodeSpoolUnavailable      Code = "spool_unavailable"
	CodeBehindSpool           Code = "behind_spool"
	CodeShuttingDown          Code = "shutting_down"
	CodeOutcomeUnknown        Code = "outcome_unknown"
)

var statuses = map[Code]int{
	CodeInvalidRequest:        http.StatusBadRequest,
	CodeUnsupportedByBroker:   http.StatusBadRequest,
	CodeUnauthorized:          http.StatusUnauthorized,
	CodeForbidden:             http.StatusForbidden,
	CodeTopicNotFound:         http.StatusNotFound,
	CodeNotFound:              http.StatusNotFound,
	CodeMethodNotAllowed:      http.StatusMethodNotAllowed,
	CodeRequestTimeout:        http.StatusRequestTimeout,
	CodeIdempotencyInProgress: http.StatusConflict,
	CodeTransactionNotFound:   http.StatusNotFound,
	CodeTransactionDecided:    http.StatusConflict,
	CodeTooLate:               http.StatusConflict,
	CodeTooLarge:              http.StatusRequestEntityTooLarge,
	CodeUnsupportedMediaType:  http.StatusUnsupportedMediaType,
	CodeIdempotencyMismatch:   http.StatusUnprocessableEntity,
	CodeBrokerRejected:        http.StatusUnprocessableEntity,
	CodePartitionFull:         http.StatusTooManyRequests,
	CodeTopicFull:             http.StatusTooManyRequests,
	CodeMemoryFull:            http.StatusTooManyRequests,
	CodeTooManyTopics:         http.StatusTooManyRequests,
	CodeRateLimited:           http.StatusTooManyRequests,
	CodeSpoolFull:             http.StatusTooManyRequests,
	CodeInternal:              http.StatusInternalServerError,
	CodeBrokerDenied:          http.StatusBadGateway,
	CodeNameServerUnreachable: http.StatusServiceUnavailable,
	CodeBrokerUnreachable:     http.StatusServiceUnavailable,
	CodeBrokerBusy:            http.StatusServiceUnavailable,
	CodePartitionUnavailable:  http.StatusServiceUnavailable,
	CodeDeadlineExceeded:      http.StatusServiceUnavailable,
	CodeTopicPaused:           http.StatusServiceUnavailable,
	CodePredecessorFailed:     http.StatusServiceUnavailable,
	CodeSpoolUnavailable:      http.StatusServiceUnavailable,
	CodeBehindSpool:           http.StatusServiceUnavailable,
	CodeShuttingDown:          http.StatusServiceUnavailable,
	CodeOutcomeUnknown:        http.StatusGatewayTimeout,
}

// Codes returns the whole catalogue, in alphabetical order.
func Codes() []Code { return slices.Sorted(maps.Keys(statuses)) }

// Status returns the HTTP status that the code is sent under, or 500 for one outside the catalogue.
func (c Code) Status() int {
	if status, ok := statuses[c]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// Retryable reports whether the same request may succeed later.
// After CodeOutcomeUnknown a retry may store a second copy.
func (c Code) Retryable() bool {
	switch c.Status() {
	case http.StatusConflict:
		return c == CodeIdempotencyInProgress
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	default:
		return false
	}
}
