package main

import (
	"path/filepath"
	"strings"
	"testing"
)

// controls clears the screen in both spellings, retitles the window, goes back over its line, and reverses what follows.
const controls = "\x1b[2J\u009b2J\x1b]0;title\a\r\u202e"

func (o output) isHarmless() output {
	o.t.Helper()
	if text := o.stdout + o.stderr; strings.ContainsAny(text, "\x1b\u009b\a\r\u202e") {
		o.t.Errorf("a terminal would act on %q", text)
	}
	return o
}

func TestOnlyAWorkersOwnLinesReachTheTerminalAsTheyAre(t *testing.T) {
	s := onCluster(t)
	s.muster(0, "run --detach --name loud -- sh -c", `printf 'a%sz\n' "$0" >&2; exit 1`, controls)
	s.muster(1, "job wait loud").isHarmless()
	s.muster(0, "job status loud").isHarmless().prints(`a\u001b[2J\u009b2J`)
	s.muster(0, "job status --json loud").isHarmless().holds("failure.tail=a" + strings.Replace(controls, "\r", "\n", 1) + "z")
	s.muster(0, "job list").isHarmless()
	if got := s.muster(0, "job logs loud").stdout; !strings.Contains(got, "a\x1b[2J") {
		t.Errorf("the log is %q", got)
	}

	s.muster(1, "job status", controls).isHarmless()
	s.muster(2, "job submit -f", controls).isHarmless()
	s.muster(2, "nodes", "--"+controls).isHarmless()
	for _, flag := range []string{"--name=", "--namespace=", "--selector=k=", "--resource=1", "--strategy="} {
		s.muster(2, "run", flag+controls, "true").isHarmless()
	}
	s.muster(2, "job submit -f", s.file(`roles: {"\e[2J": {command: [x]}}`)).isHarmless().says("unprintable")
	s.muster(2, "plan -f", s.file("bundles: [{CPU: 1}]"), "--nodes", s.file(`[{name: a, resources: {CPU: 1}, labels: {k: "\e[2J"}}]`)).isHarmless().says("unprintable")
}

func TestNamesAreNotPaths(t *testing.T) {
	s, outside := onCluster(t), t.TempDir()
	name := strings.Repeat("../", 16) + outside[1:] + "/stray"
	s.muster(0, "job submit -f", s.file("name: "+name+"\nworking_dir: .\nroles: {"+name+": {command: [sh, -c, 'touch made $TORCHELASTIC_ERROR_FILE; echo done']}}"))
	s.muster(0, "job wait", name)
	s.muster(0, "job logs", name).prints("done")
	if made, err := filepath.Glob(outside + "/*"); len(made) > 0 {
		t.Errorf("outside the data folders are %v, %v", made, err)
	}
}
