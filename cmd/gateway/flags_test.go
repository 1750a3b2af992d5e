package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"mqgateway/internal/backend/rocketmq/wire"
)

// meaning lists what a command line has set.
func meaning(l *commandLine) string {
	words := []string{l.name, l.topic}
	for name, on := range map[string]bool{"help": l.help, "quiet": l.quiet, "ready": l.ready, "json": l.json, "from-start": l.tail.fromStart, "follow": l.tail.follow} {
		if on {
			words = append(words, name)
		}
	}
	slices.Sort(words[2:])
	for _, name := range slices.Sorted(maps.Keys(l.values)) {
		words = append(words, fmt.Sprint(name, "=", strings.Join(l.values[name], "|")))
	}
	return strings.Join(strings.Fields(strings.Join(append(words, l.id, l.lookupKey), " ")), " ")
}

// Release 0.1.0 reads each of these lines in this way.
func TestReleasedCommandLinesKeepTheirMeaning(t *testing.T) {
	for args, want := range map[string]string{
		"serve --listen a --ops-listen=b":                  "serve listen=a ops-listen=b",
		"serve --nameserver a --nameserver=b,c":            "serve nameserver=a|b,c",
		"serve --broker-address a=b --broker-address=c=d":  "serve broker-address=a=b|c=d",
		"serve --linger=-1s --tokens-file - --namespace=":  "serve linger=-1s namespace= tokens-file=-",
		"serve --namespace serve":                          "serve namespace=serve",
		"serve --auto-create --broker-tls":                 "serve auto-create=true broker-tls=true",
		"serve --auto-create no --broker-tls ON":           "serve auto-create=no broker-tls=ON",
		"serve --auto-create=0 --auto-create":              "serve auto-create=0|true",
		"serve --":                                         "serve",
		"doctor --broker-tls orders":                       "doctor orders broker-tls=true",
		"doctor --broker-tls off":                          "doctor broker-tls=off",
		"doctor --broker-tls -- off":                       "doctor off broker-tls=true",
		"dev --quiet=YES":                                  "dev quiet",
		"dev --quiet --quiet=no":                           "dev",
		"probe --ready=1":                                  "probe ready",
		"tail --json orders --from-start":                  "tail orders from-start json",
		"tail --json true":                                 "tail true json",
		"tail -ff orders --json=False":                     "tail orders follow",
		"tail -f -- -orders":                               "tail -orders follow",
		"tail -":                                           "tail -",
		"tail tail":                                        "tail tail",
		"-- tail --json":                                   "tail --json",
		"-- version":                                       "version",
		"find --id a orders --id b":                        "find orders b",
		"find orders --id= --lookup-key=-k":                "find orders -k",
		"-h":                                               "help",
		"--help=false":                                     "help",
		"-h tail":                                          "tail help",
		"tail -fh":                                         "tail follow help",
		"find orders --help":                               "find orders help",
		"version -h":                                       "version help",
		"serve --config a --max-pending-bytes 1MiB --help": "serve help config=a max-pending-bytes=1MiB",
	} {
		line, err := parse(strings.Fields(args))
		if err == nil && !line.help {
			err = line.validate()
		}
		if err != nil {
			t.Errorf("%s: %v", args, err)
		} else if got := meaning(line); got != want {
			t.Errorf("%s means %q, want %q", args, got, want)
		}
	}
}

func TestWrongCommandLinesAreExplained(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"sevre":                                   "unknown command sevre; did you mean serve?",
		"-h ver":                                  "did you mean version?",
		"--json tail orders":                      "unknown flag --json",
		"-- -h version":                           "unexpected argument -h",
		"version now":                             "unexpected argument now",
		"version --config=a":                      "unknown flag --config",
		"dev --nameserver=a":                      "unknown flag --nameserver",
		"dev --help --max_pending=1":              "did you mean --max-pending?",
		"dev --log":                               "did you mean --log-level or --log-format?",
		"dev -listen=a":                           "unknown flag -listen; did you mean --listen?",
		"dev -test.v":                             "unknown flag -test.v",
		"dev -f":                                  "unknown flag -f",
		"dev --no-auto-create":                    "did you mean --auto-create?",
		"dev --tokens-file --strict":              "--tokens-file needs a value",
		"dev --linger -1s":                        "write --linger=DURATION",
		"dev --linger":                            "--linger needs a value",
		"dev --quiet true":                        "unexpected argument true",
		"dev --quiet=maybe":                       "must be true or false",
		"dev --strict maybe":                      "unexpected argument maybe",
		"dev --config=a --config=b":               "more than once",
		"tail":                                    "give the name of a topic",
		"tail a b":                                "unexpected argument b",
		"find orders":                             "give either --id or --lookup-key",
		"find orders --id=a --lookup-key=b":       "give either --id or --lookup-key",
		"doctor a.b --nameserver=127.0.0.1:1":     `"a.b"`,
		"doctor a/b --pulsar=127.0.0.1:1":         "--namespace TENANT/NAMESPACE",
		"tail a-partition-0 --pulsar=127.0.0.1:1": "names one partition",
		"redis://:hunter2@cache":                  "redis://***@cache",
		"dev -redis=redis://:hunter2@cache":       "did you mean --redis?",
		"dev --rdis=redis://:hunter2@cache":       "did you mean --redis?",
		"dev --quiet=redis://:hunter2@cache":      "redis://***@cache",
		"dev --strict redis://:hunter2@cache":     "redis://***@cache",
	} {
		if printed := expectExit(t, exitUsage, strings.Fields(args), want); strings.Contains(printed, "hunter2") {
			t.Errorf("%s prints the password: %s", args, printed)
		}
	}
}

func TestHelpIsWrapped(t *testing.T) {
	t.Parallel()
	for _, c := range append(commands(), command{name: "--help"}) {
		for line := range strings.Lines(expectExit(t, exitOK, append(strings.Fields(c.name), "--help"), "Usage: gateway ")) {
			if len(line) > helpWidth+1 {
				t.Errorf("the help of %s has a line of %d characters: %s", c.name, len(line), line)
			}
		}
	}
}

func TestRocketMQChecksItsSettings(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ arg, want, commands string }{
		{"--namespace=a.b", `namespace is "a.b" (from the flag --namespace); it must be 1 to 100 letters`, "serve dev tail find"},
		{"--key-property=TAGS", `key-property is "TAGS" (from the flag --key-property); it must be a free property name`, "serve dev tail find"},
		{"--producer-group=" + strings.Repeat("g", 121), "(from the flag --producer-group); it must be 1 to 120 letters", "serve dev"},
		{"--delay-levels=1s,1.5m", `delay-levels is "1s,1.5m" (from the flag --delay-levels); it must be a list such as`, "serve"},
		{"--delay-levels=soon", `but "soon" is not a whole number`, "serve"},
	} {
		for command := range strings.FieldsSeq(c.commands) {
			needed := map[string][]string{"tail": {"orders"}, "find": {"orders", "--id=1"}}[command]
			expectExit(t, exitUsage, append([]string{command, c.arg}, needed...), c.want)
		}
		expectExit(t, exitFailure, []string{"doctor", c.arg}, c.want)
	}
	file := t.TempDir() + "/gateway.yaml"
	saveFile(t, file, "topics:\n  orders:\n    key-property: TAGS\n")
	expectExit(t, exitUsage, onFreePorts("dev", "--config", file), "gateway.yaml:3); it must be a free property name")
}

func TestDelayLevelsMeanWhatTheyDoToABroker(t *testing.T) {
	custom, err := wire.ParseDelayLevels("0s 007m 2h 3d")
	if err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]wire.DelayLevels{"": wire.StockDelayLevels(), "0s, 007M;2h 3D": custom} {
		if got := settingsFrom(t, "NAMESRV_ADDR=127.0.0.1", "GATEWAY_DELAY_LEVELS="+typed).DelayLevels; !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", typed, got, want)
		}
	}
}
