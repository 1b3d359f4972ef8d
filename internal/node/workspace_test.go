package node

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/pb"
)

func TestOnlyTheLatestIdleWorkspacesStayOpen(t *testing.T) {
	all := newWorkspaces(t.TempDir(), zap.NewNop())
	defer all.close()
	use := func(id string) *workspace {
		w, release, err := all.acquire(id)
		if err != nil {
			t.Fatal(err)
		}
		release()
		return w
	}
	first := use("first")
	if use("first") != first {
		t.Error("a log is opened again for each page")
	}
	for i := range idleWorkspaces {
		use(fmt.Sprint(i))
	}
	if len(all.open) != idleWorkspaces || use("first") == first {
		t.Errorf("%d workspaces are open", len(all.open))
	}
}

func TestUnusedLogsAreBoundedInBytes(t *testing.T) {
	all := newWorkspaces(t.TempDir(), zap.NewNop())
	defer all.close()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Each job is a minute later than the last, and its log is a hole of so many bytes.
	clock := time.Now().Add(-time.Hour)
	run := func(id string, bytes int64) {
		w, release, err := all.acquire(id)
		check(err)
		_, err = w.folder("", nil)
		check(err)
		all.prune()
		check(os.WriteFile(filepath.Join(w.dir, "log", "hole"), nil, 0o600))
		check(os.Truncate(filepath.Join(w.dir, "log", "hole"), bytes))
		release()
		clock = clock.Add(time.Minute)
		check(os.Chtimes(w.dir, clock, clock))
	}
	defer all.pin("pinned")()
	run("pinned", logLimit)
	run("read", logLimit)
	_, release, err := all.acquire("read")
	check(err)
	defer release()
	run("small", 100)
	run("again", 100)
	run("flood", logLimit)
	run("again", logLimit) // It has been measured while it was small.
	want := map[string]bool{"pinned": true, "read": true, "small": true, "flood": false, "again": false}
	for i := range keptLogBytes / logLimit {
		run(fmt.Sprint("late", i), logLimit-100)
		want[fmt.Sprint("late", i)] = true
	}
	all.prune()

	for id, kept := range want {
		page, err := logService{workspaces: all}.Read(t.Context(), &pb.LogQuery{Log: id})
		if check(err); page.Absent == kept {
			t.Errorf("the log of %s is absent: %v", id, page.Absent)
		}
		if _, err := os.Stat(filepath.Join(all.root, id, "work")); err != nil {
			t.Errorf("a working folder has gone with its log: %v", err)
		}
	}
	if info, err := os.Stat(filepath.Join(all.root, "flood")); err != nil || info.ModTime().After(clock) {
		t.Errorf("a workspace counts as used because it has lost its log (%v)", err)
	}
}
