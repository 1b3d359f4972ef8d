package client_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/job"
)

func TestProgressCountsWhatIsShippedAndSaved(t *testing.T) {
	s, dir := start(t, nodes(0, 0)), t.TempDir()
	data := make([]byte, 1<<20)
	rand.Read(data)
	check(t, os.WriteFile(filepath.Join(dir, "data"), data, 0o600))
	last, reports := map[string]client.Progress{}, map[string]int{}
	c := s.Client(client.WithProgress(func(p client.Progress) { last[p.Text], reports[p.Text] = p, reports[p.Text]+1 }))

	must(c.Submit(s.ctx, job.Spec{WorkingDir: dir, Roles: []job.Role{{Name: "r", Command: []string{"true"}}}}))(t)
	must(c.SaveSnapshot(s.ctx, filepath.Join(dir, "saved")))(t)
	check(t, c.Close())
	size := last["packing the working folder"].Bytes
	for text, want := range map[string]string{
		"packing the working folder":  fmt.Sprint(size, 0),
		"shipping the working folder": fmt.Sprint(size, size),
		"saving the snapshot":         fmt.Sprint(must(os.Stat(filepath.Join(dir, "saved")))(t).Size(), 0),
	} {
		if p := last[text]; !p.Done || p.Bytes < 1<<20 || fmt.Sprint(p.Bytes, p.Total) != want || reports[text] < 5 {
			t.Errorf("%s: %d reports, the last %+v; want the bytes and total %s", text, reports[text], p, want)
		}
	}
}
