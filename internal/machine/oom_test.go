package machine

import (
	"testing"
	"testing/fstest"
)

func TestOOMKillsComeFromTheNarrowestCounter(t *testing.T) {
	const v1At = "31 25 0:27 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
	for _, c := range []struct {
		name, cgroup, mounts string
		files                map[string]string // Below sys/fs/cgroup.
		kills                int64
	}{
		{name: "no cgroups", kills: 90},
		{"v2 at the root", "0::/\n", unifiedAt, nil, 90},
		{"v2", "0::/a/b\n", unifiedAt, map[string]string{
			"a/memory.events.local": "oom_kill 7\n", "a/b/memory.events": "oom 9\noom_kill 5\n", "a/b/memory.events.local": "oom 9\noom_kill 2\noom_group_kill 1\n",
		}, 2},
		{"v2 with the controller only above", "0::/a/b\n", unifiedAt, map[string]string{"a/memory.events": "oom_kill 0\n"}, 0},
		{"v1", "4:memory:/a\n", v1At, map[string]string{"memory/a/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"}, 3},
		{"v1 before Linux 4.13", "4:memory:/a\n", v1At, map[string]string{"memory/a/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\n"}, 90},
	} {
		root := fstest.MapFS{
			"proc/vmstat":      {Data: []byte("pgfault 4\noom_kill 90\n")},
			"proc/self/cgroup": {Data: []byte(c.cgroup)}, "proc/self/mountinfo": {Data: []byte(c.mounts)},
		}
		for name, content := range c.files {
			root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(content)}
		}
		if counter := findOOMCounter(root); counter.Kills() != c.kills || counter.OwnCgroup != (c.kills != 90) {
			t.Errorf("%s: %d kills by %s, want %d", c.name, counter.Kills(), counter.file, c.kills)
		}
	}
}
