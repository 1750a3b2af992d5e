package wire

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// StockMaxTimer is the timerMaxDelaySec of a broker with default settings.
const StockMaxTimer = 72 * time.Hour

// LongestDelay is the most that a broker can be set to: timerMaxDelaySec has 32 bits.
const LongestDelay = math.MaxInt32 * time.Second

// DelayLevels are a broker's fixed delays. Level 1 is at index 0.
type DelayLevels []time.Duration

// StockDelayLevels returns the levels of a broker with default settings.
func StockDelayLevels() DelayLevels {
	const s, m, h = time.Second, time.Minute, time.Hour
	return DelayLevels{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h}
}

// The units of messageDelayLevel, largest first.
const unitLetters = "dhms"

var unitLengths = [...]time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}

// ParseDelayLevels reads a list in the syntax of messageDelayLevel.
func ParseDelayLevels(text string) (DelayLevels, error) {
	var levels DelayLevels
	for item := range strings.FieldsSeq(text) {
		unit := strings.IndexByte(unitLetters, item[len(item)-1])
		count, err := strconv.ParseUint(item[:len(item)-1], 10, 32)
		if unit < 0 || err != nil || time.Duration(count) > LongestDelay/unitLengths[unit] {
			return nil, fmt.Errorf("%.40q is not a whole number with the unit s, m, h or d", item)
		}
		levels = append(levels, time.Duration(count)*unitLengths[unit])
	}
	if len(levels) == 0 {
		return nil, errors.New("the list is empty")
	}
	return levels, nil
}

// String returns the list in the syntax of messageDelayLevel.
func (levels DelayLevels) String() string {
	items := make([]string, len(levels))
	for i, delay := range levels {
		unit := 0
		for unit < len(unitLengths)-1 && (delay == 0 || delay%unitLengths[unit] != 0) {
			unit++
		}
		items[i] = fmt.Sprintf("%d%c", delay/unitLengths[unit], unitLetters[unit])
	}
	return strings.Join(items, " ")
}

// Delay returns the delay of a level from 1. As on a broker, a level past the end means the last one.
func (levels DelayLevels) Delay(level int) time.Duration { return levels[min(level, len(levels))-1] }

// AtLeast returns the level of the shortest delay that is not below d, or 0 if there is none. The list need not be sorted.
func (levels DelayLevels) AtLeast(d time.Duration) (level int) {
	for i, delay := range levels {
		if delay >= d && (level == 0 || delay < levels[level-1]) {
			level = i + 1
		}
	}
	return level
}
