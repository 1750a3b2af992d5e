package publish

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// lineOverhead is about what the pool charges for a message, apart from its bytes.
const lineOverhead = 512

// readLines fills chunks until the body ends, or until a problem stops the stream.
func (r *streamReader) readLines() *api.Problem {
	plain, err := r.Encoding.NewReader(r, &r.buffers)
	if err != nil {
		return r.explain(err, 1)
	}
	defer plain.Close()

	text, decoded := body.Text(plain)
	charset := r.Charset
	if decoded {
		charset = ""
	}
	records, tooLong, err := r.newRecordReader(text)
	if err != nil {
		return r.explain(err, 1)
	}
	var m producerpool.Message
	for number := int64(1); r.ctx.Err() == nil; number++ {
		record, err := records.Next()
		var problem *api.Problem
		var raw []byte
		switch {
		case errors.Is(err, body.ErrTooLong):
			problem = tooLong
		case err != nil:
			r.betweenLines = errors.Is(err, r.readErr) && !records.CutShort()
			return r.explain(err, number)
		case number == 1 && body.CheckText(record) != nil:
			return Invalid("body", body.CheckText(record).Error())
		case charset.check(record) != nil:
			return atLine(charset.check(record), number)
		default:
			raw, problem = r.build(record, number, &m)
		}

		switch {
		case r.noMemory != nil:
			return r.noMemory
		case problem != nil && !canSkip(problem):
			return problem
		case problem != nil && r.DivertsInvalid():
			err = r.divertLine(raw, atLine(problem, number), number)
		case problem != nil && !r.skipsInvalid():
			return atLine(problem, number)
		case problem != nil:
			err = r.skip(Line{Number: number, Problem: atLine(problem, number)})
		case m.Payload != nil:
			err = r.add(Line{Number: number, Topic: r.Topic}, &m, int64(cap(record))+r.held+lineOverhead)
		default:
			r.locked(func(c *chunk) { c.nextLine = number + 1 })
		}
		if err != nil {
			return r.explain(err, number)
		}
		m = producerpool.Message{}
		r.endLine()
	}
	return nil
}

// endLine drops all that the last line needed, because the next one may not come for hours.
func (r *streamReader) endLine() {
	r.lineMemory.Release()
	r.lineMemory, r.unreserved, r.current = nil, 0, current{}
	r.parser.Reset(nil)
	r.body.FixDeadline(false)
}

func (r *streamReader) divertLine(raw []byte, cause *api.Problem, number int64) error {
	var m producerpool.Message
	if failure := r.divert(raw, cause, &m); failure != nil {
		return NotDiverted(cause, failure)
	} else if r.noMemory != nil {
		return r.noMemory
	}
	return r.add(Line{Number: number, Topic: r.rules.InvalidTopic, Problem: cause}, &m, int64(cap(raw))+r.held+lineOverhead)
}

func (r *streamReader) skip(line Line) error {
	size := problemBytes(line.Problem)
	if line.MayKeep = r.keptSkips < maxKeptSkips && r.buffers.Grow(size) == nil; line.MayKeep {
		r.keptSkips, size = r.keptSkips+1, 0
	} else {
		r.keptSkips = maxKeptSkips // The reply's list has no gaps.
	}
	return r.add(line, nil, size)
}

func (r *streamReader) newRecordReader(text io.Reader) (records *body.Reader, tooLong *api.Problem, err error) {
	payload := r.payloadLimit()
	switch r.Options.Format {
	case "lines":
		return body.Lines(text, payload+len(body.BOM+"\r\n"), r), tooLarge("payload", payload, hintLargePayload), nil
	case "array":
		records, err = body.ElementsAt(text, r.ArrayAt, payload, r)
		return records, tooLarge("payload", payload, hintLargePayload), err
	default:
		limit := max(api.MaxBatchBytes, 2*payload)
		return body.Lines(text, limit, r), tooLarge("", limit, "put each message on a line of its own"), nil
	}
}

// build leaves the message without a payload if the line is blank. raw is what is diverted after a problem.
func (r *streamReader) build(record []byte, number int64, m *producerpool.Message) (raw []byte, problem *api.Problem) {
	if r.Options.Format == "array" {
		r.parser.Reset(record)
		payload, err := r.parser.Value().Raw()
		if err = errors.Join(r.parser.End(), err); err != nil {
			return record, Invalid("payload", err.Error())
		}
		return record, r.fromPayload(payload, m)
	}
	line := record
	if number == 1 {
		line = body.TrimBOM(line)
	}
	if bare, ok := bytes.CutSuffix(line, []byte("\n")); ok {
		line = bytes.TrimSuffix(bare, []byte("\r"))
	}
	switch {
	case len(line) == 0:
		return nil, nil
	case r.Options.Format == "lines":
		return line, r.fromPayload(line, m)
	case len(bytes.TrimSpace(body.TrimBOM(line))) == 0:
		return nil, nil
	}
	raw = r.keepRaw(line)
	r.parser.Reset(record)
	problem = r.fromObject(m)
	if err := r.parser.End(); err != nil {
		problem = Invalid("", fmt.Sprintf(`%v; put one object such as {"text":"hello"} on each line, or use format=lines`, err))
	}
	return raw, problem
}

func atLine(problem *api.Problem, number int64) *api.Problem {
	return Relabel(problem, func(e *api.FieldError) {
		if e.Line = number; e.Field == "" {
			e.Field = "message"
		}
	})
}

// explain returns the problem for an error that on_invalid cannot skip, or nil at the end of the body.
func (r *streamReader) explain(err error, number int64) *api.Problem {
	syntax, isSyntax := errors.AsType[body.SyntaxError](err)
	problem, isProblem := errors.AsType[*api.Problem](err)
	readProblem, readFailed := errors.AsType[*api.Problem](r.readErr)
	switch {
	case isProblem:
		return problem
	case isSyntax:
		return atLine(Invalid("body", syntax.Error()), number)
	case readFailed:
		return readProblem
	case errors.Is(err, io.EOF), r.ctx.Err() != nil:
		return nil //nolint:nilerr // A stream that has stopped has its own problem.
	default:
		return Invalid("body", r.Encoding.Explain(err))
	}
}
