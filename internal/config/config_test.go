package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/producerpool"
	"mqgateway/routecache"
)

type given struct {
	command         Command
	args, env, file string
}

func load(t *testing.T, in given) (*Config, error) {
	t.Helper()
	command, args := cmp.Or(in.command, Serve), strings.Fields(in.args)
	if in.file != "" {
		path := filepath.Join(t.TempDir(), "gateway.yaml")
		if err := os.WriteFile(path, []byte(in.file), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "--config", path)
	}
	flags := map[string][]string{}
	for len(args) > 0 {
		name, value, attached := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
		if args = args[1:]; !attached {
			value, args = args[0], args[1:]
		}
		if !slices.ContainsFunc(Flags(command), func(f Flag) bool { return f.Name == name }) {
			t.Fatalf("there is no flag --%s", name)
		}
		flags[name] = append(flags[name], value)
	}
	config, err := Load(command, flags, strings.Fields(in.env), func(Broker) Checks { return nil })
	if err == nil {
		config.File, config.written = "", nil // They differ between sources.
	}
	return config, err
}

func mustLoad(t *testing.T, in given) *Config {
	t.Helper()
	config, err := load(t, in)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestDefaultsAreThoseOfThePackages(t *testing.T) {
	want := Topic{Producer: producerpool.DefaultTopicConfig(), Route: routecache.TopicConfig{AutoCreate: true, KeyHold: 5 * time.Minute}, IdempotencyWindow: 10 * time.Minute, Ack: "stored"}
	if got := *mustLoad(t, given{command: Dev}).Topic("any"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEverySettingWorksFromEverySource(t *testing.T) {
	samples := map[string]string{
		"listen": "unix:/run/g.sock", "ops-listen": "OFF", "nameserver": "b:1", "broker-address": "a:1=b:2",
		"redis": "redis://other", "allow-anonymous": "Yes", "auto-create": "FALSE", "key-hold": "Forever",
		"delay-levels": "1s,2D", "strict": "yes", "broker-tls": "on", "broker-tls-insecure": "True",
		"pulsar": "PULSAR+SSL://b:1/", "pulsar-admin-url": "http://b:8080", "broker-cert-file": "/run/other", "broker-key-file": "/run/other",
		"message-trace": "Yes", "transaction-check-url": "HTTPS://app:8443/check?v=1",
		"DURATION": "7s", "COUNT": "7", "SIZE": "7MiB", "NAME": "007", "FILE": "/run/secret", "DIR": "/var/spool", "POINTER": "/a/b", "NAMES": "X-A,X-B",
	}
	// Other settings are refused without these.
	onRocketMQ := []string{
		"nameserver=a:1", "redis=redis://cache", "access-key-file=a", "secret-key-file=b", "tls-cert-file=c", "tls-key-file=d", "spool-dir=e",
		"transaction-check-url=http://app", "transaction-group=f", "invalid-topic=g",
	}
	onPulsar := []string{"pulsar=pulsar+ssl://a:1", "broker-cert-file=a", "broker-key-file=b"}
	for _, s := range new(Config).definitions() {
		companions := onRocketMQ
		if s.only == Pulsar || s.group == pulsarGroup {
			companions = onPulsar
		}
		text, ok := samples[s.name]
		if words := s.value.words; len(words) > 0 {
			text = strings.ToUpper(words[len(words)-1])
		} else if !ok {
			text = samples[s.value.placeholder]
		}
		base := ""
		for _, needed := range companions {
			if !strings.HasPrefix(needed, s.name+"=") {
				base += " --" + needed
			}
		}
		flagged := mustLoad(t, given{args: base + " --" + s.name + " " + text})
		if reflect.DeepEqual(flagged, mustLoad(t, given{args: "--" + strings.Join(companions, " --")})) {
			t.Errorf("--%s %s changes nothing", s.name, text)
		}
		for _, in := range []given{
			{args: base, env: s.variable() + "=" + text},
			{args: base, file: s.name + ": " + text},
			{args: base, file: s.name + ":\u00a0" + text},
			{args: base, file: "\ufeff# saved on Windows\r\n---\r\n" + s.name + ": '" + text + "'\r\n\r\n"},
		} {
			if got := mustLoad(t, in); !reflect.DeepEqual(got, flagged) {
				t.Errorf("%+v gives %+v, but the flag gives %+v", in, got, flagged)
			}
		}
		if s.perTopic {
			got := mustLoad(t, given{args: base, file: "topics:\n  t:\n    " + s.name + ": " + text})
			if *got.Topic("t") != flagged.defaults || *got.Topic("other") == flagged.defaults {
				t.Errorf("%s under topics gives %+v and %+v", s.name, got.Topic("t"), got.Topic("other"))
			}
		}
	}
}

func TestPrecedence(t *testing.T) {
	const file = "nameserver: file"
	for want, in := range map[string]given{
		"flag:9876":     {args: "--nameserver flag", env: "GATEWAY_NAMESERVER=variable NAMESRV_ADDR=alias", file: file},
		"variable:9876": {env: "GATEWAY_NAMESERVER=variable NAMESRV_ADDR=alias", file: file},
		"alias:9876":    {env: "GATEWAY_NAMESERVER= NAMESRV_ADDR=alias", file: file},
		"file:9876":     {file: file + "\nlinger:\n"},
	} {
		if got := mustLoad(t, in).NameServers; !slices.Equal(got, []string{want}) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestFleetIgnoresHowTheListIsWritten(t *testing.T) {
	fleet := mustLoad(t, given{args: "--nameserver a:9876,[::1]:9877"}).Fleet()
	for _, in := range []given{
		{args: "--nameserver [::1]:9877 --nameserver http://A/"},
		{env: "NAMESRV_ADDR=[::1]:9877;a;a:9876;"},
		{file: "nameserver:\n  - '[::1]:9877'\n  - a:9876\n"},
	} {
		if got := mustLoad(t, in).Fleet(); got != fleet {
			t.Errorf("%+v gives fleet %s, want %s", in, got, fleet)
		}
	}
	seen := map[string]bool{fleet: true}
	for _, args := range []string{"", "--namespace n", "--cluster-id x --namespace n", "--cluster-id x/n", "--cluster-id {x}"} {
		got := mustLoad(t, given{args: "--nameserver a " + args}).Fleet()
		if seen[got] || strings.ContainsAny(got, "{}") {
			t.Errorf("%q gives fleet %s, which is taken or holds a hash tag", args, got)
		}
		seen[got] = true
	}
}

func TestBrokerAddressesAsMapping(t *testing.T) {
	got := mustLoad(t, given{file: "nameserver: a\nbroker-address:\n  10.0.0.1:10911: localhost:1\n"}).BrokerAddresses
	if !maps.Equal(got, map[string]string{"10.0.0.1:10911": "localhost:1"}) {
		t.Errorf("got %v", got)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{"512": 512, "64MiB": 64 << 20, "64mi": 64 << 20, "1.5 KiB": 1536, "2MB": 2e6, "9B": 9} {
		if got, err := sizeUpTo[int](1)(text); got != want || err != nil {
			t.Errorf("%s gives %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestDurationsTakeDays(t *testing.T) {
	for _, in := range []given{
		{command: Dev, args: "--key-hold 1d12h"},
		{command: Dev, env: "GATEWAY_KEY_HOLD=1.5D"},
		{command: Dev, file: "key-hold: 1.5d"},
		{command: Dev, file: "topics: {t: {key-hold: 1d12h}}"},
	} {
		if got := mustLoad(t, in).Topic("t").Route.KeyHold; got != 36*time.Hour {
			t.Errorf("%+v gives %v, want 36h", in, got)
		}
	}
}

func TestTopicOverrides(t *testing.T) {
	config := mustLoad(t, given{command: Dev, args: "--max-pending 5 --linger 1ms", file: `
topics:
  orders-*: &small
    max-pending: 2
  audit-?: *small
  "*": {max-pending: 3}
  orders-eu: {max-pending: 1}
  plain:
`})
	for name, want := range map[string]int{"orders-eu": 1, "orders-us": 2, "audit-1": 2, "audit-12": 3, "plain": 5} {
		if got := config.Topic(name).Producer; got.MaxPending != want || got.Linger != time.Millisecond {
			t.Errorf("%s has %+v, want max-pending %d and the general linger", name, got, want)
		}
	}
	if allocations := testing.AllocsPerRun(10, func() { config.Topic("audit-12") }); allocations != 0 {
		t.Errorf("a look-up allocates %v times", allocations)
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for want, in := range map[string]given{
		`send-timeout is "10" (from the flag --send-timeout); it must be a duration with a unit`: {args: "--send-timeout 10"},
		`routing is "x" (from the variable GATEWAY_ROUTING); it must be one of round-robin,`:     {env: "GATEWAY_ROUTING=x"},
		`gateway.yaml:2); it must be a whole number from 1`:                                      {file: "linger: 1s\nmax-pending: 0"},
		`gateway.yaml:1: "max_pending" is not a setting; did you mean max-pending?`:              {file: "max_pending: 1"},
		`gateway.yaml:3: listen applies to the whole process`:                                    {file: "topics:\n  a:\n    listen: x"},
		`gateway.yaml:1); linger must be shorter`:                                                {args: "--linger 2s", file: "topics: {a: {send-timeout: 1s}}"},

		"no NameServer is set":          {args: "--nameserver ;"},
		"must be HOST or HOST:PORT":     {args: "--nameserver a:b"},
		"must be OLD=NEW":               {args: "--broker-address a:1"},
		"add --allow-anonymous":         {args: "--listen :7080"},
		"anyone who reaches it":         {args: "--listen example.test:7080 --allow-anonymous=false"},
		"must be HOST:PORT":             {args: "--listen 7080"},
		"must be a size":                {args: "--max-pending-bytes lots"},
		"must be from 1B to 1GiB":       {args: "--max-message-bytes 99999999999999999999GiB"},
		"must fit within":               {args: "--max-message-bytes 65MiB"},
		"must be true or false":         {args: "--auto-create=maybe"},
		"must have a value":             {args: "--routing="},
		"must be from 0s":               {args: "--drain-timeout=-1s"},
		"must be from 1s to 365d":       {args: "--idempotency-window=106752d"},
		"but redis is not":              {args: "--redis-password-file x"},
		"keep one":                      {args: "--redis-password-file x --redis redis://:hunter2@a"},
		"(from the flag --redis) must":  {args: "--redis redis://:hunter2"},
		"add --transaction-group":       {args: "--transaction-check-url http://a:hunter2@app/check"},
		"add --transaction-check-url":   {args: "--transaction-group shop"},
		"must be a URL with http://":    {args: "--transaction-group shop --transaction-check-url a:hunter2@app/check"},
		"not valid YAML":                {file: "redis: redis://:hunter2@a\nlinger: [1s"},
		"already defined":               {file: "linger: 1s\nlinger: 2s"},
		"several YAML documents":        {file: "linger: 1s\n---\nlinger: 2s"},
		"the file must be made of":      {file: "- linger"},
		"must be written as linger:":    {file: "linger: [1s]"},
		"is not a topic pattern":        {file: "topics: {'a.*': {}}"},
		"quotes":                        {file: "topics:\n  *-logs:\n    linger: 1s"},
		"can never apply":               {file: "topics: {'a*': {}, 'ab*': {}}"},
		"cannot read the settings file": {env: "GATEWAY_CONFIG=absent.yaml"},
	} {
		in.env += " NAMESRV_ADDR=a"
		if _, err := load(t, in); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v; want %s, and no password", in, err, want)
		}
	}
}

func TestInvalidYAMLGetsItsOwnCause(t *testing.T) {
	for file, want := range map[string]string{
		"topics:\n\tt:\n\t\tlinger: 1s\n":      ":2: this is not valid YAML: indent with spaces, not tabs",
		"```yaml\nlinger: 1s\n```\n":           ":1: this is not valid YAML: remove the ``` lines",
		"linger: 1s\nlinger: 2s\n":             ":2: this is not valid YAML: mapping key \"linger\" already defined",
		"topics:\n  *-logs:\n    linger: 1s\n": "quotes",
		"topics:\n  *:\n    linger: 1s\n":      "quotes",
		"topics: {*: {linger: 1s}}\n":          "quotes",
	} {
		_, err := load(t, given{command: Dev, file: file})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "quotes") != (want == "quotes") {
			t.Errorf("%q gives %v; want %s, and no other advice", file, err, want)
		}
	}
}

func TestUnknownVariablesWarn(t *testing.T) {
	got := mustLoad(t, given{command: Dev, env: "GATEWAY_LINGR=1s GATEWAY_PORT=tcp://x GATEWAY_SERVICE_HOST=x"}).Warnings
	if len(got) != 1 || !strings.Contains(got[0], "did you mean GATEWAY_LINGER?") {
		t.Errorf("got %q", got)
	}
}

func TestAFileThatSetsNothingWarns(t *testing.T) {
	for file, want := range map[string]int{"\n": 1, "# linger: 1ms\n": 1, "linger:\n": 1, "linger: 1ms\n": 0, "topics: {a: {linger: 1ms}}\n": 0} {
		if got := mustLoad(t, given{command: Dev, file: file}).Warnings; len(got) != want || want > 0 && !strings.Contains(got[0], "sets nothing") {
			t.Errorf("%q gave %q", file, got)
		}
	}
}

func TestDevIgnoresTheRealCluster(t *testing.T) {
	config := mustLoad(t, given{command: Dev, env: "NAMESRV_ADDR=a GATEWAY_CLUSTER_ID=production", file: "# empty\n"})
	if config.NameServers != nil || config.ClusterID != "" {
		t.Errorf("got %v and %q", config.NameServers, config.ClusterID)
	}
}

func TestProbeChoosesItsListener(t *testing.T) {
	for want, in := range map[string]given{
		"127.0.0.1:7081": {},
		"127.0.0.1:7080": {env: "GATEWAY_OPS_LISTEN=off"},
		"127.0.0.1:1":    {env: "GATEWAY_OPS_LISTEN=:1 GATEWAY_LISTEN=:2"},
		"unix:/s":        {env: "GATEWAY_OPS_LISTEN=:1", args: "--listen unix:/s"},
	} {
		in.command = Probe
		if got := mustLoad(t, in).Probe.Local().String(); got != want {
			t.Errorf("%+v asks %s, want %s", in, got, want)
		}
	}
}
