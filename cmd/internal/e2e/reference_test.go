package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write the reference of commands again")

const (
	referencePage = "../../../docs/reference/commands.md"
	referenceHead = `# Commands

This is what ` + "`--help`" + ` says; ` + "`make reference`" + ` writes it again. Each flag can also come from the variables below its command, or from a
[config file](../cluster.md#configuration). An install also calls the two daemons ` + "`muster-head` and `muster-node`" + `.
`
)

var (
	subcommands = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	inherited   = regexp.MustCompile(`(?s)\n+(Global Flags:|Use ").*`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:-\w, )?--([a-z0-9-]+)`)
)

func TestTheReferenceOfCommandsIsCurrent(t *testing.T) {
	m, page := newMachine(t), referenceHead
	for _, program := range []string{"muster", "head", "node"} {
		page += m.reference(program)
	}
	if *rewrite {
		if err := os.WriteFile(referencePage, []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if written, err := os.ReadFile(referencePage); err != nil || string(written) != page {
		t.Errorf("%s is out of date: run make reference", filepath.Base(referencePage))
	}
}

// reference returns the sections for a command and all below it.
func (m *machine) reference(command string) string {
	words := strings.Fields(command)
	help := m.spawn(filepath.Join(bin, words[0]), append(words[1:], "--help")...).exits(0).Output()
	own := inherited.ReplaceAllString(strings.TrimSpace(help), "")
	section := fmt.Sprintf("\n%s %s\n\n```\n%s\n```\n", strings.Repeat("#", min(len(words)+1, 3)), command, own)

	var variables []string
	_, flags, _ := strings.Cut(own, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		if match[1] != "help" && match[1] != "version" {
			name := strings.Join(append(words[1:len(words):len(words)], match[1]), "_")
			variables = append(variables, "`MUSTER_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"`")
		}
	}
	if len(variables) > 0 {
		section += "\n" + strings.Join(variables, ", ") + "\n"
	}
	if listed := subcommands.FindStringSubmatch(help); listed != nil && command != "muster completion" {
		for line := range strings.Lines(listed[1]) {
			if name := strings.Fields(line)[0]; name != "help" {
				section += m.reference(command + " " + name)
			}
		}
	}
	return section
}
