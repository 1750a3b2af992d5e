package spool

import "math/bits"

// window is how far delivery may get ahead of a topic's first undelivered record.
const window = 2048

// progress says which records need no more delivery.
type progress struct {
	// next is the lowest sequence number that is not done.
	next uint64
	// done has a bit for each number of the window that starts at next, at the number modulo window.
	done [window / 64]uint64
}

func (p *progress) bit(sequence uint64) (word *uint64, mask uint64) {
	return &p.done[sequence%window/64], 1 << (sequence % 64)
}

func (p *progress) inWindow(sequence uint64) bool { return sequence-p.next < window }

func (p *progress) isDone(sequence uint64) bool {
	word, mask := p.bit(sequence)
	return sequence < p.next || p.inWindow(sequence) && *word&mask != 0
}

// finish marks a number as done, unless it is outside the window.
func (p *progress) finish(sequence uint64) {
	if !p.inWindow(sequence) {
		return
	}
	word, mask := p.bit(sequence)
	*word |= mask
	for word, mask = p.bit(p.next); *word&mask != 0; word, mask = p.bit(p.next) {
		*word &^= mask
		p.next++
	}
}

// skip finishes the numbers from one to below another, as far as the window allows. It returns how many were not done.
func (p *progress) skip(from, to uint64) (skipped uint64) {
	for sequence := max(from, p.next); sequence < to && p.inWindow(sequence); sequence = max(sequence+1, p.next) {
		if sequence == p.next && p.ahead() == 0 {
			skipped, p.next = skipped+to-sequence, to
		} else if !p.isDone(sequence) {
			p.finish(sequence)
			skipped++
		}
	}
	return skipped
}

// ahead counts the numbers above next that are done.
func (p *progress) ahead() (count uint64) {
	for _, word := range p.done {
		count += uint64(bits.OnesCount64(word))
	}
	return count
}

// left counts the numbers below end that are not done.
func (p *progress) left(end uint64) uint64 { return end - min(end, p.next+p.ahead()) }
