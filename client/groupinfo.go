package client

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/placement"
)

// A GroupState is a stage in a group's life.
type GroupState string

// The states of a group.
const (
	GroupPending      GroupState = "PENDING"      // It waits for a place, or for its nodes to confirm one.
	GroupCreated      GroupState = "CREATED"      // It holds all of its bundles.
	GroupRescheduling GroupState = "RESCHEDULING" // It has lost bundles, or must leave them, and holds the others.
	GroupRemoved      GroupState = "REMOVED"
)

// GroupInfo describes a group at one moment. Its JSON form is what `muster group show --json` prints.
type GroupInfo struct {
	// ID is empty for a plan.
	ID          string             `json:"id,omitempty"`
	Name        string             `json:"name"`
	State       GroupState         `json:"state"`
	Strategy    placement.Strategy `json:"strategy"`
	Namespace   string             `json:"namespace"`
	Priority    int                `json:"priority"`
	Preemptible bool               `json:"preemptible"`
	// Growing means that bundles which were added to the running group are not yet its own.
	Growing bool `json:"growing,omitempty"`
	// Reason says why the group waits, or why it was removed. Its wording may change.
	Reason string `json:"reason,omitempty"`
	// Infeasible means that the group would not fit the present nodes even if they were idle.
	Infeasible bool `json:"infeasible,omitempty"`
	// Preempted is set once the group has had to give way to another, and stays set.
	Preempted *Preemption `json:"preempted,omitempty"`
	// Detached means that the group outlives the client that created it.
	Detached bool `json:"detached,omitempty"`
	// Job is the id of the job that the group holds the roles of, or that created it.
	Job     string    `json:"job,omitempty"`
	Created time.Time `json:"created,omitzero"`
	// Bundles leaves out those that were removed.
	Bundles []BundleInfo `json:"bundles"`
	// Roles has the ranks of each role that the request names, as one from device groups does.
	Roles map[string][]RankInfo `json:"roles,omitempty"`
}

// A Preemption is the last time that a group or job gave way to one of a higher priority.
type Preemption struct {
	// By names that one for people, as in `job "eval"`.
	By   string    `json:"by"`
	Time time.Time `json:"time"`
	// Count includes the earlier times.
	Count int `json:"count"`
}

func describePreemption(p *pb.Preemption) *Preemption {
	if p == nil {
		return nil
	}
	return &Preemption{By: p.By, Time: timeOf(p.UnixNano), Count: int(p.Count)}
}

// BundleInfo says where a bundle is.
type BundleInfo struct {
	Index int `json:"index"`
	// Node is empty while the bundle has no place.
	Node string `json:"node"`
	// GPUs holds the node's indices of the bundle's devices.
	GPUs []int `json:"gpus"`
	// Accelerator is the kind of those devices, if that is not GPU.
	Accelerator string `json:"accelerator,omitempty"`
	// NICs names the RDMA NICs that are nearest to them.
	NICs []string `json:"nics,omitempty"`
	// Leaving says why the bundle must give up this place, once its workers have exited.
	Leaving   string              `json:"leaving,omitempty"`
	Simulated bool                `json:"simulated,omitempty"`
	Resources placement.Resources `json:"resources"`
}

// String returns a line such as "bundle 0: node a, GPUs 4,5".
func (b BundleInfo) String() string {
	if b.Node == "" {
		return fmt.Sprintf("bundle %d: not placed", b.Index)
	}
	text := fmt.Sprintf("bundle %d: node %s", b.Index, b.Node)
	if kind := cmp.Or(b.Accelerator, placement.GPU); len(b.GPUs) == 1 {
		text += ", " + kind + " " + strconv.Itoa(b.GPUs[0])
	} else if len(b.GPUs) > 1 {
		text += ", " + strings.TrimSuffix(kind, "s") + "s " + strings.Join(each(b.GPUs, strconv.Itoa), ",")
	}
	if b.Simulated {
		text += " (simulated)"
	}
	return text
}

func describeGroup(status *pb.GroupStatus) GroupInfo {
	group := status.Group
	info := GroupInfo{
		ID: group.Id, Name: group.Request.Name, State: GroupState(group.State.String()),
		Strategy: cmp.Or(placement.Strategy(group.Request.Strategy), placement.Pack),
		Reason:   cmp.Or(group.Cause, waitsFor(status)), Infeasible: status.Infeasible,
		Detached: group.Id != "" && group.Owner == nil && status.Job == nil, Job: group.Job, Created: timeOf(group.CreatedUnixNano),
	}
	info.Namespace, info.Priority, info.Preemptible = ledger.Namespace(group.Request.Namespace), int(group.Request.Priority), group.Request.Preemptible
	info.Growing, info.Preempted = ledger.Growing(group), describePreemption(group.Preemption)
	for i := range group.Bundles {
		bundle := describeBundle(status, i)
		bundle.Resources = maps.Clone(group.Request.Bundles[i].Resources)
		info.Bundles = append(info.Bundles, bundle)
	}
	info.Roles = describeRoles(group.Request.Roles, info.Bundles)
	info.Bundles = slices.DeleteFunc(info.Bundles, func(b BundleInfo) bool { return ledger.Hole(group.Bundles[b.Index]) })
	return info
}

// describeBundle leaves out the resources.
func describeBundle(status *pb.GroupStatus, index int) BundleInfo {
	bundle := status.Group.Bundles[index]
	if !ledger.Held(bundle) {
		return BundleInfo{Index: index, GPUs: []int{}}
	}
	_, simulated := slices.BinarySearch(status.SimulatedNodes, bundle.Node)
	accelerator := ledger.Accelerator(status.Group, index)
	return BundleInfo{
		Index: index, Node: bundle.Node, GPUs: ledger.Numbers[int](bundle.Gpus), Accelerator: accelerator, NICs: slices.Clone(bundle.Nics),
		Leaving: bundle.Leaving, Simulated: simulated && len(bundle.Gpus) > 0 && accelerator == "",
	}
}

const notLookedAt = "the head is about to look at it"

// waitsFor says why a live group is not CREATED, or returns "".
func waitsFor(status *pb.GroupStatus) string {
	if unexplained(status) {
		return notLookedAt
	}
	return status.Reason
}

// title names a group, or its job, for people.
func title(status *pb.GroupStatus) string { return ledger.Title(status.Group, status.Job) }

func removedError(status *pb.GroupStatus) error {
	return fmt.Errorf("%s is %w: %s", title(status), ErrRemoved, status.Group.Cause)
}

func timeOf(unixNano int64) time.Time {
	if unixNano == 0 {
		return time.Time{}
	}
	return time.Unix(0, unixNano).UTC()
}
