package machine

import (
	"runtime"
	"testing"
	"testing/fstest"
)

const (
	gib       = 1 << 30
	unifiedAt = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
)

// Each fixture is a machine with 16 CPUs in the mask and 64 GiB of memory.
func TestLimits(t *testing.T) {
	for _, c := range []struct {
		name, cgroup, mounts string
		files                map[string]string // Below sys/fs/cgroup.
		cpus                 float64
		memory               int64
	}{
		{name: "no cgroups", cpus: 16, memory: 64 * gib},
		{"v2 without limits", "0::/a\n", unifiedAt, map[string]string{
			"a/cpu.max": "max 100000\n", "a/memory.max": "max\n",
		}, 16, 64 * gib},
		{"v2 with limits above the machine", "0::/a\n", unifiedAt, map[string]string{
			"a/cpu.max": "3200000 100000\n", "a/memory.max": "137438953472\n",
		}, 16, 64 * gib},
		{"v2 with the tightest limits at different ancestors", "0::/pods/pod:1/c\n", unifiedAt, map[string]string{
			"pods/cpu.max": "125000 50000\n", "pods/memory.max": "17179869184\n",
			"pods/pod:1/cpu.max": "400000 100000\n", "pods/pod:1/memory.max": "4294967296\n",
			"pods/pod:1/c/cpu.max": "max 100000\n", "pods/pod:1/c/memory.max": "8589934592\n",
			"pods/other/cpu.max": "1000 100000\n",
		}, 2.5, 4 * gib},
		{"v2 in a cgroup namespace", "0::/\n", unifiedAt, map[string]string{
			"cpu.max": "50000 100000\n", "memory.max": "1073741824\n",
		}, 0.5, gib},
		{"v2 outside its cgroup namespace", "0::/../other\n", unifiedAt, map[string]string{
			"cpu.max": "50000 100000\n", "memory.max": "1073741824\n",
		}, 16, 64 * gib},
		{"v2 under a mount of a sibling with a shorter name", "0::/job12\n",
			"30 25 0:26 /job1 /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
			map[string]string{"cpu.max": "50000 100000\n"}, 16, 64 * gib},
		{"v2 with spaces in paths", "0::/my jobs/a\n",
			`30 25 0:26 /my\040jobs /sys/fs/cgroup/x\040y rw - cgroup2 none rw` + "\n",
			map[string]string{"x y/a/cpu.max": "300000 100000\n"}, 3, 64 * gib},
		{"v1 in a container whose mounts show its own subtree",
			"5:cpuset:/elsewhere\n4:memory:/docker/c1\n3:cpu,cpuacct:/docker/c1\n0::/\n",
			"31 30 0:27 /docker/c1 /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n" +
				"32 30 0:28 /docker/c1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n" +
				"33 30 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
			map[string]string{
				"cpu,cpuacct/cpu.cfs_quota_us": "150000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
				"memory/memory.limit_in_bytes": "2147483648\n",
			}, 1.5, 2 * gib},
		{"v1 without limits of its own, under a hidden ancestor's", "4:memory:/\n3:cpu:/\n",
			"31 30 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n" +
				"32 30 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n",
			map[string]string{
				"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n",
				"memory/memory.limit_in_bytes": "9223372036854771712\n",
				"memory/memory.stat":           "cache 1\nhierarchical_memory_limit 3221225472\n",
			}, 16, 3 * gib},
		{"nonsense", "x\n0::/\n", "y - z\n" + unifiedAt, map[string]string{
			"cpu.max": "100000 0\n", "memory.max": "",
		}, 16, 64 * gib},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := fstest.MapFS{
				"proc/meminfo":        {Data: []byte("MemTotal:       67108864 kB\nMemFree:         1024 kB\n")},
				"proc/self/cgroup":    {Data: []byte(c.cgroup)},
				"proc/self/mountinfo": {Data: []byte(c.mounts)},
			}
			for name, content := range c.files {
				root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(content)}
			}
			if gotCPUs, gotMemory := cpus(root, 16), memory(root); gotCPUs != c.cpus || gotMemory != c.memory {
				t.Errorf("got %v CPUs and %d bytes, want %v and %d", gotCPUs, gotMemory, c.cpus, c.memory)
			}
		})
	}
}

func TestThisMachine(t *testing.T) {
	if n := CPUs(); n <= 0 || n > float64(runtime.NumCPU()) {
		t.Errorf("CPUs() = %v, with %d in the mask", n, runtime.NumCPU())
	}
	if n := Memory(); runtime.GOOS == "linux" && n < 16<<20 {
		t.Errorf("Memory() = %d, less than this test uses", n)
	}
}
