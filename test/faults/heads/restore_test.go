//go:build faults

package heads

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

func TestRestoreUnderRunningNodes(t *testing.T) {
	r, at := newRig(t), lab.Address()
	head := r.Start("head --data-dir lost --listen %s", at)
	node := r.StartNode("a", at)
	c := r.Dial(at)
	r.Sleeper(c, "keep", 2, 0)
	r.Sleeper(c, "ended", 2, 0)
	r.Sleeper(c, "restarted", 2, 5)
	r.Start("muster snapshot save file --address %s", at).Exits(0, `groups and jobs: +3\nshipped files: +3`)

	// The ledger that will be lost goes on, through further terms.
	for range 2 {
		head = head.Kill().Again().Prints("leading")
	}
	ended, err := c.Job(r.Ctx, "ended")
	r.Check(err)
	r.Check(ended.Stop(r.Ctx), syscall.Kill(r.Started("restarted", 1).PID, syscall.SIGKILL))
	second := r.Started("restarted", 2)
	r.Sleeper(c, "later", 4, 0)
	head.Kill()

	r.Start("muster snapshot restore file --data-dir lost").Exits(1, "already holds a ledger")
	for round, dir := range []string{"restored", "restored-again"} {
		at = lab.Address() // The node has never heard of it.
		r.Start("muster snapshot restore file --data-dir %s", dir).Exits(0, "stop every old head")
		head = r.Start("head --data-dir %s --listen %s", dir, at)
		c = r.Dial(at)

		// These are the GPUs of "later", which must be gone by the time that they are granted.
		_, err = c.Reserve(r.Ctx, placement.Request{Name: "next", Bundles: []placement.Resources{{"GPU": 4}}}, client.Detached())
		if r.Check(err); r.Started("later", 1).Runs() {
			t.Error("a GPU is booked twice")
		}
		if _, err := c.Job(r.Ctx, "later"); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("the job that was made after the snapshot: %v", err)
		}
		ended, err = c.Job(r.Ctx, "ended")
		r.Check(err)
		if err := ended.Wait(r.Ctx); err == nil || !strings.Contains(err.Error(), "restored from a snapshot") || len(r.Starts("ended")) != 1 {
			t.Errorf("the job that had ended has the starts %v, and ends with %v", r.Starts("ended"), err)
		}
		third := r.Started("restarted", 3+round)
		if second.Runs() || third.Generation <= second.Generation {
			t.Errorf("the worker %v is followed by %v", second, third)
		}
		second = third
		r.Undisturbed()
		if round == 0 {
			head.Kill()
		}
	}

	// The restored head passes its ledger on, and the heir can start from its own disk.
	heir := lab.Address()
	other := r.Start("head --data-dir heir --listen %s --standby", heir).Prints("listening")
	r.Check(c.AddHead(r.Ctx, heir), c.RemoveHead(r.Ctx, at))
	head.Kill()
	other.Kill().Again()
	at = heir
	r.hasGroups(r.Dial(at), "keep", "restarted", "next")

	// A new node can have the job's folder only from the snapshot.
	r.StartNode("b", at)
	node.Kill()
	r.Started("keep", 2)
}

func TestRestoredHeadRefusesToRivalALiveOne(t *testing.T) {
	r, at := newRig(t), lab.Address()
	r.Start("head --data-dir live --listen %s", at)
	r.StartNode("a", at)
	c := r.Dial(at)
	r.Sleeper(c, "keep", 2, 0)
	r.Start("muster snapshot save file --address %s", at).Exits(0, "")
	r.Sleeper(c, "later", 2, 0)
	r.Start("muster snapshot restore file --data-dir copy").Exits(0, "")
	r.Start("head --data-dir copy --listen %s", lab.Address()).Exits(1, "a cluster that the head at "+at+" still leads")
	if r.hasGroups(c, "keep", "later"); !r.Started("later", 1).Runs() {
		t.Error("a worker that the snapshot does not know was stopped")
	}
}
