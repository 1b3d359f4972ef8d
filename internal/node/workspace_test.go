package node

import (
	"fmt"
	"testing"

	"go.uber.org/zap"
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
