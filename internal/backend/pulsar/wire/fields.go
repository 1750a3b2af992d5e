// Package wire is Pulsar's binary protocol: its frames, its messages and a connection that carries them.
package wire

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Field is the number of a field in a protobuf message.
type Field = protowire.Number

// Fields is an encoded protobuf message. Each With method appends a field, as append does.
type Fields []byte

// WithInt takes every integer type and enum of the protocol.
func (f Fields) WithInt(field Field, value int64) Fields {
	return protowire.AppendVarint(protowire.AppendTag(f, field, protowire.VarintType), uint64(value))
}

// WithBool appends the field even if it is false, since several are true when absent.
func (f Fields) WithBool(field Field, value bool) Fields {
	return f.WithInt(field, int64(protowire.EncodeBool(value)))
}

// WithText appends the field even if it is empty.
func (f Fields) WithText(field Field, value string) Fields {
	return protowire.AppendString(protowire.AppendTag(f, field, protowire.BytesType), value)
}

// WithBytes also takes a nested message.
func (f Fields) WithBytes(field Field, value []byte) Fields {
	return protowire.AppendBytes(protowire.AppendTag(f, field, protowire.BytesType), value)
}

// WithProperty appends a nested name and value.
func (f Fields) WithProperty(field Field, name, value string) Fields {
	size := 2 + protowire.SizeBytes(len(name)) + protowire.SizeBytes(len(value))
	f = protowire.AppendVarint(protowire.AppendTag(f, field, protowire.BytesType), uint64(size))
	return f.WithText(PropertyName, name).WithText(PropertyValue, value)
}

// IsValid reports whether f is a sequence of whole fields. The other methods stop at one that is not.
func (f Fields) IsValid() bool {
	for len(f) > 0 {
		_, _, size := protowire.ConsumeField(f)
		if size < 0 {
			return false
		}
		f = f[size:]
	}
	return true
}

// next returns the bytes from the field's first value on, and those after that value.
func (f Fields) next(field Field, kind protowire.Type) (value []byte, rest Fields) {
	for len(f) > 0 {
		number, found, size := protowire.ConsumeField(f)
		if size < 0 {
			break
		}
		if number == field && found == kind {
			_, _, tag := protowire.ConsumeTag(f)
			return f[tag:size], f[size:]
		}
		f = f[size:]
	}
	return nil, nil
}

// IntOr returns absent if there is no such field.
func (f Fields) IntOr(field Field, absent int64) int64 {
	value, _ := f.next(field, protowire.VarintType)
	if value == nil {
		return absent
	}
	n, _ := protowire.ConsumeVarint(value)
	return int64(n)
}

// Int is 0 if the field is absent.
func (f Fields) Int(field Field) int64 { return f.IntOr(field, 0) }

// Bool is false if the field is absent.
func (f Fields) Bool(field Field) bool { return f.Int(field) != 0 }

// All yields the values of a repeated field. They are parts of f.
func (f Fields) All(field Field) iter.Seq[Fields] {
	return func(yield func(Fields) bool) {
		for value, rest := f.next(field, protowire.BytesType); value != nil; value, rest = rest.next(field, protowire.BytesType) {
			if content, _ := protowire.ConsumeBytes(value); !yield(content) {
				return
			}
		}
	}
}

// Bytes returns a nested message or a text as a part of f. It is nil if the field is absent.
func (f Fields) Bytes(field Field) Fields {
	for value := range f.All(field) {
		return value
	}
	return nil
}

// Text is "" if the field is absent.
func (f Fields) Text(field Field) string { return string(f.Bytes(field)) }
