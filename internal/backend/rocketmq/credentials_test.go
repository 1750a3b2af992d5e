package rocketmq

import (
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

func TestSignatureIsThatOfTheJavaClient(t *testing.T) {
	fields := wire.Fields{
		{Name: "h", Value: "0"}, {Name: "a", Value: "g"}, {Name: "b", Value: "T"}, {Name: "c", Value: "TBW102"},
		{Name: "d", Value: "4"}, {Name: "e", Value: "0"}, {Name: "f", Value: "0"}, {Name: "g", Value: "1700000000000"},
		{Name: "i", Value: ""}, {Name: "AccessKey", Value: "ak"},
	}
	if got, want := (keyPair{"ak", "sk"}).signature(fields, []byte("hi")), "r+mz25qWKl13iKZry2NffB0L7UI="; got != want {
		t.Errorf("the signature is %s, want %s", got, want)
	}
	if fields[0].Name != "h" {
		t.Error("signing reordered the caller's fields, which a second attempt uses again")
	}
}
