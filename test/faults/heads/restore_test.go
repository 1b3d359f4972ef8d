//go:build faults

package heads

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

func TestRestoreUnderRunningNodes(t *testing.T) {
	r, at := newRig(t), address()
	head := r.start("head --data-dir lost --listen %s", at)
	node := r.startNode("a", at)
	c := r.dial(at)
	r.sleeper(c, "keep", 2, 0)
	r.sleeper(c, "ended", 2, 0)
	r.sleeper(c, "restarted", 2, 5)
	r.start("muster snapshot save file --address %s", at).exits(0, `groups and jobs: +3\nshipped files: +3`)

	// The ledger that will be lost goes on, through further terms.
	for range 2 {
		head = head.kill().again().prints("leading")
	}
	ended, err := c.Job(r.ctx, "ended")
	r.check(err)
	r.check(ended.Stop(r.ctx), syscall.Kill(r.started("restarted", 1).pid, syscall.SIGKILL))
	second := r.started("restarted", 2)
	r.sleeper(c, "later", 4, 0)
	head.kill()

	r.start("muster snapshot restore file --data-dir lost").exits(1, "already holds a ledger")
	for round, dir := range []string{"restored", "restored-again"} {
		at = address() // The node has never heard of it.
		r.start("muster snapshot restore file --data-dir %s", dir).exits(0, "stop every old head")
		head = r.start("head --data-dir %s --listen %s", dir, at)
		c = r.dial(at)

		// These are the GPUs of "later", which must be gone by the time that they are granted.
		_, err = c.Reserve(r.ctx, placement.Request{Name: "next", Bundles: []placement.Resources{{"GPU": 4}}}, client.Detached())
		if r.check(err); r.started("later", 1).runs() {
			t.Error("a GPU is booked twice")
		}
		if _, err := c.Job(r.ctx, "later"); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("the job that was made after the snapshot: %v", err)
		}
		ended, err = c.Job(r.ctx, "ended")
		r.check(err)
		if err := ended.Wait(r.ctx); err == nil || !strings.Contains(err.Error(), "restored from a snapshot") || len(r.starts("ended")) != 1 {
			t.Errorf("the job that had ended has the starts %v, and ends with %v", r.starts("ended"), err)
		}
		third := r.started("restarted", 3+round)
		if second.runs() || third.generation <= second.generation {
			t.Errorf("the worker %v is followed by %v", second, third)
		}
		second = third
		r.undisturbed()
		if round == 0 {
			head.kill()
		}
	}

	// The restored head passes its ledger on, and the heir can start from its own disk.
	heir := address()
	other := r.start("head --data-dir heir --listen %s --standby", heir).prints("listening")
	r.check(c.AddHead(r.ctx, heir), c.RemoveHead(r.ctx, at))
	head.kill()
	other.kill().again()
	at = heir
	r.hasGroups(r.dial(at), "keep", "restarted", "next")

	// A new node can have the job's folder only from the snapshot.
	r.startNode("b", at)
	node.kill()
	r.started("keep", 2)
}
