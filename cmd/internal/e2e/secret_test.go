//go:build faults

package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTokenShowsNowhere(t *testing.T) {
	s := newSite(t)
	places := map[string]string{}
	for _, line := range []string{"nodes", "demand", "group list", "group show home", "job list", "job status idle", "job endpoints idle"} {
		for _, form := range []string{"", " --json"} {
			places["muster "+line+form] = s.start("muster " + line + form).exits(0).Output()
		}
	}
	places["a job's log"] = s.start("muster job logs idle").exits(0, "MUSTER_WORKER_TICKET").Output()
	for _, program := range []string{"head", "node", "muster"} {
		places[program+"'s help"] = s.start(program, "--help").exits(0).Output()
	}
	places["the refusal of a mistyped token"] = s.with("MUSTER_TOKEN="+s.token+"0").start("muster nodes").exits(1, "wrong token").Output()

	var given []string // The processes to which the test itself gave the token.
	for _, daemon := range s.daemons {
		places[fmt.Sprint("the log of ", daemon.Cmd.Args)] = daemon.Output()
		given = append(given, fmt.Sprint("/proc/", daemon.Cmd.Process.Pid))
	}
	procs := s.procs()
	if len(procs) < len(given)+2*3 {
		t.Fatalf("found only %v, want three workers and their reapers too", s.survivors())
	}
	for _, proc := range procs {
		command := string(must(os.ReadFile(proc + "/cmdline")))
		places["the arguments of "+proc] = command
		if !slices.Contains(given, proc) {
			places[fmt.Sprintf("the environment of %q", command)] += string(must(os.ReadFile(proc + "/environ")))
		}
	}
	must(0, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	if places[filepath.Join(s.dir, "head/raft.db")] == "" {
		t.Error("the ledger was not searched")
	}

	for name, secret := range map[string][]byte{"the token": []byte(s.token), "the gossip key": s.keys.Gossip(), "the endpoints' key": s.keys.Data()} {
		for _, form := range []string{string(secret), hex.EncodeToString(secret), base64.RawStdEncoding.EncodeToString(secret[:30])} {
			for place, text := range places {
				if strings.Contains(text, form) {
					t.Errorf("%s is in %s", name, place)
				}
			}
		}
	}
}
