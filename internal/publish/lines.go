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

	records, tooLong := r.newRecordReader(plain)
	var m producerpool.Message
	for number := int64(1); r.ctx.Err() == nil; number++ {
		record, err := records.Next()
		var problem *api.Problem
		switch {
		case errors.Is(err, body.ErrTooLong):
			problem = tooLong
		case err != nil:
			return r.explain(err, number)
		case number == 1 && body.CheckText(record) != nil:
			return Invalid("body", body.CheckText(record).Error())
		default:
			problem = r.build(record, number, &m)
		}

		switch {
		case r.noMemory != nil:
			return r.noMemory
		case problem != nil && !canSkip(problem):
			return problem
		case problem != nil && !r.skipsInvalid():
			return atLine(problem, number)
		case problem != nil:
			err = r.skip(Line{Number: number, Problem: atLine(problem, number)})
		case m.Payload != nil:
			err = r.add(Line{Number: number}, &m, int64(cap(record))+r.held+lineOverhead)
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

func (r *streamReader) skip(line Line) error {
	size := problemBytes(line.Problem)
	if line.MayKeep = r.keptSkips < maxKeptSkips && r.buffers.Grow(size) == nil; line.MayKeep {
		r.keptSkips, size = r.keptSkips+1, 0
	} else {
		r.keptSkips = maxKeptSkips // The reply's list has no gaps.
	}
	return r.add(line, nil, size)
}

func (r *streamReader) newRecordReader(plain io.Reader) (records *body.Reader, tooLong *api.Problem) {
	payload := r.pipeline.config.Pool.Settings(r.Topic).MaxMessageBytes
	switch r.Options.Format {
	case "lines":
		return body.Lines(plain, payload+len(body.BOM+"\r\n"), r), tooLarge("payload", payload, hintLargePayload)
	case "array":
		return body.Elements(plain, payload, r), tooLarge("payload", payload, hintLargePayload)
	default:
		limit := max(api.MaxBatchBytes, 2*payload)
		return body.Lines(plain, limit, r), tooLarge("", limit, "put each message on a line of its own")
	}
}

// build leaves the message without a payload if the line is blank.
func (r *streamReader) build(record []byte, number int64, m *producerpool.Message) *api.Problem {
	switch r.Options.Format {
	case "lines":
		if number == 1 {
			record = body.TrimBOM(record)
		}
		if bare, ok := bytes.CutSuffix(record, []byte("\n")); ok {
			record = bytes.TrimSuffix(bare, []byte("\r"))
		}
		if len(record) == 0 {
			return nil
		}
		return r.fromPayload(record, m)

	case "array":
		r.parser.Reset(record)
		payload, err := r.parser.Value().Raw()
		if err = errors.Join(r.parser.End(), err); err != nil {
			return Invalid("payload", err.Error())
		}
		return r.fromPayload(payload, m)

	default:
		if len(bytes.TrimSpace(body.TrimBOM(record))) == 0 {
			return nil
		}
		r.parser.Reset(record)
		problem := r.fromObject(m)
		if err := r.parser.End(); err != nil {
			return Invalid("", fmt.Sprintf(`%v; put one object such as {"text":"hello"} on each line, or use format=lines`, err))
		}
		return problem
	}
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
