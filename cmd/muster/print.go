package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/muster/muster/internal/wording"
)

// print writes value as JSON if that was asked for, and else the table that draw makes.
func (a *app) print(value any, draw func(*table)) error {
	if a.json {
		encoder := json.NewEncoder(a.out())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	t := &table{tabwriter.NewWriter(a.out(), 0, 0, 2, ' ', 0)}
	draw(t)
	return t.Flush()
}

type table struct{ *tabwriter.Writer }

// row adds a row of one line. An empty cell shows as a dash, unless it is the last.
func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = wording.Printable(strings.Join(strings.Fields(fmt.Sprint(cell)), " ")); i < len(cells)-1 {
			texts[i] = cmp.Or(texts[i], "-")
		}
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// cell is a cell of a column that is not always shown.
func cell(shown bool, value any) []any {
	if shown {
		return []any{value}
	}
	return nil
}

// optional is the cell of a number that may be absent.
func optional(n *int) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

// field adds a row of a name and a value, unless the value is empty.
func (t *table) field(name string, value any) {
	if fmt.Sprint(value) != "" {
		t.row(name+":", value)
	}
}

// gap starts a table with columns of its own.
func (t *table) gap() { fmt.Fprintln(t) }

func devices(gpus []int, simulated bool) string {
	texts := make([]string, len(gpus))
	for i, gpu := range gpus {
		texts[i] = strconv.Itoa(gpu)
	}
	return strings.Join(texts, ",") + when(simulated, " (simulated)")
}

// pairs returns a map as "a=1,b=2".
func pairs[V any](m map[string]V) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		texts = append(texts, fmt.Sprintf("%s=%v", key, m[key]))
	}
	return strings.Join(texts, ",")
}

func age(since time.Time) string {
	switch d := max(time.Since(since), 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0fs", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0fh", d.Hours())
	default:
		return fmt.Sprintf("%.0fd", d.Hours()/24)
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
