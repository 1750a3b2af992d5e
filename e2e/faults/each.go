package main

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"strings"
	"time"
)

// confirm sends bursts of lines with reply=each, and does not wait for their answers.
func (c *caller) confirm(ctx context.Context) {
	first := len(c.sent)
	var bursts []io.Reader
	for range 1 + c.random.IntN(6) {
		lines := strings.Join(objects(c.compose(1+c.random.IntN(80))), "\n") + "\n"
		bursts = append(bursts, strings.NewReader(lines), trickle{strings.NewReader(""), time.Duration(c.random.IntN(40)) * time.Millisecond})
	}
	messages := c.sent[first:]

	var answers []answer
	a, last := c.postAndRead(ctx, c.gateway, "/stream", url.Values{"reply": {"each"}}, io.MultiReader(bursts...), func(lines *json.Decoder, last *answer) error {
		for {
			var next answer
			if err := lines.Decode(&next); err != nil {
				return err
			} else if next.Line == 0 {
				*last = next
				return nil
			}
			answers = append(answers, next)
		}
	})
	a.timed = false
	admitted := len(messages)
	if last.NextLine > 0 {
		admitted = last.NextLine - 1
	}
	if len(answers) > len(messages) || last.State == "end" && len(answers) != admitted {
		c.owner.reportViolation("a wrong reply: %d of %d lines were admitted, and %d answered: %v", admitted, len(messages), len(answers), messages[0])
	}
	for i, m := range messages {
		switch {
		case i < len(answers):
			if c.note(m, a.with(answers[i])); answers[i].Line != i+1 {
				c.owner.reportViolation("a wrong reply: answer %d is for line %d: %v", i+1, answers[i].Line, m)
			}
		case last.State == "end":
			c.note(m, a.with(answer{Outcome: notStored, Code: "(never admitted)"}))
		default:
			c.note(m, a)
		}
	}
}
