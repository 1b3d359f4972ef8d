package actors

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func TestLocalRankIsTheWorkersOwnGPU(t *testing.T) {
	for name, c := range map[string]struct {
		slots string
		spec  *pb.RoleSpec
		// For each worker: RANK/WORLD_SIZE LOCAL_RANK/LOCAL_WORLD_SIZE, and the GPUs that it sees.
		want []string
	}{
		"one GPU each, in rank order": {"a:5 b:0 a:2", &pb.RoleSpec{}, []string{"0/3 0/2 [5 2]", "1/3 0/1 [0]", "2/3 1/2 [5 2]"}},
		"only the instance's GPUs": {"a:0 a:1 a:2 a:3", &pb.RoleSpec{InstanceSize: 2},
			[]string{"0/2 0/2 [0 1]", "1/2 1/2 [0 1]", "0/2 0/2 [2 3]", "1/2 1/2 [2 3]"}},
		"several GPUs each": {"a:01 a:23", &pb.RoleSpec{}, []string{"0/2 0/1 [0 1]", "1/2 0/1 [2 3]"}},
		"a shared GPU":      {"a:0 a:0", &pb.RoleSpec{}, []string{"0/2 0/1 [0]", "1/2 0/1 [0]"}},
		"asked for its own": {"a:0 a:1", &pb.RoleSpec{Program: &pb.Program{Visibility: pb.Program_OWN}}, []string{"0/2 0/1 [0]", "1/2 0/1 [1]"}},
		"actors":            {"a:0 a:1", actorRole(0), []string{"0/2 0/1 [0]", "1/2 0/1 [1]"}},
		"two GPUs and none": {"a:01 a", &pb.RoleSpec{}, []string{"0/2 0/1 [0 1]", "1/2 0/1 []"}},
		"no GPUs":           {"a a", &pb.RoleSpec{}, []string{"0/2 0/2 []", "1/2 1/2 []"}},
	} {
		s := newScene(t, strings.Fields(c.slots)...)
		s.add(c.spec)
		var got []string
		for _, o := range s.workerOrders() {
			got = append(got, fmt.Sprintf("%d/%d %d/%d %v", o.Rank, o.WorldSize, o.LocalRank, o.LocalWorldSize, o.VisibleGpus))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOrdersCoverLiveBundlesAndWorkers(t *testing.T) {
	s := newScene(t, "a:0", "b:12", "c:0", "d")
	s.group.Request.Bundles[0].Resources["GPU"] = 0.57
	first := s.add(&pb.RoleSpec{InstanceSize: 1})
	s.add(&pb.RoleSpec{Id: "second", InstanceSize: 1})
	s.exit(first, 0, 1)
	s.setLost(2, true)
	s.group.Bundles[3].Generation++ // It has moved, and its instances have not yet taken their step.

	var got []string
	for _, order := range ordersFor(s.group, nil, 0) {
		got = append(got, fmt.Sprintf("bundle %d on %s: %d of %v, %d workers", order.Id.Index, order.node, order.GpuShare, order.Gpus, len(order.Workers)))
	}
	want := []string{"bundle 0 on a: 5700 of [0], 2 workers", "bundle 1 on b: 10000 of [1 2], 1 workers", "bundle 3 on d: 0 of [], 0 workers"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestSettledBundlesGetNoOrder(t *testing.T) {
	s := newScene(t, "a:0", "b:0", "c:0")
	settled := ledger.Generation(s.group)
	s.group.Bundles[1].Generation = settled + 1
	if orders := ordersFor(s.group, nil, settled); len(orders) != 1 || orders[0].node != "b" {
		t.Errorf("got %v, want one order, for the bundle that has moved to b", orders)
	}
}

func TestBackOffDoublesUpToALimit(t *testing.T) {
	for restarts, want := range map[uint32]time.Duration{0: 0, 1: 100 * time.Millisecond, 3: 400 * time.Millisecond, 8: 10 * time.Second, math.MaxUint32: 10 * time.Second} {
		if got := backOff(restarts); got != want {
			t.Errorf("backOff(%d) = %v, want %v", restarts, got, want)
		}
	}
}

func TestOrdersNameOtherAcceleratorsAndNICs(t *testing.T) {
	s := newScene(t, "a:3", "a:0")
	s.group.Request.Bundles[0].Resources, s.group.Bundles[0].Nics = map[string]float64{"NPU": 0.5}, []string{"mlx5_1"}
	s.add(actorRole(0))
	var got []any
	for _, order := range ordersFor(s.group, nil, 0) {
		got = append(got, []any{order.GpuShare, order.Accelerator, order.Workers[0].Accelerator, order.Workers[0].Nics, order.Workers[0].VisibleGpus})
	}
	if want := "[[5000 NPU NPU [mlx5_1] [3]] [10000   [] [0]]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
