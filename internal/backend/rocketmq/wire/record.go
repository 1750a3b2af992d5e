package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
)

const (
	recordMagic          = 0xDAA320A7
	recordMagicLongTopic = 0xDAA320AB
)

// A Record is a message as a broker stores it, and as a pull or a query returns it.
type Record struct {
	Topic       string
	Queue       int
	QueueOffset int64
	// LogOffset is the record's place in the broker's commit log.
	LogOffset int64
	Flag      int32
	SysFlag   int
	// BornAt and StoredAt are in milliseconds since the epoch.
	BornAt, StoredAt    int64
	BornHost, StoreHost netip.AddrPort
	Reconsumed          int
	// Body is still compressed if SysFlag says so.
	Body []byte
	// Properties are still encoded.
	Properties string
}

// AppendRecord appends the stored form of r. It sets sysFlag's IPv6 bits from the hosts.
func AppendRecord(dst []byte, r *Record) []byte {
	be := binary.BigEndian
	magic := uint32(recordMagic)
	if len(r.Topic) > math.MaxInt8 {
		magic = recordMagicLongTopic
	}
	sysFlag := r.SysFlag &^ (SysFlagBornHostV6 | SysFlagStoreHostV6)
	if r.BornHost.Addr().Unmap().Is6() {
		sysFlag |= SysFlagBornHostV6
	}
	if r.StoreHost.Addr().Unmap().Is6() {
		sysFlag |= SysFlagStoreHostV6
	}

	start := len(dst)
	dst = be.AppendUint32(dst, 0)
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, checksum(r.Body))
	dst = be.AppendUint32(dst, uint32(r.Queue))
	dst = be.AppendUint32(dst, uint32(r.Flag))
	dst = be.AppendUint64(dst, uint64(r.QueueOffset))
	dst = be.AppendUint64(dst, uint64(r.LogOffset))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = appendHost(be.AppendUint64(dst, uint64(r.BornAt)), r.BornHost)
	dst = appendHost(be.AppendUint64(dst, uint64(r.StoredAt)), r.StoreHost)
	dst = be.AppendUint32(dst, uint32(r.Reconsumed))
	dst = be.AppendUint64(dst, 0) // the offset of a prepared transaction
	dst = append(be.AppendUint32(dst, uint32(len(r.Body))), r.Body...)
	if magic == recordMagicLongTopic {
		dst = append(dst, byte(len(r.Topic)>>8))
	}
	dst = append(append(dst, byte(len(r.Topic))), r.Topic...)
	dst = append(be.AppendUint16(dst, uint16(len(r.Properties))), r.Properties...)
	be.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// ParseRecords splits the body of a pull or query reply. The records' bodies point into it.
func ParseRecords(body []byte) ([]Record, error) {
	var records []Record
	for in := (scanner[[]byte]{rest: body}); len(in.rest) > 0; {
		// A size below 4 wraps round, and so runs short as well.
		r, err := parseRecord(in.take(in.number(4) - 4))
		if err != nil {
			return nil, fmt.Errorf("stored record %d: %w", len(records), err)
		}
		records = append(records, r)
	}
	return records, nil
}

func parseRecord(b []byte) (Record, error) {
	in := scanner[[]byte]{rest: b}
	magic, sum := in.number(4), in.number(4)
	var r Record
	r.Queue = int(int32(in.number(4)))
	r.Flag = int32(in.number(4))
	r.QueueOffset = int64(in.number(8))
	r.LogOffset = int64(in.number(8))
	r.SysFlag = int(int32(in.number(4)))
	r.BornAt = int64(in.number(8))
	r.BornHost = readHost(&in, r.SysFlag&SysFlagBornHostV6 != 0)
	r.StoredAt = int64(in.number(8))
	r.StoreHost = readHost(&in, r.SysFlag&SysFlagStoreHostV6 != 0)
	r.Reconsumed = int(int32(in.number(4)))
	in.take(8)
	r.Body = slices.Clip(in.take(in.number(4)))
	topicWidth := uint64(1)
	if magic == recordMagicLongTopic {
		topicWidth = 2
	}
	r.Topic = string(in.take(in.number(topicWidth)))
	r.Properties = string(in.take(in.number(2)))

	switch {
	case in.short:
		return Record{}, errors.New("it is cut short")
	case magic != recordMagic && magic != recordMagicLongTopic:
		return Record{}, fmt.Errorf("it has the unknown magic number %#x", magic)
	case uint32(sum) != checksum(r.Body):
		return Record{}, errors.New("its body does not match its checksum")
	}
	return r, nil
}

// OffsetID returns the id by which a broker names a place in its commit log.
func OffsetID(broker netip.AddrPort, logOffset int64) string {
	return fmt.Sprintf("%X", binary.BigEndian.AppendUint64(appendHost(nil, broker), uint64(logOffset)))
}

func checksum(body []byte) uint32 { return crc32.ChecksumIEEE(body) & math.MaxInt32 }

func appendHost(dst []byte, host netip.AddrPort) []byte {
	address := host.Addr().Unmap()
	if !address.IsValid() {
		address = netip.IPv4Unspecified()
	}
	return binary.BigEndian.AppendUint32(append(dst, address.AsSlice()...), uint32(host.Port()))
}

func readHost(s *scanner[[]byte], v6 bool) netip.AddrPort {
	width := uint64(4)
	if v6 {
		width = 16
	}
	address, _ := netip.AddrFromSlice(s.take(width)) // fails only if the scanner ran short
	return netip.AddrPortFrom(address, uint16(s.number(4)))
}
