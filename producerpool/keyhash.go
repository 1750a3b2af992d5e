package producerpool

import (
	"hash/fnv"
	"math"
	"strconv"
	"unicode/utf16"

	"github.com/twmb/murmur3"
)

// A KeyHash maps keys to partitions as one of the official clients does.
type KeyHash string

// The key hashes.
const (
	// HashJava is Java's SelectMessageQueueByHash with a String argument.
	HashJava KeyHash = "rocketmq-java"
	// HashJavaLong is the same with a Long argument. Keys must be decimal integers.
	HashJavaLong KeyHash = "rocketmq-java-long"
	// HashGo is the Go client's hash selector.
	HashGo KeyHash = "rocketmq-go"
	// HashProxy is what the 5.x proxy does with a message group.
	HashProxy KeyHash = "rocketmq-proxy"
	// HashPulsarJava is the default of Pulsar's Java client, JavaStringHash.
	HashPulsarJava KeyHash = "pulsar-java"
	// HashPulsarMurmur3 is Murmur3_32Hash, which is the same in Pulsar's Java, Go and C++ clients.
	HashPulsarMurmur3 KeyHash = "pulsar-murmur3"
	// HashPulsarGo is the default of Pulsar's Go client. It has Java's name, but not its values.
	HashPulsarGo KeyHash = "pulsar-go"
)

// sum is the part of the hash that does not depend on the number of partitions.
func (h KeyHash) sum(key string) (uint32, *Error) {
	switch h {
	case HashJavaLong:
		n, err := strconv.ParseInt(key, 10, 64)
		if err != nil {
			return 0, &Error{Code: CodeInvalidRequest, Field: "key", Detail: "this topic hashes keys as 64-bit integers " +
				"(--key-hash rocketmq-java-long); send a decimal integer"}
		}
		return uint32(n) ^ uint32(n>>32), nil
	case HashGo:
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(key)) // It never fails.
		return hash.Sum32(), nil
	case HashPulsarJava:
		return javaStringHash(key) & math.MaxInt32, nil
	case HashPulsarMurmur3:
		return murmur3.StringSum32(key) & math.MaxInt32, nil
	case HashPulsarGo:
		var sum uint32
		for _, b := range []byte(key) {
			sum = 31*sum + uint32(b)
		}
		return sum, nil
	default:
		return javaStringHash(key), nil
	}
}

func (h KeyHash) index(sum uint32, partitions int) int {
	switch h {
	case HashGo, HashPulsarGo:
		return int(sum % uint32(partitions))
	case HashProxy:
		return jumpHash(int32(sum), partitions)
	default:
		// Java takes the remainder first and drops the sign afterwards.
		rest := int(int32(sum)) % partitions
		return max(rest, -rest)
	}
}

func javaStringHash(s string) uint32 {
	var h uint32
	for _, r := range s {
		if r >= 0x10000 {
			high, low := utf16.EncodeRune(r)
			h, r = 31*h+uint32(high), low
		}
		h = 31*h + uint32(r)
	}
	return h
}

// jumpHash is the jump consistent hash, with the generator that Guava uses.
func jumpHash(seed int32, buckets int) int {
	state, index := uint64(int64(seed)), 0
	for {
		state = state*2862933555777941757 + 1
		next := float64(index+1) / (float64(state>>33+1) / (1 << 31))
		if next >= float64(buckets) {
			return index
		}
		index = int(next)
	}
}
