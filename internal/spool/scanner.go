package spool

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"mqgateway/producerpool"
)

// A scanner reads the records of one segment, and passes over damage. It never reuses a buffer,
// so the payloads that it returns stay valid.
type scanner struct {
	file    io.ReaderAt
	segment segment
	// chunk is the least that one read asks for.
	chunk int64
	// skipsBadBlocks treats blocks that give an I/O error as damage. badUpTo is where the last of them ends.
	skipsBadBlocks bool
	badUpTo        int64

	// header is that of the current record, which begins at offset and ends at end.
	header      header
	offset, end int64
	// bytesRead is the size of all buffers so far.
	bytesRead int64
	err       error

	buffer   []byte
	bufferAt int64
}

// scan calls use with a scanner that starts at the offset. A missing file has no records.
func scan(dir Dir, s segment, offset, chunk int64, use func(*scanner)) error {
	file, err := dir.Open(s.name, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	sc := scanner{file: file, segment: s, chunk: chunk, end: offset}
	use(&sc)
	return sc.err
}

// next moves to the next intact header. It returns false at the end of the segment, or after a read error.
func (s *scanner) next() bool {
	for at := s.end; ; {
		data := s.read(at, headerBytes)
		if len(data) < headerBytes {
			return false
		}
		h, ok := parseHeader(data, s.segment.serial)
		if ok && h.sequence >= s.segment.first && h.sequence < s.segment.limit {
			s.header, s.offset, s.end = h, at, at+h.size()
			return true
		}
		if skip := bytes.IndexByte(data[1:], magic[0]); skip >= 0 {
			at += int64(1 + skip)
		} else {
			at += int64(len(data))
		}
	}
}

// body reads the current record, and reports whether it is intact.
func (s *scanner) body(r *Record, m *producerpool.Message) bool {
	if s.end > s.segment.size {
		return false
	}
	data := s.read(s.offset+headerBytes, int64(s.header.length))
	n := min(len(data), int(s.header.length))
	return parseBody(s.header, data[:n:n], r, m)
}

// read returns at least n bytes from the offset, unless the segment ends first.
func (s *scanner) read(offset, n int64) []byte {
	if s.err != nil || offset+n > s.segment.size {
		return nil
	}
	if offset < s.bufferAt || offset+n > s.bufferAt+int64(len(s.buffer)) {
		buffer := make([]byte, min(max(n, s.chunk), s.segment.size-offset))
		got, err := s.file.ReadAt(buffer, offset)
		if s.skipsBadBlocks && errors.Is(err, syscall.EIO) {
			got, err = s.readByBlock(buffer, offset)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			s.err, got = err, 0
		}
		s.buffer, s.bufferAt = buffer[:got], offset
		s.bytesRead += int64(len(buffer))
	}
	return s.buffer[offset-s.bufferAt:]
}

// readByBlock is ReadAt, except that it fills each block that gives an I/O error with zeros.
func (s *scanner) readByBlock(buffer []byte, offset int64) (got int, err error) {
	const blockBytes = 4 << 10
	for got < len(buffer) && err == nil {
		var n int
		at := offset + int64(got)
		block := buffer[got:min(len(buffer), got+int(blockBytes-at%blockBytes))]
		if n, err = s.file.ReadAt(block, at); errors.Is(err, syscall.EIO) {
			clear(block)
			n, err, s.badUpTo = len(block), nil, at+int64(len(block))
		}
		got += n
	}
	return got, err
}
