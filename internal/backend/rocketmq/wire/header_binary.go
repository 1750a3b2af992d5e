package wire

import (
	"encoding/binary"
	"fmt"
)

const languageGo = 9

func appendBinaryHeader(dst []byte, f *Frame) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(f.Code))
	dst = append(dst, languageGo)
	dst = binary.BigEndian.AppendUint16(dst, uint16(f.Version))
	dst = binary.BigEndian.AppendUint32(dst, uint32(f.Opaque))
	dst = binary.BigEndian.AppendUint32(dst, uint32(f.Flag))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(f.Remark)))
	dst = append(dst, f.Remark...)

	lengthAt := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	for _, field := range f.Fields {
		// A server reads an empty value as null, and would sign it as "null".
		if field.Value == "" {
			continue
		}
		dst = binary.BigEndian.AppendUint16(dst, uint16(len(field.Name)))
		dst = append(dst, field.Name...)
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(field.Value)))
		dst = append(dst, field.Value...)
	}
	binary.BigEndian.PutUint32(dst[lengthAt:], uint32(len(dst)-lengthAt-4))
	return dst
}

func parseBinaryHeader(header string, f *Frame) error {
	in := scanner[string]{rest: header}
	f.Code = int(int16(in.number(2)))
	in.take(1) // the sender's language
	f.Version = int(int16(in.number(2)))
	f.Opaque = int32(in.number(4))
	f.Flag = int(int32(in.number(4)))
	f.Remark = in.take(in.number(4))

	fields := scanner[string]{rest: in.take(in.number(4))}
	if fields.rest != "" {
		f.Fields = make(Fields, 0, usualFields)
	}
	for fields.rest != "" {
		name := fields.take(fields.number(2))
		f.Fields = append(f.Fields, Field{name, fields.take(fields.number(4))})
		if len(f.Fields) > maxFields {
			return errTooManyFields
		}
	}
	if in.short || fields.short {
		return fmt.Errorf("%w: a length in its binary header runs past the end", ErrMalformed)
	}
	return nil
}
