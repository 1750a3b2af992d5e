package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/goccy/go-yaml"

	"mqgateway/internal/app"
	"mqgateway/internal/config"
)

// lastSteps is what shutting down may take after the drain.
const lastSteps = 4500 * time.Millisecond

func deployed(t *testing.T, name string) string {
	t.Helper()
	return readText(t, "../../deploy/"+name)
}

func settingsFrom(t *testing.T, environment ...string) *config.Config {
	t.Helper()
	settings, err := app.LoadSettings(config.Serve, nil, environment)
	if err != nil || len(settings.Warnings) > 0 {
		t.Fatal(err, settings)
	}
	return settings
}

func TestKubernetesExampleFitsTheGateway(t *testing.T) {
	type probe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	var pod struct {
		Grace    int `yaml:"terminationGracePeriodSeconds"`
		Sidecars []struct {
			RestartPolicy string `yaml:"restartPolicy"`
			Env           []struct{ Name, Value string }
			Ports         []struct {
				Number int `yaml:"containerPort"`
			}
			Startup   probe `yaml:"startupProbe"`
			Liveness  probe `yaml:"livenessProbe"`
			Readiness probe `yaml:"readinessProbe"`
		} `yaml:"initContainers"`
	}
	path, _ := yaml.PathString("$.spec.template.spec")
	if err := path.Read(strings.NewReader(deployed(t, "kubernetes.yaml")), &pod); err != nil {
		t.Fatal(err)
	}
	sidecar := pod.Sidecars[0]
	var environment []string
	for _, variable := range sidecar.Env {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	settings := settingsFrom(t, environment...)
	if needed := 30*time.Second + settings.ShutdownDelay + settings.DrainTimeout + lastSteps; time.Duration(pod.Grace)*time.Second < needed {
		t.Errorf("the grace period is %d s, and stopping may take %v", pod.Grace, needed)
	}
	if sidecar.RestartPolicy != "Always" || settings.OpsListen.Address != fmt.Sprint(":", sidecar.Ports[0].Number) {
		t.Errorf("the sidecar is %+v, and listens at %v", sidecar, settings.OpsListen)
	}
	gateway, _ := serve(t)
	for _, p := range []probe{sidecar.Startup, sidecar.Liveness, sidecar.Readiness} {
		expect(t, gateway.get(gateway.ops+p.HTTPGet.Path), "200 OK", `"status":"ok"`)
	}
}

func TestTheSpoolsOfTheExamplesOutliveTheirGateways(t *testing.T) {
	var set struct {
		Kind string
		Spec struct {
			Claims []struct {
				Metadata struct{ Name string }
			} `yaml:"volumeClaimTemplates"`
		}
	}
	manifest := deployed(t, "kubernetes.yaml")
	if err := yaml.Unmarshal([]byte(manifest), &set); err != nil || set.Kind != "StatefulSet" {
		t.Fatal(set, err)
	}
	mount := matches(`name: `+set.Spec.Claims[0].Metadata.Name+`, mountPath: (\S+) `, manifest)[0]
	expect(t, manifest, "GATEWAY_SPOOL_DIR, value: "+mount+"/")
	state := matches(`(?m)^StateDirectory=(\S+)`, deployed(t, "gateway.service"))[0]
	expect(t, settingsFrom(t, "GATEWAY_CONFIG=../../deploy/gateway.yaml").SpoolDir, "/var/lib/"+state+"/")
}

func TestSystemdUnitWaitsLongerThanTheDrain(t *testing.T) {
	settings := settingsFrom(t, "GATEWAY_CONFIG=../../deploy/gateway.yaml")
	allowed, err := time.ParseDuration(regexp.MustCompile(`TimeoutStopSec=(\d+)`).FindStringSubmatch(deployed(t, "gateway.service"))[1] + "s")
	if needed := settings.ShutdownDelay + settings.DrainTimeout + lastSteps; err != nil || allowed < needed {
		t.Errorf("systemd waits %v (%v), and stopping may take %v", allowed, err, needed)
	}
}

func TestComposeHeapsAreConsistent(t *testing.T) {
	var compose struct {
		Services map[string]struct{ Environment map[string]string }
	}
	if err := yaml.Unmarshal([]byte(readText(t, "../../docker-compose.yml")), &compose); err != nil {
		t.Fatal(err)
	}
	// The image's runserver.sh and runbroker.sh put these before JAVA_OPT_EXT, and the JVM takes the last of each.
	for service, image := range map[string]string{"nameserver": "-Xms1g -Xmx1g -Xmn512M", "broker": "-Xms2g -Xmx2g -Xmn1g"} {
		flags, mebibytes := image+" "+compose.Services[service].Environment["JAVA_OPT_EXT"], map[string]int{}
		for _, flag := range regexp.MustCompile(`-x(m[sxn])(\d+)([mg])`).FindAllStringSubmatch(strings.ToLower(flags), -1) {
			size, _ := strconv.Atoi(flag[2])
			mebibytes[flag[1]] = size * map[string]int{"m": 1, "g": 1024}[flag[3]]
		}
		if young, initial, most := mebibytes["mn"], mebibytes["ms"], mebibytes["mx"]; young >= initial || initial > most || most > 512 {
			t.Errorf("%s runs with %s; want -Xmn < -Xms <= -Xmx <= 512m", service, flags)
		}
	}
}

// everyMetric returns /metrics once a gateway has produced every metric.
func everyMetric(t *testing.T) string {
	t.Helper()
	gateway, cluster := serve(t, "--route-refresh=50ms", "--spool-dir", t.TempDir(), "--redis=redis://"+miniredis.RunT(t).Addr(),
		"--transaction-group=shop", answeringChecks(t, "unknown"))
	cluster.CreateTopic("orders", 1)
	expect(t, gateway.publish("orders", "transaction=a"), "200 OK")
	cluster.CreateTopic("orders", 2)
	cluster.Broker("broker-a").Freeze()
	expect(t, gateway.publish("orders", "partition=0&ack=queued&timeout=500ms"), "202")
	scrape := func() string { return gateway.get(gateway.ops + "/metrics") }
	await(t, `(?m)^gateway_cutovers_total.* 1$`, scrape)
	await(t, `(?m)^gateway_queued_lost_total.* 1$`, scrape)
	return scrape()
}

func TestAlertsAndDashboardNameMetricsThatExist(t *testing.T) {
	t.Parallel()
	metrics := everyMetric(t)
	for _, file := range []string{"alerts.yaml", "grafana-dashboard.json"} {
		names := regexp.MustCompile(`\b(gateway|messaging|process)_\w+`).FindAllString(deployed(t, file), -1)
		if len(names) < 6 {
			t.Errorf("%s names only %q", file, names)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(metrics) {
				t.Errorf("%s names %s, which is not among\n%s", file, name, metrics)
			}
		}
	}
}
