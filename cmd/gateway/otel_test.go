package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mqgateway/internal/testkit/testcert"
	"mqgateway/internal/testkit/testcluster"
)

const otlp = "OTEL_EXPORTER_OTLP_"

// A collector records the headers and bodies of exports.
type collector struct{ output }

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	fmt.Fprintf(c, "%v %s %v\n", r.Header, body, err)
}

// exportTo points the gateway at a new server.
func exportTo(t *testing.T, handler http.Handler) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv(otlp+"ENDPOINT", server.URL)
}

// setVariables takes NAME=VALUE entries that are split by " & ".
func setVariables(t *testing.T, variables string) {
	t.Helper()
	for entry := range strings.SplitSeq(variables, " & ") {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// publishOnce runs a gateway from start to exit, and returns its log.
func publishOnce(t *testing.T) string {
	t.Helper()
	gateway, _ := serve(t)
	expect(t, gateway.publish("orders", ""), "200 OK")
	expect(t, gateway.get(gateway.ops+"/metrics"), "200 OK", "gateway_messages_total{")
	gateway.signal()
	if status := gateway.wait(); status != exitOK {
		t.Errorf("the gateway exits %d", status)
	}
	return gateway.stderr.String()
}

func TestBadOTELValuesAreWarningsAndSpansStillArrive(t *testing.T) {
	cluster := testcluster.ForTest(t, testcluster.Config{})
	files, err := testcert.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	// The first variable of each case is the bad one. The value is what the collector must still get.
	for variables, kept := range map[string]string{
		"OTEL_SDK_DISABLED=1":                   "",
		"OTEL_TRACES_EXPORTER=zipkin":           "",
		"OTEL_TRACES_EXPORTER= Zipkin , OTLP,":  "",
		"OTEL_METRICS_EXPORTER=otlp":            "",
		"OTEL_LOGS_EXPORTER=otlp":               "",
		"OTEL_PROPAGATORS=tracecontext,b3":      "",
		"OTEL_METRICS_EXEMPLAR_FILTER=some":     "",
		"OTEL_CONFIG_FILE=otel.yaml":            "",
		"OTEL_SERVICE_NAME=caf\xe9":             "mqgateway",
		"OTEL_RESOURCE_ATTRIBUTES=team=orange,": "orange",

		"OTEL_RESOURCE_ATTRIBUTES=hunter2,=a,b=%ff,c=%,team=orange": "orange",

		"OTEL_TRACES_SAMPLER=jaeger_remote":                              "",
		"OTEL_TRACES_SAMPLER_ARG=NaN & OTEL_TRACES_SAMPLER=traceidratio": "",
		"OTEL_TRACES_SAMPLER_ARG=-1 & OTEL_TRACES_SAMPLER=traceidratio":  "",

		"OTEL_BSP_SCHEDULE_DELAY=0":                   "",
		"OTEL_BSP_EXPORT_TIMEOUT=30s":                 "",
		"OTEL_BSP_MAX_QUEUE_SIZE=9223372036854775807": "",
		"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=-1":           "",
		"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=many":        "rocketmq",

		otlp + "PROTOCOL=thrift": "application/x-protobuf",
		otlp + "TRACES_PROTOCOL=thrift & " + otlp + "PROTOCOL=http/json": "application/json",
		otlp + "COMPRESSION=zstd":                                                    "",
		otlp + "TIMEOUT=10s":                                                         "",
		otlp + "INSECURE=yes":                                                        "",
		otlp + "TRACES_ENDPOINT=127.0.0.1:1":                                         "",
		otlp + "TRACES_ENDPOINT=localhost:1":                                         "",
		otlp + "TRACES_ENDPOINT=http://":                                             "",
		otlp + "TRACES_ENDPOINT=http://user:hunter2@127.0.0.1:99999":                 "",
		otlp + "HEADERS=Authorization: hunter2,a=hunter2%0A,b c=hunter2,team=orange": "Team:[orange]",
		otlp + "CERTIFICATE=" + files.CA:                                             "", // The endpoint is http://.
	} {
		t.Run(variables, func(t *testing.T) {
			var spans collector
			exportTo(t, &spans)
			name, _, _ := strings.Cut(variables, "=")
			warning := "the variable " + name + " is ignored: "

			setVariables(t, variables)
			log := publishOnce(t)
			expect(t, spans.String(), "send orders", kept)
			if !strings.Contains(log, warning) || strings.Count(log, `"WARN"`) != 1 {
				t.Errorf("want one warning, about %s, in:\n%s", name, log)
			}

			setVariables(t, variables)
			printed := expectExit(t, exitOK, doctorLine(cluster), "warn  settings: ", warning)
			if strings.Contains(log+printed, "hunter2") {
				t.Errorf("a secret is in:\n%s%s", log, printed)
			}
		})
	}
}

func TestGoodOTELValuesApplyWithoutAWarning(t *testing.T) {
	// The value is what the collector gets, or "" for no export at all.
	for variables, want := range map[string]string{
		"OTEL_TRACES_EXPORTER= & OTEL_SERVICE_NAME=checkout-sidecar":            "checkout-sidecar",
		"OTEL_TRACES_EXPORTER= OTLP  & OTEL_PROPAGATORS=tracecontext, baggage":  "send orders",
		"OTEL_TRACES_EXPORTER=None":                                             "",
		"OTEL_SDK_DISABLED= TRUE ":                                              "",
		"OTEL_TRACES_SAMPLER=TraceIdRatio & OTEL_TRACES_SAMPLER_ARG= 0 ":        "",
		"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT= 6 & " + otlp + "PROTOCOL=http/json": `"rocket"`,
		"OTEL_RESOURCE_ATTRIBUTES= team = a%2Cb ,1=z,a.b=1,a_b=2":               "a,b",
		otlp + "PROTOCOL= HTTP/JSON ":                                           `"resourceSpans"`,
		otlp + "PROTOCOL=grpc & " + otlp + "TRACES_PROTOCOL=http/json":          `"resourceSpans"`,
		otlp + "COMPRESSION=GZIP":                                               "Content-Encoding:[gzip]",
		otlp + "HEADERS=authorization=Basic%20YQ==":                             "Authorization:[Basic YQ==]",
	} {
		t.Run(variables, func(t *testing.T) {
			var spans collector
			exportTo(t, &spans)
			setVariables(t, variables)
			if log := publishOnce(t); strings.Contains(log, `"WARN"`) {
				t.Errorf("a warning is in:\n%s", log)
			}
			if got := spans.String(); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("the collector got %q, want %q", got, want)
			}
		})
	}
}

func TestDevStartsWithBadOTELValuesAndNoEndpoint(t *testing.T) {
	setVariables(t, "OTEL_TRACES_EXPORTER=zipkin & OTEL_RESOURCE_ATTRIBUTES=a=b, & "+otlp+"PROTOCOL=grpc & "+otlp+"ENDPOINT=no address")
	gateway := start(t, "dev")
	expect(t, gateway.publish("orders", ""), "200 OK")
	expect(t, gateway.stderr.String(), `OTEL_TRACES_EXPORTER is ignored: \"zipkin\" is not supported; use otlp or none`,
		"OTEL_RESOURCE_ATTRIBUTES is ignored: entry 2 is empty", "ENDPOINT is ignored: it is not a URL")
}

func TestAnExporterThatCannotStartOnlyTurnsTracesOff(t *testing.T) {
	setVariables(t, otlp+"PROTOCOL=grpc & "+otlp+"ENDPOINT=http://[::1%25lo]:1") // a valid URL, but no gRPC target
	expect(t, publishOnce(t), "traces are off")
}

func TestBadOTELCertificatesAreIgnoredAndGoodOnesUsed(t *testing.T) {
	files, err := testcert.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		t.Fatal(err)
	}
	const traces = otlp + "TRACES_"
	good := otlp + "CERTIFICATE=" + files.CA + " & " + otlp + "CLIENT_CERTIFICATE=" + files.Cert + " & " + otlp + "CLIENT_KEY=" + files.Key
	for bad, warning := range map[string]string{
		traces + "CERTIFICATE=" + files.CA + ".missing":                                           "a file cannot be read: no such file",
		traces + "CERTIFICATE=" + files.Key:                                                       "its file holds no PEM certificate",
		traces + "CLIENT_KEY=" + files.Key:                                                        "set both",
		traces + "CLIENT_KEY=" + files.Key + " & " + traces + "CLIENT_CERTIFICATE=" + files.CA:    "tls: private key does not match",
		traces + "CLIENT_KEY=-----BEGIN hunter2 & " + traces + "CLIENT_CERTIFICATE=" + files.Cert: "a file cannot be read",
	} {
		t.Run(warning, func(t *testing.T) {
			var spans collector
			server := httptest.NewUnstartedServer(&spans)
			server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: files.Roots, ClientAuth: tls.RequireAndVerifyClientCert}
			server.StartTLS()
			t.Cleanup(server.Close)
			setVariables(t, otlp+"ENDPOINT="+server.URL+" & "+good+" & "+bad)
			log := publishOnce(t)
			expect(t, log, "is ignored: "+warning)
			expect(t, spans.String(), "send orders")
			if strings.Contains(log, "hunter2") {
				t.Errorf("the key is in:\n%s", log)
			}
		})
	}
}

func TestTheSDKsReportsReachTheLogWithoutSecrets(t *testing.T) {
	exportTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := r.Header.Get("Authorization")
		http.Error(w, "refused "+header+", token "+strings.TrimPrefix(header, "Bearer "), http.StatusUnauthorized)
	}))
	setVariables(t, otlp+"HEADERS=authorization=Bearer%20hunter2 & OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=1")
	log := publishOnce(t)
	expect(t, log, `"msg":"OpenTelemetry failed"`, "refused ***, token ***", `"msg":"OpenTelemetry warns"`, "dropping trace Span attributes")
	if strings.Contains(log, "hunter2") || strings.Count(log, "OpenTelemetry warns") != 1 {
		t.Errorf("want no secret, and each report once, in:\n%s", log)
	}
}
