package main

import (
	"strings"
	"testing"
)

func TestALapWithAFailureHasNoFigures(t *testing.T) {
	for output, want := range map[string]string{
		`RESULT {"replies":9,"refused":1}`: "1 requests were refused",
		`RESULT {"replies":9,"broken":2}`:  "2 broke",
		`RESULT {"replies":0}`:             "no request was answered",
		`unable to connect`:                "unable to connect",
	} {
		if _, err := parseLoad([]byte(output)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", output, err, want)
		}
	}
}

func laps(values ...float64) (samples []sample) {
	for _, v := range values {
		samples = append(samples, sample{v, 2 * v, 3 * v, 4 * v, 5 * v, 6 * v})
	}
	return samples
}

func TestTheBaselineIsComparedLapByLap(t *testing.T) {
	for want, all := range map[string][]series{
		// The ratios are 1 and 4. Their logarithms have the mean ln 2 and the standard error ln 2.
		"gateway/baseline, paired" + strings.Repeat(" 2.000x ±1.386", 6): {{"gateway", laps(100, 40)}, {baselineName, laps(100, 10)}},
		"gateway/baseline, paired" + strings.Repeat(" 0.500x", 6) + " gateway/official" + strings.Repeat(" 5.00x", 6): {
			{"gateway", laps(5)}, {baselineName, laps(10)}, {"official", laps(1)},
		},
		"gateway 5 10.00 15.00 20.0 25.0 30.0": {{"gateway", laps(5)}},
	} {
		var out strings.Builder
		if err := report(&out, workloads()[0], all); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(got, want) {
			t.Errorf("got\n%s\nwant it to end with\n%s", got, want)
		}
	}
}

func TestReportGivesMediansAndTheirRatio(t *testing.T) {
	var out strings.Builder
	if err := report(&out, workloads()[0], []series{{"ours", laps(90, 1, 30)}, {"theirs", laps(14, 10)}}); err != nil {
		t.Fatal(err)
	}
	want := "ours 30 60.00 90.00 120.0 150.0 180.0 theirs 12 24.00 36.00 48.0 60.0 72.0 ours/theirs" + strings.Repeat(" 2.50x", 6)
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s\nwant it to end with\n%s", got, want)
	}
}

func TestBadOptionsSayHowToFixThem(t *testing.T) {
	for arg, want := range map[string]string{
		"-workloads=singel": "choose from single,keyed",
		"-laps=0":           "at least 1",
		"-lap=1500ms":       "whole seconds",
		"-warm-up=1ms":      "whole seconds",
		"keyed":             "-workloads",
	} {
		if _, err := parseOptions([]string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", arg, err, want)
		}
	}
}
