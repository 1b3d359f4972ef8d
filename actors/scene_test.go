package actors

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scene is a confirmed group and its nodes' reports, for the pure steps to act on.
type scene struct {
	t     *testing.T
	group *pb.Group
	heard reports
	clock int64
}

// newScene takes a slot for each bundle: "a:01" is GPUs 0 and 1 of node a, and "a" has none.
func newScene(t *testing.T, slots ...string) *scene {
	group := &pb.Group{Id: "g", State: pb.Group_CREATED, Request: &pb.Request{}}
	for _, slot := range slots {
		node, gpus, _ := strings.Cut(slot, ":")
		bundle := &pb.Bundle{Node: node, Generation: 1}
		for _, digit := range gpus {
			bundle.Gpus = append(bundle.Gpus, uint32(digit-'0'))
		}
		group.Bundles = append(group.Bundles, bundle)
		group.Request.Bundles = append(group.Request.Bundles, &pb.Request_Bundle{Resources: map[string]float64{"GPU": float64(len(gpus))}})
	}
	return &scene{t: t, group: group, heard: reports{}}
}

// add gives the group a role with a worker in each bundle. By default that is one instance of a command.
func (s *scene) add(spec *pb.RoleSpec) *pb.Role {
	spec.Id = cmp.Or(spec.Id, "r")
	spec.Name, spec.Program = spec.Id, cmp.Or(spec.Program, &pb.Program{})
	for b := range s.group.Bundles {
		spec.Bundles = append(spec.Bundles, uint32(b))
	}
	spec.InstanceSize = cmp.Or(spec.InstanceSize, uint32(len(spec.Bundles)))
	role := &pb.Role{Spec: spec, Gated: len(spec.After) > 0}
	for range len(spec.Bundles) / int(spec.InstanceSize) {
		role.Instances = append(role.Instances, &pb.Instance{State: pb.Instance_WAITING})
	}
	spec.MinInstances = cmp.Or(spec.MinInstances, uint32(len(role.Instances)))
	s.group.Roles = append(s.group.Roles, role)
	s.advance()
	return role
}

// advance takes steps, as the group actor does, until none is left.
func (s *scene) advance() {
	s.t.Helper()
	for range 10 {
		updates := advanceInstances(s.group, s.heard)
		if len(updates) == 0 {
			return
		}
		for _, update := range updates {
			ledger.RoleOf(s.group, update.Role).Instances[update.Index] = update.Instance
		}
	}
	s.t.Fatal("the steps never end")
}

// hear takes a node's word on a role's present worker in a bundle.
func (s *scene) hear(role *pb.Role, bundle uint32, word *pb.WorkerReport) {
	s.t.Helper()
	word.Id = &pb.WorkerId{Group: "g", Role: role.Spec.Id, Index: bundle, Generation: role.Instances[bundle/role.Spec.InstanceSize].Generation}
	s.heard[bundle] = &pb.BundleReport{
		Id:   &pb.BundleId{Group: "g", Index: bundle, Generation: s.group.Bundles[bundle].Generation},
		Held: true, Workers: append([]*pb.WorkerReport{word}, s.heard[bundle].GetWorkers()...),
		Stores: s.heard[bundle].GetStores(),
	}
	s.advance()
}

func (s *scene) ready(role *pb.Role, bundles ...uint32) {
	s.t.Helper()
	for _, bundle := range bundles {
		s.hear(role, bundle, &pb.WorkerReport{Reach: &pb.Reach{}})
	}
}

func (s *scene) exit(role *pb.Role, code int32, bundles ...uint32) {
	s.t.Helper()
	for _, bundle := range bundles {
		s.clock++
		s.hear(role, bundle, &pb.WorkerReport{Exit: &pb.Exit{Code: code, UnixNano: s.clock}})
	}
}

// setLost declares the node of a bundle dead, or has it return.
func (s *scene) setLost(bundle int, lost bool) {
	s.t.Helper()
	s.group.State, s.group.Bundles[bundle].Lost = pb.Group_RESCHEDULING, lost
	s.advance()
}

func (s *scene) move(bundle int, node string) {
	s.t.Helper()
	s.group.Bundles[bundle] = &pb.Bundle{Node: node, Generation: s.group.Bundles[bundle].Generation + 1}
	s.advance()
}

// want compares a role's first instance with a text such as "RUNNING start 2, spent 1: READY STARTING".
func (s *scene) want(role *pb.Role, want string) {
	s.t.Helper()
	instance := role.Instances[0]
	got := fmt.Sprintf("%v start %d, spent %d:", instance.State, instance.Generation, instance.Restarts)
	for _, worker := range instance.Workers {
		got += " " + worker.State.String()
	}
	if got != want {
		s.t.Fatalf("the instance is %q, want %q", got, want)
	}
}

// workerOrders returns the orders of all workers, by bundle.
func (s *scene) workerOrders() (orders []*pb.WorkerOrder) {
	for _, order := range ordersFor(s.group, nil, 0) {
		orders = append(orders, order.Workers...)
	}
	return orders
}
