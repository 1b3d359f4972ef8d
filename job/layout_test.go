package job_test

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

var command = []string{"true"}

func TestLayoutFillsDefaultsAndResolvesChains(t *testing.T) {
	gpu, half, cpu := placement.Resources{"GPU": 1}, placement.Resources{"GPU": 0.5}, placement.Resources{"CPU": 1}
	layout, err := job.Spec{Name: "rl", Roles: []job.Role{
		{Name: "reward", Command: command, ColocateWith: "rollout"},
		{Name: "router", Command: command},
		{Name: "trainer", Command: command, Workers: 4, Resources: gpu, InstanceSize: 2},
		{Name: "rollout", Command: command, ColocateWith: "trainer", Workers: 3, Resources: half, InstanceSize: 1, MinInstances: 2},
	}}.Layout()
	if err != nil {
		t.Fatal(err)
	}
	request := placement.Request{Name: "rl", Strategy: placement.Pack, Bundles: []placement.Resources{cpu, gpu, gpu, gpu, gpu}}
	if !reflect.DeepEqual(layout.Request, request) {
		t.Errorf("got %+v, want %+v", layout.Request, request)
	}
	// Name, workers, resources, instance size, least instances, visibility and bundles.
	for i, want := range [][]any{
		{"reward", 3, half, 3, 1, job.InstanceDevices, []int{1, 2, 3}},
		{"router", 1, cpu, 1, 1, job.InstanceDevices, []int{0}},
		{"trainer", 4, gpu, 2, 2, job.InstanceDevices, []int{1, 2, 3, 4}},
		{"rollout", 3, half, 1, 2, job.InstanceDevices, []int{1, 2, 3}},
	} {
		r := layout.Roles[i]
		if got := []any{r.Name, r.Workers, r.Resources, r.InstanceSize, r.MinInstances, r.VisibleDevices, r.Bundles}; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestRoleWithARendezvousOfItsOwnGetsNoStore(t *testing.T) {
	for variable, want := range map[string]job.StoreHost{"SEED": job.NodeStore, "MASTER_ADDR": job.NoStore, "MASTER_PORT": job.NoStore} {
		layout, err := job.Spec{Roles: []job.Role{{Name: "a", Command: command, Env: map[string]string{variable: "1"}}}}.Layout()
		if err != nil {
			t.Fatal(err)
		}
		if got := layout.Roles[0].Store; got != want {
			t.Errorf("with %s: got %q, want %q", variable, got, want)
		}
	}
}

func TestLayoutSharesNoMemoryWithTheSpec(t *testing.T) {
	role := job.Role{Name: "a", Command: slices.Clone(command), Resources: placement.Resources{"CPU": 1}, Env: map[string]string{}, StoreAllow: []string{"::1"}}
	layout, err := job.Spec{Roles: []job.Role{role}}.Layout()
	if err != nil {
		t.Fatal(err)
	}
	laid := layout.Roles[0]
	laid.Command[0], laid.Env["A"], laid.Resources["CPU"], layout.Request.Bundles[0]["CPU"] = "false", "b", 2, 3
	laid.StoreAllow[0] = "::2"
	if role.StoreAllow[0] != "::1" || role.Command[0] != "true" || len(role.Env) != 0 || role.Resources["CPU"] != 1 {
		t.Errorf("the role became %+v", role)
	}
}

func TestValidateRefusesWhatNoFileCanSay(t *testing.T) {
	validate := func(roles ...job.Role) error { return job.Spec{Roles: roles}.Validate() }
	a := job.Role{Name: "a", Command: command}
	wantInvalid(t, validate(a, a), `two roles are named "a"`)
	wantInvalid(t, validate(job.Role{Command: command}), "role: the name is empty")
	wantInvalid(t, validate(job.Role{Name: "b", Command: command, Workers: -1}), `role "b": workers is -1`)
	wantInvalid(t, validate(a, job.Role{Name: "b", Command: command, Workers: math.MaxInt}), `role "b": workers is 9`)
	wantInvalid(t, job.Spec{Strategy: "tight", Roles: []job.Role{a}}.Validate(), `unknown strategy "tight"`)
}

func TestValidateAcceptsTheEdges(t *testing.T) {
	spec := job.Spec{Roles: []job.Role{{
		Name: "a", Command: command, Workers: placement.MaxBundles,
		VisibleDevices: job.UnchangedDevices, Env: map[string]string{"CUDA_VISIBLE_DEVICES": "0"},
	}}}
	if err := spec.Validate(); err != nil {
		t.Error(err)
	}
}
