package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// A sample is one lap's figures, in the units of columns.
type sample struct{ rate, p50, p99, cpu, idleRSS, peakRSS float64 }

type column struct {
	title    string
	decimals int
	value    func(sample) float64
}

func columns() []column {
	return []column{
		{"messages/s", 0, func(s sample) float64 { return s.rate }},
		{"p50 ms", 2, func(s sample) float64 { return s.p50 }},
		{"p99 ms", 2, func(s sample) float64 { return s.p99 }},
		{"CPU µs/message", 1, func(s sample) float64 { return s.cpu }},
		{"idle RSS MB", 1, func(s sample) float64 { return s.idleRSS }},
		{"peak RSS MB", 1, func(s sample) float64 { return s.peakRSS }},
	}
}

// A series is one contender's laps.
type series struct {
	name string
	laps []sample
}

func (s series) median(c column) float64 {
	var values []float64
	for _, lap := range s.laps {
		values = append(values, c.value(lap))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (s series) cells() (cells []string) {
	for _, c := range columns() {
		cells = append(cells, fmt.Sprintf("%.*f", c.decimals, s.median(c)))
	}
	return cells
}

func (s series) ratios(to series) (cells []string) {
	for _, c := range columns() {
		cells = append(cells, fmt.Sprintf("%.2fx", s.median(c)/to.median(c)))
	}
	return cells
}

// pairedRatios divides each lap by the same lap of the other series. It returns the geometric
// mean of those ratios and, if there are several laps, its standard error.
func (s series) pairedRatios(to series) (cells []string) {
	for _, c := range columns() {
		n, logs := float64(len(s.laps)), make([]float64, len(s.laps))
		var mean, squares float64
		for i := range logs {
			logs[i] = math.Log(c.value(s.laps[i]) / c.value(to.laps[i]))
			mean += logs[i] / n
		}
		for _, value := range logs {
			squares += (value - mean) * (value - mean)
		}
		cell := fmt.Sprintf("%.3fx", math.Exp(mean))
		if n > 1 {
			cell += fmt.Sprintf(" ±%.3f", math.Exp(mean)*math.Sqrt(squares/(n-1)/n))
		}
		cells = append(cells, cell)
	}
	return cells
}

// report prints each series' medians, and compares the first with the baseline and with each other server that stores messages.
func report(out io.Writer, w workload, all []series) error {
	fmt.Fprintf(out, "\n%s: %s, %d at once; medians of %d laps\n", w.name, w.title, w.connections, len(all[0].laps))
	t := newTable(out)
	for _, s := range all {
		t.row(s.name, s.cells()...)
	}
	first, others := all[0], all[1:]
	if len(others) > 0 && others[0].name == baselineName {
		t.row(first.name+"/"+baselineName+", paired", first.pairedRatios(others[0])...)
		others = others[1:]
	}
	for _, other := range others {
		if other.name != emptyName {
			t.row(first.name+"/"+other.name, first.ratios(other)...)
		}
	}
	return t.Flush()
}

// reportVariants prints each series' medians, and its rate as a ratio to the first's.
func reportVariants(out io.Writer, all []series) error {
	fmt.Fprintf(out, "\nthe gateway alone; medians of %d laps\n", len(all[0].laps))
	t := newTable(out, "rate/"+all[0].name)
	for _, s := range all {
		t.row(s.name, append(s.cells(), s.ratios(all[0])[0])...)
	}
	return t.Flush()
}

type table struct{ *tabwriter.Writer }

func newTable(out io.Writer, moreTitles ...string) table {
	var titles []string
	for _, c := range columns() {
		titles = append(titles, c.title)
	}
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)}
	t.row("", append(titles, moreTitles...)...)
	return t
}

func (t table) row(name string, cells ...string) {
	fmt.Fprintf(t, "%s\t%s\t\n", name, strings.Join(cells, "\t"))
}
