package idempotency

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

// FuzzRecord reads its input as what Redis answers to a claim.
func FuzzRecord(f *testing.F) {
	states := []string{stateStored, stateUnknown, stateBusy}
	sum := strings.Repeat("ab", sumBytes)
	for state := range states {
		f.Add(uint8(state), `{"sum":"`+sum+`","since":900,"delay":5000,"doubted":true,"brokers":["b","a"]}`, int64(950))
		f.Add(uint8(state), `{"sum":"`+sum+`","since":900,"stored":{"partition":3,"broker":"a","queue":3,"offset":17,"deliver_at":2000,"unconfirmed":"x"}}`, int64(60_000))
	}
	f.Add(uint8(0), `{"sum":"`+sum+`","stored":{"broker":"<\"\u2028\n>","recall":"r","position":"1:2:3"}}`, int64(1))
	f.Add(uint8(1), `{"sum":"`+sum+`","delay":9223372036854775807}`, int64(0))
	f.Fuzz(func(t *testing.T, choice uint8, text string, number int64) {
		state := states[int(choice)%len(states)]
		own := claim{record: record{Sum: sum, Since: 1000, Delay: 10, MaybeStored: true, Brokers: []string{"own"}}}
		c := own
		if err := c.adopt(state, text, number); err != nil || state == stateBusy {
			if own.busy = err == nil; !reflect.DeepEqual(c, own) {
				t.Fatalf("a record that was not taken over (%v) changed the claim to %+v", err, c)
			}
			return
		}
		if !c.record.MaybeStored || (c.record.Stored != nil) != (state == stateStored) {
			t.Fatalf("the state %s after an unknown attempt gave %+v", state, c.record)
		}
		if c.record.lifetime(time.Minute) < time.Minute || state == stateStored && c.remaining <= 0 {
			t.Fatalf("%+v would be forgotten early", c)
		}

		// What this sidecar writes back, another must read alike.
		written := c.record.marshal()
		var other claim
		if err := other.adopt(state, string(written), number); err != nil {
			t.Fatalf("%s is refused: %v", written, err)
		}
		want, _ := json.Marshal(&c.record)
		if again, err := json.Marshal(&other.record); err != nil || string(again) != string(want) {
			t.Fatalf("%s came back as %s, %v", want, again, err)
		}
	})
}

// It fails if a field is added to the record, but not to marshal.
func TestMarshalWritesEveryFieldAsTheLibraryDoes(t *testing.T) {
	r := record{Brokers: []string{"a", "b"}, Stored: &receipt{}}
	for _, fields := range []reflect.Value{reflect.ValueOf(&r).Elem(), reflect.ValueOf(r.Stored).Elem()} {
		for field, value := range fields.Fields() {
			switch {
			case !field.IsExported(), !value.IsZero():
			case value.CanInt():
				value.SetInt(int64(field.Index[0] + 1))
			case value.Kind() == reflect.Bool:
				value.SetBool(true)
			default:
				value.SetString(field.Name)
			}
		}
	}
	for _, r := range []record{r, {}, {Stored: &receipt{}}} {
		if want, err := json.Marshal(&r); err != nil || string(r.marshal()) != string(want) {
			t.Errorf("got %s, want %s, %v", r.marshal(), want, err)
		}
	}
}
