package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestPulsarAddressesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"a":                              "{[a:6650] false}",
		"PULSAR://A:1/":                  "{[a:1] false}",
		"pulsar://a:1,b,a:1,":            "{[a:1 b:6650] false}",
		"pulsar://a:1;pulsar://[::1]:2":  "{[a:1 [::1]:2] false}",
		"pulsar+ssl://a,b:1":             "{[a:6651 b:1] true}",
		"pulsar+ssl://a,pulsar+ssl://b/": "{[a:6651 b:6651] true}",
	} {
		c := mustLoad(t, given{args: "--pulsar " + text, env: "NAMESRV_ADDR=ignored"})
		if got := fmt.Sprint(c.Pulsar); got != want || c.BrokerTLS.Enabled != c.Pulsar.TLS || len(c.NameServers) > 0 {
			t.Errorf("%s gives %s and %+v, want %s", text, got, c.BrokerTLS, want)
		}
	}
}

func TestPulsarHasItsOwnDefaults(t *testing.T) {
	c := mustLoad(t, given{args: "--pulsar a", file: "topics: {t: {linger: 1ms}, u: {key-hash: pulsar-go}}"})
	p := c.Topic("t").Producer
	if got := fmt.Sprintln(c.Namespace, p.KeyHash, p.KeyProperty, c.Topic("u").Producer.KeyHash); got != "public/default pulsar-java  pulsar-go\n" {
		t.Errorf("got %s", got)
	}
}

func TestSettingsOfTheOtherBrokerStopTheStart(t *testing.T) {
	for want, in := range map[string]given{
		"nameserver is set (from the flag --nameserver) and so is pulsar": {args: "--pulsar a --nameserver b"},
		"nameserver is set (from the variable GATEWAY_NAMESERVER)":        {args: "--pulsar a", env: "GATEWAY_NAMESERVER=b"},

		"producer-group is set":            {args: "--pulsar a", file: "producer-group: g"},
		"namespace-mode is set":            {args: "--pulsar a --namespace-mode header"},
		"delay-levels is set":              {args: "--pulsar a --delay-levels 1s"},
		"message-trace is set":             {args: "--pulsar a --message-trace=true"},
		"transaction-group is set":         {args: "--pulsar a --transaction-group g"},
		"access-key-file is set":           {args: "--pulsar a --access-key-file f"},
		"GATEWAY_SECRET_KEY is set":        {args: "--pulsar a", env: "GATEWAY_SECRET_KEY=hunter2"},
		"but pulsar is not":                {args: "--nameserver a --pulsar-token-file f"},
		"belongs in --pulsar-admin-url":    {args: "--pulsar http://a:8080"},
		"must be pulsar://HOST:6650":       {args: "--pulsar pulsar://a,pulsar+ssl://b"},
		"use pulsar+ssl:// and the TLS":    {args: "--pulsar a --broker-ca-file f"},
		"keep one":                         {args: "--pulsar pulsar+ssl://a --broker-tls=false"},
		"are needed together":              {args: "--pulsar pulsar+ssl://a --broker-cert-file f"},
		"must be a URL with http:// or ht": {args: "--pulsar a --pulsar-admin-url admin:hunter2@a"},
	} {
		if _, err := load(t, in); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v; want %s, and no password", in, err, want)
		}
	}
}

func TestFleetsOfDifferentBrokersShareNoKeys(t *testing.T) {
	fleets := map[string]string{}
	for _, args := range []string{
		"--nameserver a:1", "--pulsar a:1", "--pulsar a:1 --pulsar-listener b", "--pulsar a:1 --namespace b/c",
		"--nameserver a:1 --cluster-id b", "--pulsar a:1 --cluster-id b",
	} {
		fleet := mustLoad(t, given{args: args}).Fleet()
		if other, taken := fleets[fleet]; taken {
			t.Errorf("%s and %s are both %s", args, other, fleet)
		}
		fleets[fleet] = args
	}
}
