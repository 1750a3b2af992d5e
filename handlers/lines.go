package handlers

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"mqgateway/api"
	"mqgateway/internal/body"
	"mqgateway/producerpool"
)

// lineRoom is about what the pool charges for a message, beside its bytes.
const lineRoom = 512

// read gathers the stream's lines until its end, or until the problem that stops it.
func (in *intake) read(encoding encoding, buffers *streamMemory) *api.Problem {
	plain, err := encoding.reader(&in.body, buffers)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return in.explain(err, encoding, 1)
	}
	defer plain.Close()

	reader, tooLong := in.newReader(plain)
	var m producerpool.Message
	for line := int64(1); in.stopped.Err() == nil; line++ {
		record, err := reader.Next()
		var problem *api.Problem
		switch {
		case errors.Is(err, body.ErrTooLong):
			problem = tooLong
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return in.explain(err, encoding, line)
		case line == 1 && misfit(record) != nil:
			return misfit(record)
		default:
			m = producerpool.Message{}
			problem = in.compose(record, line, &m)
		}

		if problem != nil {
			if !blamesMessage(problem) {
				return problem
			}
			if problem = atLine(problem, line); !in.query.skips() {
				return problem
			}
		}
		if problem == nil && m.Payload != nil {
			err = in.gather(line, &m, int64(cap(record))+metadataBytes(&m)+lineRoom)
		} else {
			err = in.pass(line, problem)
		}
		if err != nil {
			return in.explain(err, encoding, line)
		}
		in.long.Release()
		in.long = nil
		in.body.relax()
	}
	return nil
}

func (in *intake) newReader(plain io.Reader) (reader *body.Reader, tooLong *api.Problem) {
	payload := in.server.Pool.Settings(in.topic).MaxMessageBytes
	switch in.query.options.Format {
	case "lines":
		return body.Lines(plain, payload+len(body.BOM+"\r\n"), in.growLong), tooLarge("payload", payload, mendLargePayload)
	case "array":
		return body.Elements(plain, payload, in.growLong), tooLarge("payload", payload, mendLargePayload)
	default:
		limit := max(api.MaxBatchBytes, 2*payload)
		return body.Lines(plain, limit, in.growLong), tooLarge("", limit, "put each message on a line of its own")
	}
}

// compose leaves the message without a payload if the line is blank.
func (in *intake) compose(record []byte, line int64, m *producerpool.Message) *api.Problem {
	switch in.query.options.Format {
	case "lines":
		if line == 1 {
			record = bytes.TrimPrefix(record, []byte(body.BOM))
		}
		if bare, ok := bytes.CutSuffix(record, []byte("\n")); ok {
			record = bytes.TrimSuffix(bare, []byte("\r"))
		}
		if len(record) == 0 {
			return nil
		}
		return in.fromPayload(record, m)

	case "array":
		in.parser.Reset(record)
		payload, err := in.parser.Value().Raw()
		if err = errors.Join(in.parser.End(), err); err != nil {
			return invalid("payload", err.Error())
		}
		return in.fromPayload(payload, m)

	default:
		if len(bytes.TrimSpace(bytes.TrimPrefix(record, []byte(body.BOM)))) == 0 {
			return nil
		}
		in.parser.Reset(record)
		problem := in.fromObject(m)
		if err := in.parser.End(); err != nil {
			return invalid("", fmt.Sprintf(`%v; put one object such as {"text":"hello"} on each line, or use format=lines`, err))
		}
		return problem
	}
}

func atLine(problem *api.Problem, line int64) *api.Problem {
	return located(problem, func(fault *api.FieldError) {
		if fault.Line = line; fault.Field == "" {
			fault.Field = "message"
		}
	})
}

// explain words an error that no on_invalid can skip.
func (in *intake) explain(err error, encoding encoding, line int64) *api.Problem {
	syntax, isSyntax := errors.AsType[body.SyntaxError](err)
	problem, isProblem := errors.AsType[*api.Problem](err)
	switch {
	case errors.Is(err, errStopped):
		return nil // The stream has a problem of its own.
	case isProblem:
		return problem
	case isSyntax:
		return atLine(invalid("body", syntax.Error()), line)
	case in.body.err != nil && !in.body.ended:
		return in.body.problem()
	default:
		return encoding.broken(err)
	}
}
