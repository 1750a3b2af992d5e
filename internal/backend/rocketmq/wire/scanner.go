package wire

// A scanner reads binary fields. It yields zero values once the input has run short, so one check at the end is enough.
type scanner[T string | []byte] struct {
	rest  T
	short bool
}

func (s *scanner[T]) take(n uint64) (taken T) {
	if n > uint64(len(s.rest)) {
		s.rest, s.short = taken, true
		return taken
	}
	taken, s.rest = s.rest[:n], s.rest[n:]
	return taken
}

func (s *scanner[T]) number(width uint64) (n uint64) {
	for _, b := range []byte(s.take(width)) {
		n = n<<8 | uint64(b)
	}
	return n
}
