package chaos

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Report is the result of a run. Times are in seconds.
type Report struct {
	Version  int       `json:"version"`
	Seed     uint64    `json:"seed"`
	Services []string  `json:"services"`
	Faults   []Outcome `json:"faults"`
	// Problems are the broken budgets and the faults that never healed.
	Problems    []string `json:"problems"`
	Interrupted bool     `json:"interrupted"`
}

// Outcome is what one fault cost. But for At, times count from the fault.
type Outcome struct {
	Kind     string         `json:"kind"`
	Target   string         `json:"target"`
	At       float64        `json:"at"`
	Requests int            `json:"requests"`
	Failed   int            `json:"failed"`
	FailedBy map[string]int `json:"failedByService"`
	// Traffic is when the last request that failed was sent.
	Traffic float64 `json:"trafficHealedAfter"`
	// Whole is when each workload, node or the API, if it suffered, was whole again for good.
	Whole map[string]float64 `json:"wholeAfter"`
	// Heal is the latest of those times. It is a lower bound unless Healed.
	Heal   float64 `json:"healedAfter"`
	Healed bool    `json:"healed"`
}

func seconds(d time.Duration) float64 { return float64(max(d, 0).Milliseconds()) / 1000 }

// NoLimit is a figure of a Budget that nothing breaks.
const NoLimit = -1

// Budget is what each fault may cost.
type Budget struct {
	Failed int
	Heal   time.Duration
}

func (b Budget) brokenBy(o Outcome) []string {
	var problems []string
	if b.Failed >= 0 && o.Failed > b.Failed {
		problems = append(problems, fmt.Sprintf("%s %s failed %d requests; the budget is %d", o.Kind, o.Target, o.Failed, b.Failed))
	}
	if b.Heal >= 0 && o.Heal > b.Heal.Seconds() {
		problems = append(problems, fmt.Sprintf("%s %s took %.1f s to heal; the budget is %s", o.Kind, o.Target, o.Heal, b.Heal))
	}
	return problems
}

// slowest names what was whole last.
func (o Outcome) slowest() string {
	slowest := "-"
	for _, name := range slices.Sorted(maps.Keys(o.Whole)) {
		if slowest == "-" || o.Whole[name] > o.Whole[slowest] {
			slowest = name
		}
	}
	return slowest
}

// Rows returns the headings, and a row for each fault.
func (r Report) Rows() [][]string {
	rows := [][]string{{"FAULT", "TARGET", "REQUESTS", "FAILED", "TRAFFIC HEALED", "ALL HEALED", "LAST WHOLE"}}
	for _, o := range r.Faults {
		healed := "no"
		if o.Healed {
			healed = fmt.Sprintf("%.1f s", o.Heal)
		}
		rows = append(rows, []string{o.Kind, o.Target, fmt.Sprint(o.Requests), fmt.Sprint(o.Failed), fmt.Sprintf("%.1f s", o.Traffic), healed, o.slowest()})
	}
	return rows
}

// WriteTable prints the rows.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range r.Rows() {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}
