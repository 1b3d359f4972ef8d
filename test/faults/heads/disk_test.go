//go:build faults

package heads

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/head/disk"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/test/faults/internal/lab"
)

// smallDisk mounts one at a folder of the rig's.
func (r rig) smallDisk(name string) {
	r.Check(os.Mkdir(r.Path(name), 0o700), syscall.Mount("none", r.Path(name), "tmpfs", 0, "size=8m"))
	r.Cleanup(func() { r.Check(syscall.Unmount(r.Path(name), syscall.MNT_DETACH)) })
}

// fill takes all the room on a small disk, until makeRoom is called.
func (r rig) fill(name string) (makeRoom func()) {
	if err := os.WriteFile(r.Path(name, "ballast"), make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		r.Fatalf("the disk is not full: %v", err)
	}
	return func() { r.Check(os.Remove(r.Path(name, "ballast"))) }
}

// bulky is a request that no free page of the log can hold.
func bulky(name string) placement.Request {
	return placement.Request{Name: name, Bundles: placement.Repeat(10_000, placement.Resources{"absent": 1})}
}

func TestFullDiskOfALoneHead(t *testing.T) {
	r, at := newRig(t), lab.Address()
	r.smallDisk("head")
	head := r.Start("head --data-dir head --listen %s", at)
	r.StartNode("a", at)
	var told atomic.Bool
	c := r.Dial(at, client.WithNotices(func(text string) { told.Store(told.Load() || strings.Contains(text, "is full")) }))
	r.Sleeper(c, "keep", 1, 0)

	makeRoom := r.fill("head")
	created := make(chan error, 1)
	go func() {
		_, err := c.Create(r.Ctx, bulky("late"), client.Detached())
		created <- err
	}()
	r.Eventually("the waiting client to be told why", told.Load)
	r.Start("muster nodes --address %s", at).Exits(1, "the disk of .*head is full .*no space left")
	head = head.Kill().Again().Prints("head is listening")
	if len(created) > 0 {
		t.Fatalf("a request has returned on a full disk, with %v", <-created)
	}

	makeRoom()
	r.Check(<-created)
	head.Kill().Again()
	r.hasGroups(c, "keep", "late")
	r.Undisturbed()
}

func TestSnapshotThatDoesNotFitLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.smallDisk("head")
	store, err := disk.Open(r.Path("head"), hclog.NewNullLogger(), disk.Vet{})
	r.Check(err)
	defer store.Close()
	begin := func(index uint64) (raft.SnapshotSink, error) {
		return store.Snapshots().Create(1, index, 1, raft.Configuration{}, 1, nil)
	}
	sink, err := begin(5)
	r.Check(err)
	r.fill("head")
	if _, err := sink.Write([]byte("still in a buffer")); err != nil || sink.Close() == nil {
		t.Errorf("a snapshot was stored on a full disk, or failed too early: %v", err)
	}
	r.fill("head")
	if _, err := begin(6); err == nil {
		t.Error("a snapshot was begun on a full disk")
	}
	if left, _ := os.ReadDir(r.Path("head/snapshots")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestLeaderWithAFullDiskMakesWay(t *testing.T) {
	r := newRig(t)
	for i := range 3 {
		r.smallDisk(fmt.Sprint("head", i))
	}
	heads := r.startTrio()
	c := r.Dial(heads.list)
	full := r.Leader(c, heads.addresses)
	makeRoom := r.fill(fmt.Sprint("head", full))
	_, err := c.Create(r.Ctx, bulky("late"), client.Detached())
	r.Check(err)
	r.Start("muster head list --address %s", heads.list).Exits(0, heads.addresses[full]+" +DOWN .* is full")

	makeRoom()
	r.Leader(c, heads.addresses)
	heads.heads[(full+1)%3].Kill() // The next entry needs the head that was full.
	r.create(c, "after")
	r.hasGroups(c, "late", "after")
}

func TestLeaderWhoseDiskHangsMakesWay(t *testing.T) {
	r := newRig(t)
	addresses := []string{lab.Address(), lab.Address(), lab.Address()}
	list := strings.Join(addresses, ",")
	heads, disks, blockLog := make([]*lab.Process, 3), make([]*slowDisk, 3), make([]func(), 3)
	for i, at := range addresses {
		var piped rig
		piped, blockLog[i] = r.loggingToPipe(fmt.Sprint("log", i))
		heads[i], disks[i] = piped.startOnSlowDisk("head --data-dir head%d --listen %s --peers %s", i, at, list)
	}
	r.StartNode("a", list)
	c := r.Dial(list)
	r.Sleeper(c, "keep", 1, 0)

	hung := r.Leader(c, addresses)
	blockLog[hung]() // As when it is on the same disk.
	answer := disks[hung].hang(r)
	late, err := c.Create(r.Ctx, sliver("late"), client.Detached())
	r.Check(err)
	r.Check(late.Wait(r.Ctx))
	r.Eventually("the head to say why it is down", func() bool { // It may have lost the lead before it gave up.
		listed, err := c.Heads(r.Ctx)
		r.Check(err)
		return slices.ContainsFunc(listed, func(head client.HeadInfo) bool {
			return head.Address == addresses[hung] && strings.Contains(head.Reason, "has not finished a write")
		})
	})

	answer(0)
	r.Leader(c, addresses)
	heads[(hung+1)%3].Kill() // The next entry needs the head that hung.
	r.create(c, "after")
	r.hasGroups(c, "keep", "late", "after")
	r.Undisturbed()
}

func TestLoneHeadsWriteHangsAndThenFails(t *testing.T) {
	r, at := newRig(t), lab.Address()
	head, slow := r.startOnSlowDisk("head --data-dir head --listen %s", at)
	var told atomic.Bool
	c := r.Dial(at, client.WithNotices(func(text string) { told.Store(told.Load() || strings.Contains(text, "has not finished a write")) }))
	r.create(c, "early")

	answer := slow.hang(r)
	created := make(chan error, 1)
	go func() {
		_, err := c.Create(r.Ctx, sliver("late"), client.Detached())
		created <- err
	}()
	r.Eventually("the waiting client to be told why", told.Load)
	answer(syscall.EIO)
	head.Exits(1, "cannot write the ledger .*input/output error")
	if len(created) > 0 {
		t.Fatalf("a request that was not stored has returned, with %v", <-created)
	}

	head.Again()
	r.Check(<-created)
	r.hasGroups(c, "early", "late")
}

func TestDamagedFolderIsRefusedOrMended(t *testing.T) {
	r, at := newRig(t), lab.Address()
	head := r.Start("head --data-dir first --listen %s", at)
	c := r.Dial(at)
	r.create(c, "in-snapshot")
	// A restored folder has a snapshot and no log before it, as a compacted one has.
	r.Start("muster snapshot save file --address %s", at).Exits(0, "")
	r.Start("muster snapshot restore file --data-dir sound").Exits(0, "")
	head.Kill()
	head = r.Start("head --data-dir sound --listen %s", at)
	r.create(c, "in-the-log")
	head.Kill()

	flip := func(text string) func([]byte) []byte {
		return func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...))
		}
	}
	zero := func(data []byte) []byte { return make([]byte, len(data)) }
	halve := func(data []byte) []byte { return data[:len(data)/2] }
	for i, damage := range []struct {
		path    string
		change  func([]byte) []byte // Nil removes the file.
		refusal string
	}{
		{"raft.db", nil, "raft.db is damaged: it is missing"},
		{"raft.db", zero, "neither of its two headers"},
		{"raft.db", func(data []byte) []byte { return data[:3*4096] }, "cut short"},
		{"raft.db", func(data []byte) []byte { clear(data[2*4096:]); return data }, "has been overwritten"},
		{"raft.db", flip("in-the-log"), "entry .* fails its checksum"},
		{"raft.db", flip("CurrentTerm"), "its term"},
		{"raft.db", func(data []byte) []byte { return append(data, "the start of a page"...) }, ""},
		{"raft.mark", nil, ""},
		{"raft.mark", zero, ""},
		{"snapshots", nil, "a snapshot is missing"},
		{"snapshots/*/state.bin", nil, "no such file"},
		{"snapshots/*/state.bin", flip("in-snapshot"), "CRC mismatch"},
		{"snapshots/*/state.bin", halve, "CRC mismatch"},
		{"snapshots/*/state.bin", zero, "CRC mismatch"},
		{"snapshots/*/meta.json", halve, "cannot be read"},
		{"snapshots/*/meta.json", flip("restored"), "fails its checksum"},
		{"FORMAT", zero, "FORMAT file is damaged"},
	} {
		dir := r.Path(fmt.Sprint("copy", i))
		r.Check(os.CopyFS(dir, os.DirFS(r.Path("sound"))))
		paths, _ := filepath.Glob(filepath.Join(dir, damage.path))
		if data, _ := os.ReadFile(paths[0]); damage.change == nil {
			r.Check(os.RemoveAll(paths[0]))
		} else {
			r.Check(os.WriteFile(paths[0], damage.change(data), 0o600))
		}
		if head = r.Start("head --data-dir %s --listen %s", dir, at); damage.refusal == "" {
			r.hasGroups(c, "in-snapshot", "in-the-log")
			head.Kill()
		} else {
			head.Exits(1, damage.refusal)
			head.Again().Exits(1, damage.refusal)
		}
	}
}
