package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDashboardSaysWhyThereIsNoLink(t *testing.T) {
	s := onCluster(t) // Its head serves no HTTP.
	s.muster(1, "dashboard").says("no link from the head at 127.0.0.1:", "--http off")
	s.muster(2, "dashboard --address a:b:c").says("the address of the cluster")
}

func TestTunnelsAreSuggestedOnlyForARemoteLoopback(t *testing.T) {
	here, _ := os.Hostname()
	for _, c := range []struct {
		page, head string
		overSSH    bool
		want       string
	}{
		{"http://127.0.0.1:7401/", "gpu-1:7400", false, "ssh -N -L 7401:127.0.0.1:7401 gpu-1"},
		{"http://127.0.0.1:7401/", "127.0.0.1:7400", true, "ssh -N -L 7401:127.0.0.1:7401 " + here},
		{"http://127.0.0.1:7401/", "127.0.0.1:7400", false, ""},
		{"http://10.0.0.1:7401/", "10.0.0.1:7400", true, ""},
	} {
		if got := tunnelHint(dashboardLink{URL: c.page, Head: c.head}, c.overSSH); !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestTheBrowserGetsTheLinkInAPrivateFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv("BROWSER", "true")
	const link = "http://127.0.0.1:7401/#login=SECRET"
	if err := openBrowser(link); err != nil {
		t.Fatal(err)
	}
	cache, _ := os.UserCacheDir()
	page := filepath.Join(cache, "muster", "dashboard.html")
	text, _ := os.ReadFile(page)
	if info, err := os.Stat(page); err != nil || info.Mode().Perm() != 0o600 || !strings.Contains(string(text), link) {
		t.Errorf("the file is %v (%v), and holds %s", info, err, text)
	}
	t.Setenv("BROWSER", filepath.Join(dir, "missing"))
	if err := openBrowser(link); err == nil || !strings.Contains(err.Error(), "open the link yourself") {
		t.Errorf("without a browser: %v", err)
	}
}
