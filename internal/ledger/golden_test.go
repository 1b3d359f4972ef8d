package ledger

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pb"
)

var update = flag.Bool("update", false, "add the folders of testdata that are missing")

// goldens are the histories in testdata, by folder. New kinds of entry get a new one.
var goldens = map[string]func() []*pb.Entry{
	"format1": goldenHistory, "format1-changes": changesHistory, "format1-events": eventsHistory, "format1-reservations": reservationsHistory,
}

// Each folder of testdata is what a release stored, and is never rewritten:
//
//	entries.bin    a log, as length-prefixed entries
//	snapshot.bin   the snapshot after it
//	snapshot.json  the same by field name, which shows a field that has changed its number
func TestStoredDataStillOpens(t *testing.T) {
	for folder, history := range goldens {
		if *update {
			addGolden(t, filepath.Join("testdata", folder), history())
		}
		read := func(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", folder, name))) }
		want := &pb.Snapshot{}
		if err := protojson.Unmarshal(read("snapshot.json"), want); err != nil {
			t.Fatal(err)
		}
		want.Format = Format
		for source, s := range map[string]*State{"snapshot": must(Restore(read("snapshot.bin"))), "entries": replay(t, read("entries.bin"))} {
			got := decoded(s)
			if source == "entries" || want.History == nil { // A later release may put the same entries into other words.
				got.History = want.History
			}
			if !proto.Equal(got, want) {
				t.Errorf("%s, from its %s:\ngot  %v\nwant %v", folder, source, got, want)
			}
			checkBookings(t, s)
		}
	}
}

func TestGoldenHistoryHasEveryDecision(t *testing.T) {
	decisions := (&pb.Entry{}).ProtoReflect().Descriptor().Oneofs().ByName("decision")
	seen := map[string]bool{}
	for _, entry := range slices.Concat(goldenHistory(), changesHistory(), eventsHistory(), reservationsHistory()) {
		seen[string(entry.ProtoReflect().WhichOneof(decisions).Name())] = true
	}
	if len(seen) != decisions.Fields().Len() {
		t.Errorf("it has only %v", seen)
	}
}

func TestRestoreRefuses(t *testing.T) {
	spoiled := func(spoil func(*pb.Snapshot)) []byte {
		snapshot := decoded(spanning(t).State)
		spoil(snapshot)
		return must(proto.Marshal(snapshot))
	}
	for says, data := range map[string][]byte{
		"damaged":                           must(spanning(t).Snapshot())[:20],
		"has format 0":                      nil,
		fmt.Sprint("has format ", Format+1): spoiled(func(s *pb.Snapshot) { s.Format++ }),
		"which has 0 free":                  spoiled(func(s *pb.Snapshot) { s.Groups[0].Bundles[1].Node = "a" }),
	} {
		if _, err := Restore(data); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("error = %v, want %q", err, says)
		}
	}
}

func decoded(s *State) *pb.Snapshot {
	snapshot := &pb.Snapshot{}
	if err := proto.Unmarshal(must(s.Snapshot()), snapshot); err != nil {
		panic(err)
	}
	return snapshot
}

func replay(t *testing.T, entries []byte) *State {
	t.Helper()
	s, in := NewState(), bufio.NewReader(bytes.NewReader(entries))
	for {
		entry := &pb.Entry{}
		err := protodelim.UnmarshalFrom(in, entry)
		if errors.Is(err, io.EOF) {
			return s
		} else if err == nil {
			_, err = s.Apply(s.Index+1, entry)
		}
		if err != nil {
			t.Fatalf("entry %d: %v", s.Index, err)
		}
	}
}

func addGolden(t *testing.T, folder string, history []*pb.Entry) {
	t.Helper()
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	var entries, text bytes.Buffer
	for i, entry := range history {
		entry.UnixNano = int64(i+1) * 1e9
		must(protodelim.MarshalTo(&entries, entry))
	}
	s := replay(t, entries.Bytes())
	err := errors.Join(json.Indent(&text, must(protojson.Marshal(decoded(s))), "", " "), os.MkdirAll(folder, 0o755))
	for name, data := range map[string][]byte{"entries.bin": entries.Bytes(), "snapshot.bin": must(s.Snapshot()), "snapshot.json": append(text.Bytes(), '\n')} {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// goldenHistory leaves a group in each state, and sets every stored field.
func goldenHistory() []*pb.Entry {
	a := join("a", 1, 4)
	a.GetJoinNode().Node.Labels = map[string]string{"accel": "H100"}
	a.GetJoinNode().Node.Gpus[0] = &pb.Gpu{Uuid: "GPU-0", Model: "H100", Memory: 80 << 30, ComputeCapability: "9.0", Simulated: true}
	picky := request("picky", 1)
	picky.Bundles[0] = &pb.Request_Bundle{Resources: map[string]float64{"GPU": 0.5, "memory": 1 << 30}, Selector: map[string]string{"accel": "H200"}}
	server := &pb.RoleSpec{
		Id: "server", Name: "server", Bundles: []uint32{0}, InstanceSize: 1, MaxRestarts: 3, MinInstances: 1, After: []string{"driver"}, Service: true,
		Program: &pb.Program{
			Args: []string{"serve", "-v"}, Binary: "b1", Actor: "decoder", Folder: "f1", Dir: "/srv", Env: map[string]string{"K": "V"},
			Ports: []string{"http"}, ReadyPath: "/health", Visibility: pb.Program_OWN, Mailbox: 8,
		},
	}
	exit := &pb.Exit{Code: 127, Cause: "not found", Tail: "no such file", Unstartable: true, UnixNano: 5}
	failure := &pb.Failure{Role: "server", Instance: 1, Rank: 2, Node: "a", Exit: exit}
	failed := stopJob("ended", pb.Job_FAILED)
	failed.GetStopJob().Failure, failed.GetStopJob().Cause = failure, "a worker failed"
	ready := &pb.Worker{State: pb.Worker_READY, Node: "a", BundleGeneration: 11, Reach: &pb.Reach{Host: "a", Ports: map[string]uint32{"http": 80}, Link: 81}}

	return []*pb.Entry{
		nameCluster("golden"), a, join("b", 7, 2),
		create("hurt", request("trainer", 2), nil), place("hurt", "a:0", "b:0"), confirm("hurt", 5),
		create("requeued", request("", 2), nil), place("requeued", "a:1", "b:1"), confirm("requeued", 8),
		submit("job", "serve", &pb.Owner{Session: "s1"}, spec("driver", ""), server, &pb.RoleSpec{
			Id: "gated", Name: "gated", Program: server.Program, Bundles: []uint32{0}, InstanceSize: 1, After: []string{"server"},
		}),
		place("job", "a:2"), confirm("job", 11), openRole("job", "server"),
		set("job", &pb.Instance{State: pb.Instance_RUNNING, Generation: 2, Restarts: 1, Failure: failure, Workers: []*pb.Worker{ready}}, "server"),
		set("job", &pb.Instance{State: pb.Instance_FAILED, Generation: 1, Workers: []*pb.Worker{{State: pb.Worker_EXITED, Exit: exit}}}, "driver"),
		create("picky", picky, &pb.Owner{Session: "s2", Worker: &pb.WorkerId{Group: "job", Role: "server", Index: 1, Generation: 2}}),
		addRole("hurt", spec("actors", "cache")), stopRole("hurt", "actors"),
		bury("b", 7), evictGroup("requeued"),
		create("released", request("", 1), nil), remove("released"),
		create("orphan", request("", 1), &pb.Owner{Session: "s3"}), endSession("s3"),
		submit("ended", "batch", nil, spec("r", "")), failed, endJob("ended"),
	}
}

// changesHistory has the entries that change live groups, and leaves one in the middle of each change.
func changesHistory() []*pb.Entry {
	a := join("a", 1, 8)
	a.GetJoinNode().Node.NodeRank = new(int32(3))
	low := ranked("low", 1, -1)
	low.Namespace, low.Topology = "lab", []*pb.Domain{{Level: "rack", Preferred: true, Every: 1, To: 1}}
	tied := request("", 2)
	tied.Topology = []*pb.Domain{{Level: "node"}}
	wired := place("low", "a:0")
	wired.GetPlaceGroup().Bundles[0].Nics = []string{"mlx5_0"}
	engine, fixed := spec("engine", ""), spec("fixed", "")
	engine.MinInstances, fixed.MinInstances, fixed.MinGiven = 1, 1, true
	second := func(instance *pb.Instance, revision uint64) *pb.Entry {
		entry := set("job", instance, "engine")
		entry.GetSetInstances().Updates[0].Index, entry.GetSetInstances().Revision = 1, revision
		return entry
	}

	return []*pb.Entry{
		nameCluster("golden"), a, join("b", 1, 2), join("c", 1, 1),
		create("low", low, nil), wired, confirm("low", 6), addRole("low", spec("r", "cache")), set("low", running, "r"),
		create("high", ranked("high", 9, 1), nil), preempt("high", "low"),
		create("sized", request("", 2), nil), place("sized", "a:1", "a:2"), confirm("sized", 13), addRole("sized", spec("r", "")), set("sized", running, "r"),
		grow("sized", "one", request("", 2)), shrink("sized", 0, 3),
		create("struck", request("", 2), nil), place("struck", "a:3", "b:0"), confirm("struck", 20), addRole("struck", spec("r", "")), set("struck", running, "r"),
		retireGPU("a", 1, 3), drain("b", 1), clearNode("b"), drain("c", 0), resume("c"),
		submit("job", "serve", nil, engine, fixed), place("job", "a:4"), confirm("job", 30),
		scale("job", "up", "engine", 3), place("job", "a:4", "a:5", "a:6"), second(stopped, 32), scale("job", "down", "engine", 1),
		scale("job", "again", "engine", 2), place("job", "a:4", "a:5", "-"),
		second(&pb.Instance{State: pb.Instance_STOPPING, Generation: 2, Eviction: "drained", Workers: running.Workers}, 36), scale("job", "last", "engine", 1),
		create("hurt", request("", 2), nil), place("hurt", "a:7", "c:0"), confirm("hurt", 41), bury("c", 1), evictGroup("hurt"),
		join("d", 1, 2), create("tied", tied, nil), place("tied", "d:0", "d:1"), confirm("tied", 47), retireGPU("d", 1, 0), releaseStranded("tied"),
	}
}

// reservationsHistory has a group that is placed at once, one whose plan is stale, and one that may not overtake that.
func reservationsHistory() []*pb.Entry {
	return []*pb.Entry{
		nameCluster("golden"), join("a", 1, 2),
		reserve("first", request("first", 1), "a:0"), reserve("stale", request("stale", 1), "a:0"), reserve("late", request("late", 1), "a:1"),
	}
}

// eventsHistory has the entries that only make events.
func eventsHistory() []*pb.Entry {
	elected := nameCluster("golden")
	elected.GetNameCluster().Leader, elected.GetNameCluster().Term = "h:7400", 2
	waits := &pb.Entry_TellWaits{Waits: []*pb.Entry_TellWaits_Wait{{Id: "big", Reason: "no room", Infeasible: true}}, More: 1}
	return []*pb.Entry{elected, join("a", 1, 1), create("big", request("big", 2), nil), {Decision: &pb.Entry_TellWaits_{TellWaits: waits}}}
}
