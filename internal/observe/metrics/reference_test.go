package metrics

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write the tables in docs/metrics.md again")

func table(definitions []Definition) string {
	text := "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	for _, d := range definitions {
		labels := ""
		if len(d.Labels) > 0 {
			labels = "`" + strings.Join(d.Labels, "`, `") + "`"
		}
		text += fmt.Sprintf("| `%s` | %s | %s | %s |\n", d.Name, d.Type, labels, d.Help)
	}
	return text
}

func TestTheManualListsEveryMetric(t *testing.T) {
	const page = "../../../docs/metrics.md"
	present, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	wanted := present
	for heading, definitions := range map[string][]Definition{"### Heads\n\n": NewHead().Definitions(), "### Nodes\n\n": NewNode().Definitions()} {
		section := regexp.MustCompile(heading + `(\|.*\n)*\n*`)
		if !section.Match(wanted) {
			t.Fatalf("the page lacks %q", heading)
		}
		wanted = section.ReplaceAllLiteral(wanted, []byte(heading+table(definitions)+"\n")) // Or Markdown takes the next line for a row.
	}
	if *rewrite {
		if err := os.WriteFile(page, wanted, 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(wanted) != string(present) {
		t.Error("docs/metrics.md is out of date: run go test ./internal/observe/metrics -rewrite")
	}
}
