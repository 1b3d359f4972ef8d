//go:build faults

// Package heads tests the real binaries through faults of heads and of their disks. Run it by `make test-faults`.
package heads

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

type rig struct{ lab.Rig }

func newRig(t *testing.T) rig { return rig{lab.New(t)} }

// trio is three heads that have founded a cluster.
type trio struct {
	addresses []string
	heads     []*lab.Process
	list      string
}

func (r rig) startTrio() trio {
	t := trio{addresses: []string{lab.Address(), lab.Address(), lab.Address()}}
	t.list = strings.Join(t.addresses, ",")
	for i, at := range t.addresses {
		t.heads = append(t.heads, r.Start("head --data-dir head%d --listen %s --peers %s", i, at, t.list))
	}
	return t
}

func sliver(name string) placement.Request {
	return placement.Request{Name: name, Bundles: []placement.Resources{{"GPU": 0.001}}}
}

func (r rig) create(c *client.Client, name string) {
	r.Helper()
	_, err := c.Create(r.Ctx, sliver(name), client.Detached())
	r.Check(err)
}

// hasGroups checks the names of the live groups.
func (r rig) hasGroups(c *client.Client, want ...string) {
	r.Helper()
	groups, err := c.Groups(r.Ctx, client.GroupFilter{})
	r.Check(err)
	var got []string
	for _, group := range groups {
		got = append(got, group.Name)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("the groups are %v, want %v", got, want)
	}
}
