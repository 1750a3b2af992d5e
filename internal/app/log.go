package app

import (
	"io"
	"log/slog"
	"os"

	"golang.org/x/term"

	"mqgateway/internal/config"
	"mqgateway/internal/text"
)

// A queuedHandler lets a gateway find the queue behind its logger.
type queuedHandler struct {
	slog.Handler
	queue *lineQueue
}

// NewLogger returns the logger that the settings ask for. It never waits for output, and both of its
// formats escape callers' text.
func NewLogger(settings *config.Config, output io.Writer) *slog.Logger {
	queue, options := &lineQueue{output: output}, &slog.HandlerOptions{Level: settings.LogLevel}
	if settings.LogFormat == "text" || settings.LogFormat == "auto" && isTerminal(output) {
		return slog.New(queuedHandler{slog.NewTextHandler(queue, options), queue})
	}
	options.ReplaceAttr = escapeControls
	return slog.New(queuedHandler{slog.NewJSONHandler(queue, options), queue})
}

func isTerminal(output io.Writer) bool {
	file, isFile := output.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// escapeControls is needed because JSON lets C1 and bidirectional controls through, and logs are read on terminals.
func escapeControls(_ []string, attr slog.Attr) slog.Attr {
	_, isError := attr.Value.Any().(error)
	if attr.Key != "stack" && (isError || attr.Value.Kind() == slog.KindString) {
		attr.Value = slog.StringValue(text.Line(attr.Value.String()))
	}
	return attr
}
