package placement_test

import (
	"errors"
	"math"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/placement"
)

const cleanRequest = `name: trainer
strategy: STRICT_SPREAD
bundles:
  - {GPU: 8, CPU: 16, memory: 17179869184}
  - {GPU: 0.5, CPU: 16}
bundle_label_selector: [{accel: H100}, {accel: "in(H100,H200)"}]
`

func TestParseRequestReadsWhatPeopleWrite(t *testing.T) {
	want := placement.Request{
		Name:      "trainer",
		Strategy:  placement.StrictSpread,
		Bundles:   []placement.Resources{{"GPU": 8, "CPU": 16, "memory": 16 << 30}, {"GPU": 0.5, "CPU": 16}},
		Selectors: []placement.Selector{{"accel": "H100"}, {"accel": "in(H100,H200)"}},
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanRequest) }
	for name, text := range map[string]string{
		"clean":          cleanRequest,
		"from Windows":   "\ufeff" + edit("\n", "\r\n"),
		"quoted numbers": edit("8,", `"8",`, "0.5", "'.5'", "17179869184", `"17179869184"`),
		"other cases":    edit("GPU", "gpu", "CPU", "Cpu", "memory", "MEMORY", "STRICT_SPREAD", "strict-spread"),
		"memory in Gi":   edit("17179869184", "16Gi"),
		"memory in MiB":  edit("17179869184", "16384 MiB"),
		"merge keys":     edit("{GPU: 8, CPU: 16,", "{<<: &cpus {CPU: 16, GPU: 1}, GPU: 8,", "0.5, CPU: 16", "0.5, <<: *cpus"),
		"JSON with tabs": "{\n\t\"name\":\t\"trainer\",\n\t\"strategy\": \"STRICT_SPREAD\",\n\t\"bundles\": [\n" +
			"\t\t{\"GPU\":8,\"CPU\":16,\"memory\":1.7179869184e10},\n\t\t{\"GPU\":0.5,\"CPU\":16.0}\n\t],\n" +
			"\t\"bundle_label_selector\": [{\"accel\": \"H100\"}, {\"accel\": \"in(H100,H200)\"}]\n}",
	} {
		if got, err := placement.ParseRequest("req.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestParseRequestReadsTopologyAndQueueFields(t *testing.T) {
	const start = "namespace: team\npriority: '-5'\npreemptible: yes\nbundles: [{npu: 1}, {NPU: 1}]\ntopology: "
	for text, topology := range map[string][]placement.Domain{
		"{require: Node}": {{Level: "node"}},
		"[{require: node, every: 2}, {prefer: rack, from: 1, to: 2}]": {{Level: "node", Every: 2}, {Level: "rack", Preferred: true, From: 1, To: 2}},
	} {
		want := placement.Request{
			Namespace: "team", Priority: -5, Preemptible: true, Strategy: placement.Pack,
			Bundles: placement.Repeat(2, placement.Resources{"NPU": 1}), Topology: topology,
		}
		if got, err := placement.ParseRequest("req.yaml", []byte(start+text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func wantInvalid(t *testing.T, err error, prefix string) {
	t.Helper()
	if !errors.Is(err, placement.ErrInvalid) || !strings.HasPrefix(err.Error(), prefix) {
		t.Errorf("\n got: %v\nwant: %s", err, prefix)
	}
}

const secondBundle, withSelector = "bundles:\n- CPU: 1\n- nvme: 0\n  ", "bundles: [{GPU: 1}]\nbundle_label_selector:\n- "

const withTopology = "bundles: [{GPU: 1}, {GPU: 1}]\ntopology:\n- "

var badRequests = map[string]string{
	"bundles: [{GPU: 010}]":                        "1: bundle 0: GPU is 010, which some read as octal",
	"bundles: [{mem: 1Gi}]":                        "1: bundle 0: mem has a unit, which only memory may",
	secondBundle + "GPU: 1.5":                      "4: bundle 1: GPU is 1.5; above one GPU, ask for whole GPUs (1 or 2)",
	secondBundle + "gpu: -1":                       "4: bundle 1: GPU is -1; an amount cannot be negative",
	secondBundle + "CPU: .nan":                     `4: bundle 1: CPU is ".nan"; it must be a finite number`,
	secondBundle + "CPU: 1e999":                    `4: bundle 1: CPU is "1e999"; it must be a finite number`,
	secondBundle + "CPU: 1e15":                     "4: bundle 1: CPU is 1e+15; the limit is 1e14",
	secondBundle + "CPU: 0.00001":                  "4: bundle 1: CPU is 1e-05; the smallest amount is 0.0001",
	secondBundle + "CPU: 0,5":                      `4: bundle 1: CPU is "0,5"; it must be a finite number`,
	secondBundle + "CPU: true":                     `4: bundle 1: CPU is "true"; it must be a finite number`,
	secondBundle + "CPU: [1]":                      "4: bundle 1: CPU is a list; it must be a finite number",
	secondBundle + "CPU: 0":                        "3: bundle 1: it asks for nothing",
	secondBundle + "memory: lots":                  `4: bundle 1: memory is "lots"; write a number of bytes`,
	secondBundle + "nvme: 1":                       `4: "nvme" is given twice, first on line 3`,
	secondBundle + "my disk: 1":                    `4: bundle 1: the resource name "my disk" has white space`,
	"bundles: [{GPU: 1, gpu: 2}]":                  "1: bundle 0: GPU is given twice, in different spellings",
	"bundles: [{GPU:1}]":                           "1: bundle 0: GPU:1 has no amount",
	"bundles: [{}]":                                "1: bundle 0: it asks for nothing",
	"bundles: [4]":                                 `1: bundle 0 is "4"; it must be a mapping`,
	"bundles: {GPU: 1}":                            "1: bundles is a mapping; it must be a list",
	"name: x\nbundles: []":                         "2: the request has no bundles",
	"name: x":                                      "1: the request has no bundles",
	"- GPU: 1":                                     "1: the file is a list; it must be a mapping",
	"name: x\nbundels: []":                         `2: unknown field "bundels"; did you mean "bundles"?`,
	"lifetime: detached":                           `1: unknown field "lifetime"; the fields are bundle_label_selector, bundles, `,
	withTopology + "{require: node, prefer: rack}": "3: topology entry 0 has both require and prefer",
	withTopology + "{every: 2}":                    "3: topology entry 0 names no level",
	withTopology + "rack":                          `3: topology entry 0 is "rack"; it must be a mapping, such as {require: node}`,
	withTopology + "{required: node}":              `3: unknown field "required"; did you mean "require"?`,
	withTopology + "{require: node, every: 0}":     "3: every is 0; it must be at least 1",
	withTopology + "{require: node, to: 3}":        "3: topology entry 0: it is about the bundles from 0 up to 3, and the request has 2",
	withTopology + "require: node\n  every: 3":     "4: topology entry 0: every is 3, which does not divide 2 bundles",
	"bundles: [{GPU: 1}]\ntopology:\n  require: node\n  every: 3": "4: topology entry 0: every is 3",
	"bundles: [{GPU: 1}]\npriority: high":                         `2: priority is "high"; it must be a whole number`,
	"bundles: [{GPU: 1}]\npriority: 2e9":                          "2: priority is 2000000000; it must be from",
	"\nstrategy: SPRAWD":                                          `2: unknown strategy "SPRAWD"; did you mean "SPREAD"?`,
	"\nname: my group":                                            `2: the name "my group" has white space`,
	withSelector + "{}\n- {}":                                     "2: the request has 1 bundle and 2 label selectors",
	withSelector + "accel: in(H100":                               `3: bundle 0: the selector for accel is "in(H100"; write "v"`,
	withSelector + "accel: in()":                                  `3: bundle 0: the selector for accel is "in()"`,
	withSelector + "accel: a,b":                                   `3: bundle 0: the selector for accel is "a,b"`,
	withSelector + "accel: '!=a'":                                 `3: bundle 0: the selector for accel is "!=a"`,
	withSelector + "accel: !H100":                                 `3: accel starts with "!H100", which YAML reads as a tag; put the value in quotes`,
	withSelector + "accel: ! H100":                                `3: accel starts with "!", which YAML reads as a tag; put the value in quotes`,
	withSelector + "{accel: in(H100,H200)}":                       "3: a selector is cut at a comma; put it in quotes",
	withSelector + "{accel: !in(H100,H200)}":                      "3: not valid YAML or JSON: did not find expected whitespace or line break; put quotes",
}

func TestParseRequestRefusesWithTheLine(t *testing.T) {
	for text, want := range badRequests {
		_, err := placement.ParseRequest("req.yaml", []byte(text))
		wantInvalid(t, err, "req.yaml:"+want)
	}
}

func TestBundleLimit(t *testing.T) {
	text := "bundles:\n- &b {CPU: 1}\n" + strings.Repeat("- *b\n", placement.MaxBundles-1)
	req, err := placement.ParseRequest("req.yaml", []byte(text))
	if err != nil || len(req.Bundles) != placement.MaxBundles {
		t.Fatalf("got %d bundles, %v", len(req.Bundles), err)
	}
	_, err = placement.ParseRequest("req.yaml", []byte(text+"- *b\n"))
	wantInvalid(t, err, "req.yaml:65538: this list goes past the limit of 65,536 bundles")
	req.Bundles = append(req.Bundles, req.Bundles[0])
	wantInvalid(t, req.Validate(), "the request has 65537 bundles; the limit is 65,536")
}

func TestValidateRefusesWhatNoFileCanSay(t *testing.T) {
	wantInvalid(t, placement.Resources{"CPU": math.NaN()}.Validate(), "CPU is NaN")
	wantInvalid(t, placement.Resources{"GPU": math.Inf(1)}.Validate(), "GPU is +Inf")
	wantInvalid(t, placement.Resources{"gpu": 1}.Validate(), `the resource "gpu" must be spelt "GPU"`)
	wantInvalid(t, placement.Request{Strategy: "pack"}.Validate(), `unknown strategy "pack"; did you mean "PACK"?`)
}

func TestParseMemory(t *testing.T) {
	for text, want := range map[string]float64{
		"0": 0, "1024": 1024, "512B": 512, "1e9": 1e9, "1k": 1e3, "1.5Ki": 1536, "512M": 512e6, "512mb": 512e6,
		"16Gi": 16 << 30, " 16 GiB ": 16 << 30, "16G": 16e9, "16 GB": 16e9, "1.1GB": 11e8, "24Ti": 24 << 40,
		"17179869184001": 17179869184001, "4Pi": 4 << 50,
	} {
		if got, err := placement.ParseMemory(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "Gi", "-1Gi", "NaN", "Inf", "1,5Gi", "16Gx", "512m", "0.5", "0x10", "9999Pi"} {
		_, err := placement.ParseMemory(text)
		wantInvalid(t, err, "memory is ")
	}
}

// FuzzParseRequest checks that any file is either refused with a line, or can be
// planned and reserved.
func FuzzParseRequest(f *testing.F) {
	f.Add([]byte(cleanRequest))
	for text := range badRequests {
		f.Add([]byte(text))
	}
	located := regexp.MustCompile(`^f:[1-9]\d*: [^\n]+$`)
	nodes := uniformNodes(2, placement.Resources{"GPU": 8, "CPU": 32, "memory": 1 << 40})
	f.Fuzz(func(t *testing.T, data []byte) {
		req, err := placement.ParseRequest("f", data)
		if err != nil {
			if !errors.Is(err, placement.ErrInvalid) || !located.MatchString(err.Error()) {
				t.Fatalf("got %q", err)
			}
			return
		}
		ledger := newLedger(t, nodes...)
		if slots, wait := ledger.PlanAround(req, nil); wait == nil {
			reserve(t, ledger, "g", req, slots)
		}
	})
}
