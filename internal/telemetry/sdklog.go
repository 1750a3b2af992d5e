package telemetry

import (
	"log/slog"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"
)

// logSDK sends the SDK's errors and warnings to logger, each at most once a minute. The SDK has one
// destination for the whole process, which is otherwise plain text on stderr.
func logSDK(logger *slog.Logger) {
	secrets := headerSecrets()
	limited := func(message string) func(string) {
		sometimes := &rate.Sometimes{Interval: time.Minute}
		return func(text string) {
			sometimes.Do(func() { logger.Warn(message, "error", secrets.Replace(text)) })
		}
	}
	failed, warned := limited("OpenTelemetry failed"), limited("OpenTelemetry warns")
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { failed(err.Error()) }))
	const warnings = 1 // the SDK's verbosity level for warnings
	otel.SetLogger(funcr.New(func(_, text string) { warned(text) }, funcr.Options{Verbosity: warnings, LogInfoLevel: new("")}))
}

// headerSecrets hides the exporter's header values, because a collector's refusal may quote them.
func headerSecrets() *strings.Replacer {
	const shortest = 4 // Hiding a value such as 1 would only garble the text.
	var pairs []string
	for entry := range strings.SplitSeq(exporterOption("HEADERS"), ",") {
		_, value, _ := cutPair(entry)
		_, token, _ := strings.Cut(value, " ") // as in "Bearer TOKEN"
		for _, secret := range []string{value, token} {
			if len(secret) >= shortest {
				pairs = append(pairs, secret, "***")
			}
		}
	}
	return strings.NewReplacer(pairs...)
}
