//go:build install

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// fenced returns a page's blocks of code in one language.
func fenced(t *testing.T, page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(source(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// follow runs commands as a reader would, from the top of a clone. A line that is all comment is a part of the output.
// The steps of make run first, since only the test's own environment has Go's caches.
func (m *machine) follow(script string) {
	m.t.Helper()
	var steps, promised []string
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "make ") {
			build(m.t, checkout(m.t, ""), strings.ReplaceAll(line, "~", m.dir))
		} else if output, is := strings.CutPrefix(line, "# "); is {
			promised = append(promised, regexp.QuoteMeta(strings.TrimSpace(output)))
		} else {
			steps = append(steps, line)
		}
	}
	m.sh(strings.Join(steps, ""), promised...)
}

// They share the default port, and so take turns. The README's Python is run by python/tests.
func TestInstallByTheManual(t *testing.T) {
	m := newMachine(t).with("PATH=/usr/bin:/bin")
	t.Cleanup(func() { m.kill("--data-dir") })
	m.follow(strings.Join(fenced(t, "docs/quickstart.md", "sh"), ""))
	if left := m.survivors(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}

	m.follow(strings.Join(fenced(t, "README.md", "sh"), ""))
	program := fenced(t, "README.md", "go")[0]
	m.write("main.go", program)
	build(t, checkout(t, ""), "go build -tags grpcnotrace -o "+m.dir+"/program "+m.dir+"/main.go")
	_, promised, _ := strings.Cut(program, "fmt.Println(texts[1]) // ")
	m.sh("./program && .local/bin/muster down", regexp.QuoteMeta(strings.Split(promised, "\n")[0]+"\n"))
}
