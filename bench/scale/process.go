package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A process is measured through /proc.
type process int

func (p process) read(file string) string {
	return string(get(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p, file))))
}

func (p process) bytes(file, field string) float64 {
	return 1024 * get(strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(p.read(file))[1], 64))
}

func (p process) resident() float64 { return p.bytes("status", "VmRSS") }
func (p process) peak() float64     { return p.bytes("status", "VmHWM") }

// proportional counts each shared page in part.
func (p process) proportional() float64 { return p.bytes("smaps_rollup", "Pss") }

func (p process) descriptors() int { return len(get(os.ReadDir(fmt.Sprintf("/proc/%d/fd", p)))) }

func (p process) cpu() time.Duration {
	const tick, userTime, systemTime = 10 * time.Millisecond, 11, 12
	stat := p.read("stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	return tick * time.Duration(get(strconv.Atoi(fields[userTime]))+get(strconv.Atoi(fields[systemTime])))
}

// load returns the percentage of a core that each process takes over the next while.
func load(while time.Duration, processes ...process) []float64 {
	percent := make([]float64, len(processes))
	for i, p := range processes {
		percent[i] = -float64(p.cpu())
	}
	time.Sleep(while)
	for i, p := range processes {
		percent[i] = 100 * (percent[i] + float64(p.cpu())) / float64(while)
	}
	return percent
}
