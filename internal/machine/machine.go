// Package machine says where this process runs, and measures the CPUs and memory that it may use.
//
// In a container or a batch job that is less than the machine has, so both are
// held within the limits of the process's cgroup and of each ancestor that can be
// seen, under cgroup v1, v2 or both. A limit that cannot be read counts as none.
package machine

import (
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
)

// CPUs returns the number of CPUs in the affinity mask that the process started
// with, or its cgroup's quota if that is less. A quota may be a fraction.
func CPUs() float64 { return cpus(os.DirFS("/"), runtime.NumCPU()) }

// Memory returns the bytes of physical memory, or the cgroup's hard limit if that
// is less. It returns 0 on a system without /proc.
func Memory() int64 { return memory(os.DirFS("/")) }

func cpus(root fs.FS, inMask int) float64 {
	least := float64(inMask)
	for _, dir := range cgroupFolders(root, "cpu") {
		limit := words(root, dir+"/cpu.max")
		if len(limit) == 0 {
			limit = append(words(root, dir+"/cpu.cfs_quota_us"), words(root, dir+"/cpu.cfs_period_us")...)
		}
		if quota, period := positive(limit, 0), positive(limit, 1); quota > 0 && period > 0 {
			least = min(least, float64(quota)/float64(period))
		}
	}
	return least
}

func memory(root fs.FS) int64 {
	least := valueOf(words(root, "proc/meminfo"), "MemTotal:") << 10
	for _, dir := range cgroupFolders(root, "memory") {
		for _, limit := range []int64{
			positive(words(root, dir+"/memory.max"), 0),
			positive(words(root, dir+"/memory.limit_in_bytes"), 0),
			// Under v1 this covers even the ancestors that a container cannot see.
			valueOf(words(root, dir+"/memory.stat"), "hierarchical_memory_limit"),
		} {
			if limit > 0 {
				least = min(least, limit)
			}
		}
	}
	return least
}

// text returns a file's content, or nothing if it cannot be read.
func text(root fs.FS, name string) string {
	content, _ := fs.ReadFile(root, name)
	return string(content)
}

func words(root fs.FS, name string) []string { return strings.Fields(text(root, name)) }

// positive returns the number at words[i], or 0 for anything else, such as the
// "max" and "-1" that stand for no limit.
func positive(words []string, i int) int64 {
	if i >= len(words) {
		return 0
	}
	n, _ := strconv.ParseInt(words[i], 10, 64)
	return max(n, 0)
}

// valueOf returns the number that follows key, or 0.
func valueOf(words []string, key string) int64 {
	for i, word := range words {
		if word == key {
			return positive(words, i+1)
		}
	}
	return 0
}
