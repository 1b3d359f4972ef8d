package placement_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

const cleanBlock = `device_groups:
  nproc_per_node: 4
  sample:
    device: CPU
    ranks: 2
    workers: [sampler]
  reward:
    device: GPU
    ranks: list(range(2, 6))
    workers: [prm, orm]
`

const blockAsJSON = `{"nproc_per_node": 4, "sample": {"device": "CPU", "ranks": 2, "workers": ["sampler"]},` +
	` "reward": {"device": "GPU", "ranks": "list(range(2, 6))", "workers": ["prm", "orm"]}}`

func TestDeviceGroupsAsPeopleWriteThem(t *testing.T) {
	gpu, cpu := placement.Resources{"GPU": 1, "CPU": 0.25}, placement.Resources{"CPU": 0.25}
	want := placement.Request{
		Strategy: placement.Pack,
		Bundles:  []placement.Resources{gpu, gpu, gpu, gpu, cpu, cpu},
		Topology: []placement.Domain{{Level: "node", Every: 2, To: 4}},
		Apart:    [][]int{{4, 5}},
		Roles: []placement.Role{
			{Name: "sampler", Bundles: []int{4, 5}},
			{Name: "prm", Bundles: []int{0, 1, 2, 3}, NodeRanks: []int{0, 0, 1, 1}},
			{Name: "orm", Bundles: []int{0, 1, 2, 3}, NodeRanks: []int{0, 0, 1, 1}},
		},
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanBlock) }
	for name, text := range map[string]string{
		"clean":           cleanBlock,
		"from Windows":    "\ufeff" + edit("\n", "\r\n"),
		"from PowerShell": "\xff\xfe" + strings.Join(strings.Split(cleanBlock, ""), "\x00") + "\x00",
		"quoted numbers":  edit(": 4", `: "4"`, ": 2", ": '2'"),
		"lower case":      edit("CPU", "cpu", "GPU", "gpu"),
		"one worker":      edit("[sampler]", "sampler"),
		"a stale nnodes":  cleanBlock + "  nnodes: 7\n",
		"among options": "model_name: bot\nsave_strategy: steps\ndevice_map: auto\ngroup_size: 8\nray_exp_name: x\nnproc_per_node: 1\n" +
			"ENV: {A: 1}\nsystem: |\n  Say [this], {or} that\n" + cleanBlock + "target_modules:\n- q_proj\n",
		"a JSON string":        "device_groups: '" + blockAsJSON + "'",
		"a string in JSON":     `{"model": "m", "device_groups": ` + strconv.Quote(blockAsJSON) + "}",
		"the JSON on its own":  blockAsJSON,
		"the block on its own": strings.TrimPrefix(cleanBlock, "device_groups:"),
	} {
		if got, err := placement.ParseRequest("f", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		groups, err := placement.ParseDeviceGroups("f", []byte(text))
		if got, _ := groups.Request(""); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the block gave %+v, %v", name, got, err)
		}
	}
}

func TestLogicalNodesFollowRankNumbers(t *testing.T) {
	request, err := placement.ParseRequest("f", []byte(`
name: rl
topology: {prefer: rack}
device_groups:
  nproc_per_node: 4
  cpus_per_rank: 2
  a: {device: npu, ranks: [9, 8, 0], workers: a, cpus_per_rank: 8, label_selector: {zone: z1}}
  c: {device: CPU, ranks: 1, workers: c}
  b: {device: NPU, ranks: 4, workers: b} # Ranks 1 to 4: they follow a's last, not its highest.
`))
	a, b, z1 := placement.Resources{"NPU": 1, "CPU": 8}, placement.Resources{"NPU": 1, "CPU": 2}, placement.Selector{"zone": "z1"}
	want := placement.Request{
		Name: "rl", Strategy: placement.Pack,
		Bundles:   []placement.Resources{a, b, b, b, b, a, a, {"CPU": 2}},
		Selectors: []placement.Selector{z1, nil, nil, nil, nil, z1, z1, nil},
		Topology:  []placement.Domain{{Level: "rack", Preferred: true}, {Level: "node", Every: 4, To: 4}, {Level: "node", Every: 2, From: 5, To: 7}},
		Apart:     [][]int{{7}},
		Roles: []placement.Role{
			{Name: "a", Bundles: []int{6, 5, 0}, NodeRanks: []int{2, 2, 0}},
			{Name: "c", Bundles: []int{7}},
			{Name: "b", Bundles: []int{1, 2, 3, 4}, NodeRanks: []int{0, 0, 0, 1}},
		},
	}
	if err != nil || !reflect.DeepEqual(request, want) {
		t.Errorf("%v\n got: %+v\nwant: %+v", err, request, want)
	}
}

func TestAStrictStrategyIsForCPUProcessesToo(t *testing.T) {
	if request, err := placement.ParseRequest("f", []byte("strategy: strict-pack\n"+cleanBlock)); err != nil || request.Apart != nil {
		t.Errorf("got %+v, %v", request, err)
	}
}

// withRanks is a block whose ranks are on line 6.
const withRanks = "device_groups:\n  nproc_per_node: 4\n  g:\n    device: GPU\n    workers: [a]\n    ranks: "

var writtenRanks = map[string][]int{
	"[3, '1']":                         {3, 1},
	"[0-1, 4]":                         {0, 1, 4},
	"\n    - 4\n    - 5":               {4, 5},
	"'[4]'":                            {4},
	"list(range(0, 4))":                {0, 1, 2, 3},
	"list( range (2) )":                {0, 1},
	"range(0,8,2)":                     {0, 2, 4, 6},
	"range(0, 7, 3)":                   {0, 3, 6},
	"range(2, -1, -1)":                 {2, 1, 0},
	"list(range(0,2))+[2,3]":           {0, 1, 2, 3},
	"range(2) + list(range(4, 6))":     {0, 1, 4, 5},
	"'[7,] + [] + list((1, 2) + [0])'": {7, 1, 2, 0},
	"0,1,2,3":                          {0, 1, 2, 3},
	"(4,)":                             {4},
	"0-3":                              {0, 1, 2, 3},
	"0 - 1, 6":                         {0, 1, 6},
	"range(0,\u00a02)":                 {0, 1},
	"5-5":                              {5},
}

func TestRanksAreParsed(t *testing.T) {
	for text, want := range writtenRanks {
		if got, err := placement.ParseDeviceGroups("f", []byte(withRanks+text)); err != nil || !slices.Equal(got.Groups[0].Ranks, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

var badRanks = map[string]string{
	"0":                      `ranks is "0"; it must be a whole number from 1`,
	"-2":                     `ranks is "-2"; it must be a whole number from 1`,
	"2.5":                    `ranks is "2.5"; it must be a whole number from 1`,
	"[]":                     "ranks names no rank",
	"{from: 0}":              "ranks is a mapping; it must be a count",
	"[[0, 1]]":               "ranks item 0 is a list",
	"[0, -1]":                "a rank cannot be negative, as -1 is",
	"[0, 1.5]":               `ranks item 1 is "1.5": it cannot be read from ".5" on`,
	"[1, 1]":                 "ranks lists 1 twice",
	"''":                     "it ends too soon",
	"010":                    `"010" is ambiguous`,
	"1,024":                  `"024" is ambiguous`,
	"2+2":                    "could be a count or a rank",
	"(4)":                    "could be a count or a rank",
	"0 1 2":                  `it cannot be read from "1 2" on`,
	"3-0":                    "3-0 runs backwards; write 0-3",
	"range(4, 4)":            "is empty",
	"range(0, 4, 0)":         "step cannot be 0",
	"range(-1, 4)":           "cannot be negative",
	"list(range(0, 4)":       "it ends too soon",
	"range(0, 2*4)":          `it cannot be read from "*4)" on`,
	"__import__('os')":       "and no other code",
	"65537":                  "the limit of 65,536 ranks",
	"0-65536":                "the limit of 65,536 ranks",
	"range(999999999999999)": "the limit is 65,536 ranks",

	strings.Repeat("list(", 1000): "it cannot be read",
}

func TestBadRanksAreRefusedWithTheLine(t *testing.T) {
	for text, want := range badRanks {
		_, err := placement.ParseRequest("f", []byte(withRanks+text))
		if wantInvalid(t, err, "f:6: "); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func TestBadDeviceGroupsAreRefusedWithTheLine(t *testing.T) {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanBlock) }
	third := func(fields string) string { return cleanBlock + "  third: {" + fields + "}" }
	for text, want := range map[string]string{
		"model: m\n" + edit("device_groups", "device_group"):  `2: unknown field "device_group"; did you mean "device_groups"?`,
		"model: m\n" + edit("device_groups", "Device-Groups"): `2: unknown field "Device-Groups"; did you mean "device_groups"?`,
		cleanBlock + "stratgy: SPREAD":                        `11: unknown field "stratgy"; did you mean "strategy"?`,
		cleanBlock + "naem: x":                                `11: unknown field "naem"; did you mean "name"?`,
		cleanBlock + "preemptable: true":                      `11: unknown field "preemptable"; did you mean "preemptible"?`,
		cleanBlock + "cpus_per_rank: 4":                       "11: cpus_per_rank has no effect here",
		cleanBlock + "third: {device: GPU, ranks: 2}":         "11: third looks like a device group, but is outside",
		cleanBlock + "bundles: [{CPU: 1}]":                    "11: the file has both bundles and device_groups",
		cleanBlock + "bundle_label_selector: [{}]":            "11: bundle_label_selector goes with bundles",
		cleanBlock + "roles: {}":                              "11: the file has roles, so it is a job file",
		cleanBlock + "strategy: STRICT_SPREAD":                "11: the ranks of a logical node share a machine",
		cleanBlock + "topology: {require: rack, every: 4}":    "11: topology entry 0: every is 4, which does not divide 6",
		cleanBlock + "  reward: {}":                           `11: "reward" is given twice, first on line 7`,
		cleanBlock + "  device: GPU":                          `11: device group "device" is "GPU"; it must be a mapping`,
		cleanBlock + "    cpus_per_rank: 0":                   `11: cpus_per_rank is "0"; it must be at least 0.0001`,
		cleanBlock + "  cpus_per_rank: -1":                    "11: cpus_per_rank is -1; an amount cannot be negative",
		cleanBlock + "    label_selector: {a: in(}":           `11: device group "reward": the selector for a is`,
		"device_groups:\nnproc_per_node: 4":                   "1: device_groups is empty",
		"device_groups: {nproc_per_node: 4}":                  "1: device_groups has no groups",
		"device_groups: groups.json":                          `1: device_groups is "groups.json"; it must be a mapping`,
		edit("nproc_per_node", "nproc_per_nodes"):             `2: unknown field "nproc_per_nodes"; did you mean "nproc_per_node"?`,
		edit("nproc_per_node: 4", "nproc_per_node: 0"):        "2: device_groups needs nproc_per_node",
		edit("nproc_per_node: 4", "nnodes: 1"):                "1: device_groups needs nproc_per_node",
		edit("ranks: 2", "rank: 2"):                           `5: unknown field "rank"; did you mean "ranks"?`,
		edit("ranks: 2", "ranks: [0, 1]"):                     `5: device group "sample": CPU processes have no rank numbers`,
		edit("[prm, orm]", "prm,orm"):                         `10: device group "reward": the worker's name "prm,orm" has a comma`,
		edit("[prm, orm]", "[prm, prm]"):                      `10: device group "reward": workers lists "prm" twice`,
		edit("CPU", "GPU", "range(2", "range(1"):              `9: device group "reward": rank 1 is in device group "sample" too; a count takes the ranks after`,
		"model:\u00a0m\n\n\n" + cleanBlock:                    "1: this line has a no-break",
		"// saved\n{\n\"device_groups\": {}}":                 "1: a comment starts with //",
		third("ranks: 2, workers: x"):                         `11: device group "third": it needs a device`,
		third("device: GPU, workers: x"):                      `11: device group "third": it needs ranks`,
		third("device: GPU, ranks: 2"):                        `11: device group "third": it needs workers`,
		third("device: NPU, ranks: 2, workers: x"):            `11: device group "third": its device is NPU, but that of "reward" is GPU`,
		edit("CPU", "CPU.", "range(2", "range(1"):             `8: device group "reward": its device is GPU, but that of "sample" is CPU.;`,
		third("device: GPU, ranks: [5], workers: x"):          `11: device group "third": rank 5 is in device group "reward" too`,
		third("device: GPU, ranks: range(6, 8), workers: x"):  "11: ranks is cut at a comma",
		third("device: CPU, ranks: 65531, workers: x"):        `11: device group "third": it takes the device groups past the limit of 65,536`,

		"\n\ndevice_groups: '" + strings.Replace(blockAsJSON, "ranks", "rnks", 1) + "'": `3: unknown field "rnks"`,
		"device_groups: |\n  {\"nproc_per_node\": 1,\n  \"nproc_per_node\": 2}":         `3: "nproc_per_node" is given twice, first on line 2`,
	} {
		_, err := placement.ParseRequest("f", []byte(text))
		wantInvalid(t, err, "f:"+want)
	}
	_, err := placement.ParseDeviceGroups("f", []byte("model: m\ndevicegroups: {}"))
	wantInvalid(t, err, `f:2: unknown field "devicegroups"; did you mean "device_groups"?`)
}

func TestRankLimitsHoldBeforeMemoryIsSpent(t *testing.T) {
	var names, groups strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&names, "w%d, ", i)
		fmt.Fprintf(&groups, "\n  g%d: {device: GPU, ranks: 0-65000}", i)
	}
	for _, text := range []string{
		withRanks + "1000000000",
		withRanks + "range(1000000000)",
		withRanks + strings.Repeat("0,", 1<<20),
		withRanks + "[" + strings.Repeat("0,", 1<<20) + "]",
		withRanks + "{" + strings.Repeat("0,", 1<<20) + "}",
		withRanks + "1" + groups.String(),
		withRanks + "65536\n    label_selector: {a: 'in(" + names.String() + "z)'}",
		strings.Replace(withRanks, "[a]", "["+names.String()+"]", 1) + "65536",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := placement.ParseRequest("f", []byte(text))
		runtime.ReadMemStats(&after)
		if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; !strings.Contains(fmt.Sprint(err), "the limit of") || spent > 40 {
			t.Errorf("%.120q took %d MiB, and gave %v", text, spent, err)
		}
	}
	if request, err := placement.ParseRequest("f", []byte(withRanks+"0-65535")); err != nil || len(request.Bundles) != placement.MaxBundles {
		t.Errorf("at the limit, got %d bundles and %v", len(request.Bundles), err)
	}
}

// FuzzRanks checks that any text is either refused with its line, or gives a valid request with a bundle for each rank.
func FuzzRanks(f *testing.F) {
	for text := range writtenRanks {
		f.Add(text)
	}
	for text := range badRanks {
		f.Add(text)
	}
	located := regexp.MustCompile(`^f:1: [^\n]+$`)
	f.Fuzz(func(t *testing.T, text string) {
		quoted, _ := json.Marshal(text)
		groups, err := placement.ParseDeviceGroups("f", fmt.Appendf(nil, `{"nproc_per_node": 3, "g": {"device": "GPU", "workers": "a", "ranks": %s}}`, quoted))
		if err != nil {
			if !errors.Is(err, placement.ErrInvalid) || !located.MatchString(err.Error()) {
				t.Fatalf("got %q", err)
			}
			return
		}
		request, err := groups.Request(placement.Pack)
		if g := groups.Groups[0]; err != nil || request.Validate() != nil || len(request.Bundles) != g.Count+len(g.Ranks) {
			t.Fatalf("%+v gave %d bundles and %v", g, len(request.Bundles), err)
		}
	})
}
