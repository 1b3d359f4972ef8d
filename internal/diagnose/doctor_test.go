package diagnose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/diagnose/diagnosis"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/pb"
)

// expect holds the findings above OK to one pattern each, of "LEVEL check [nodes] seen -> advice".
func expect(t *testing.T, found []Finding, patterns ...string) {
	t.Helper()
	var lines []string
	for _, f := range fold(found) {
		if f.Level != OK {
			lines = append(lines, fmt.Sprintf("%s %s %v %s -> %s", f.Level, f.Check, f.Nodes, f.Seen, f.Advice))
		}
		if (f.Level == Warn || f.Level == Fail) && f.Advice == "" {
			t.Errorf("%+v does not say what to do", f)
		}
	}
	if text := strings.Join(lines, "\n"); len(lines) != len(patterns) || !regexp.MustCompile("^"+strings.Join(patterns, ".*\n")).MatchString(text) {
		t.Errorf("found:\n%s\nwant:\n%s", text, strings.Join(patterns, "\n"))
	}
}

func healthy() exam.Facts {
	return exam.Facts{
		System: &exam.System{OS: "linux", OpenFiles: 65536, SharedMemory: 64 << 30, Disk: 1 << 40, NVIDIADevices: true, NICs: []string{"mlx5_0", "mlx5_1"}},
		NVML:   &exam.NVML{Driver: "575.57.08", Version: "12.575.57.08", CUDA: "12.9", Models: []string{"H100", "H100"}},
		CUDA:   &exam.CUDA{GPUs: 2, DMABuf: 2},
		NCCL:   &exam.NCCL{Version: "2.28.9"},
		RDMA: &exam.RDMA{Memlock: -1, Ports: []exam.Port{
			{Name: "mlx5_0", MTU: 4096, Kind: "InfiniBand", Routable: true}, {Name: "mlx5_1", MTU: 4096, Kind: "InfiniBand", Routable: true},
		}},
	}
}

func judged(node string, facts exam.Facts) []Finding {
	m := machine{findings: &findings{node: node}, Facts: facts}
	m.judge()
	return m.all
}

func TestMachinesAreJudged(t *testing.T) {
	const down = `{"Name": "mlx5_0", "Trouble": "port mlx5_0 is down: check its cable"}`
	for changes, want := range map[string][]string{
		`{}`: nil,
		`{"System": {"NVIDIADevices": false, "NICs": []}, "NVML": {"Absent": true, "Error": "no driver", "Models": []}, "CUDA": {"GPUs": 0, "Error": "x"},
		  "NCCL": {"Absent": true, "Error": "x"}, "RDMA": {"Ports": [], "Memlock": 65536}}`: {"NOTE driver", "NOTE rdma"},
		`{"NVML": {"Absent": true, "Error": "no library", "Models": [], "Driver": ""}}`:          {"FAIL driver .*would offer no GPU"},
		`{"NVML": {"Error": "cannot start NVML (mismatch); reboot, or reload"}}`:                 {`FAIL driver .*\(mismatch\) -> reboot`},
		`{"NVML": {"Faults": ["GPU 1: it is in MIG mode"]}}`:                                     {"FAIL gpus .*GPU 1: it is in MIG mode -> stop the node"},
		`{"CUDA": {"GPUs": 0, "Error": "not ready: unsupported operation"}}`:                     {"FAIL cuda .*not ready -> .*fabricmanager"},
		`{"CUDA": {"GPUs": 1, "DMABuf": 1}}`:                                                     {"FAIL cuda .*1 GPU, and NVML 2"},
		`{"NCCL": {"Absent": true, "Error": "x"}}`:                                               {"WARN nccl .*MUSTER_NCCL_LIBRARY"},
		`{"NCCL": {"Error": "NCCL_COMM_BLOCKING=1 is bad; unset it"}}`:                           {"FAIL nccl .*is bad -> unset it"},
		`{"CUDA": {"DMABuf": 0}}`:                                                                {"WARN gpudirect .*modprobe"},
		`{"CUDA": {"DMABuf": 0}, "System": {"PeerMemory": true}}`:                                nil,
		`{"RDMA": {"Ports": [` + down + `, {}]}}`:                                                {"WARN rdma .*is down -> check its cable; or leave"},
		`{"RDMA": {"Ports": [` + down + `]}}`:                                                    {"FAIL rdma .*is down -> check its cable$"},
		`{"RDMA": {"Ports": [{"Ethernet": true, "Kind": "RoCE v1", "Routable": false}]}}`:        {`WARN rdma .*Ethernet, MTU 4096, GID 0 \(RoCE v1\)`},
		`{"RDMA": {"Ports": [], "Unused": "cannot load libibverbs: install rdma-core"}}`:         {"WARN rdma .*the kernel has mlx5_0, mlx5_1.* -> install rdma-core"},
		`{"RDMA": {"Mistake": true, "Unused": "KVCACHE_RDMA_NICS names mlx9"}}`:                  {"FAIL rdma .*mlx9"},
		`{"RDMA": {"Memlock": 65536, "Unused": "memlock"}}`:                                      {"FAIL memlock .*64 KiB.* -> .*ulimit -l"},
		`{"RDMA": {"Memlock": 4294967296}}`:                                                      {"WARN memlock .*4 GiB"},
		`{"System": {"SharedMemory": 67108864, "OpenFiles": 1024, "PtraceScope": 1, "Disk": 0}}`: {"NOTE ptrace", "WARN shared-memory .*64 MiB", "WARN open-files .*1024", "FAIL disk"},
		`{"System": {"SharedMemory": -1, "OpenFiles": -1, "PtraceScope": -1, "Disk": -1}}`:       nil,
		`{"System": {"OS": "darwin", "OpenFiles": 256}}`:                                         {"NOTE system .*cannot run workers"},
	} {
		facts := healthy()
		if err := json.Unmarshal([]byte(changes), &facts); err != nil {
			t.Fatal(err)
		}
		t.Run("", func(t *testing.T) {
			t.Log(changes)
			expect(t, judged("a", facts), want...)
		})
	}
}

func TestAThousandNodesThatAreAlikeSayNoMoreThanOne(t *testing.T) {
	var all []Finding
	for i := range 1000 {
		facts := healthy()
		facts.System.Disk, facts.System.SharedMemory = int64(20+i)<<30, int64(20+i)<<30
		all = append(all, judged(fmt.Sprint("n", i), facts)...)
	}
	if folded, one := fold(all), judged("a", healthy()); len(folded) != len(one) || len(folded[0].Nodes) != 1000 {
		t.Errorf("%d findings, the first on %d nodes; want %d, on all", len(folded), len(folded[0].Nodes), len(one))
	}
}

func TestNodesAreCompared(t *testing.T) {
	var all []*member
	for _, name := range []string{"a", "b", "c", "d"} {
		// This machine's own clock is an hour off.
		all = append(all, &member{findings: findings{node: name}, version: "0.1.0", facts: healthy(), ahead: time.Hour, address: "10.0.0.1:1"})
	}
	all[3].facts, all[3].ahead, all[3].doubt = exam.Facts{}, time.Hour+3*time.Second, 3*time.Second
	expect(t, append(compare(all), judgeAddresses(all)...))

	all[0].version, all[0].address, all[1].ahead = "0.2.0", "[::1]:1", time.Hour-time.Minute
	all[1].facts.NVML.Driver, all[1].facts.NVML.CUDA, all[2].facts.NCCL.Version = "550.1", "12.4", "2.29.3"
	all[2].facts.RDMA.Ports = []exam.Port{{Ethernet: true}}
	expect(t, append(compare(all), judgeAddresses(all)...),
		`WARN version \[a\] Muster 0.2.0, against 0.1.0 on b, c, d`, `WARN clock \[b\] 1m0s behind`, `WARN address \[a\]`, `WARN driver \[b\]`, `WARN cuda \[b\]`,
		`WARN rdma \[c\] RDMA on Ethernet, against InfiniBand`, `FAIL nccl \[c\] NCCL 2.29.3, against 2.28.9 on a, b`)
}

func TestPortsAreJudged(t *testing.T) {
	tcp, udp := &pb.Knocking_Port{Address: "a:7"}, &pb.Knocking_Port{Kind: pb.Knocking_Port_UDP, Address: "a:7"}
	worker := &pb.Knocking_Port{Kind: pb.Knocking_Port_WORKER, Address: "a:8"}
	for want, tries := range map[string][]try{
		"FAIL ports .*TCP port 7 cannot be reached from b, c: x": {{here, tcp, ""}, {"b", tcp, "x"}, {"b", udp, "x"}, {"c", tcp, "x"}, {"c", udp, "x"}},
		"FAIL ports .*UDP port 7 cannot be reached from b":       {{"b", tcp, ""}, {"b", udp, "x"}},
		"WARN ports .*UDP port 7 cannot be reached from this":    {{here, udp, "x"}, {"b", udp, ""}},
		"WARN ports .*worker ports.* -> a driver":                {{here, worker, "x"}, {"b", worker, ""}},
		"FAIL ports .*worker ports.* -> give the node":           {{here, worker, "x"}, {"b", worker, "x"}},
		"FAIL ports .* -> copy the token":                        {{here, tcp, diagnosis.WrongToken}},
		"FAIL ports .* -> see whether it is stopped":             {{here, tcp, diagnosis.Silent}},
	} {
		m := &member{address: "a:7"}
		judgePorts(m, tries)
		expect(t, m.all, want)
	}
}

func TestAStepThatCrashesOrHangsCostsOnlyItself(t *testing.T) {
	running := 0
	open := func() (*session, error) {
		running++
		closed := false
		return &session{close: func() {
			if !closed {
				running, closed = running-1, true
			}
		}, exchange: func(ctx context.Context, line []byte) ([]byte, error) {
			switch {
			case closed:
				t.Error("a closed session was used")
			case strings.Contains(string(line), "nvml"):
				<-ctx.Done()
				return nil, context.Cause(ctx)
			case strings.Contains(string(line), "nccl"):
				return nil, errors.New("it crashed")
			case strings.Contains(string(line), "rdma"):
				return json.Marshal(exam.Facts{System: healthy().System, RDMA: &exam.RDMA{Ports: healthy().RDMA.Ports}})
			}
			return []byte("{}"), nil
		}}, nil
	}
	m := &member{}
	Doctor{Timeout: time.Millisecond}.examine(t.Context(), m, open)
	expect(t, m.all, "FAIL driver .*did not end within 1ms", "FAIL nccl .*it crashed", "FAIL memlock")
	if running != 0 {
		t.Errorf("%d examiners are left", running)
	}
}
