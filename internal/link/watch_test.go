package link

import (
	"testing"
	"testing/synctest"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/pb"
)

func TestWatcherIsToldOnce(t *testing.T) {
	nothing := func(pair) {}
	for name, c := range map[string]struct {
		target        string
		before, after func(pair)
		why           actor.TerminatedReason
	}{
		"actor stops":          {"echo", nothing, func(p pair) { p.far.StopActor(p.far.NewLocalPID("echo")) }, actor.TerminatedReason_Stopped},
		"actor does not exist": {"nobody", nothing, nothing, actor.TerminatedReason_Stopped},
		"link breaks":          {"echo", nothing, func(p pair) { p.far.Close() }, actor.TerminatedReason_AddressTerminated},
		"link broke earlier":   {"echo", func(p pair) { p.Close() }, nothing, actor.TerminatedReason_AddressTerminated},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := overPipe(t)
			c.before(p)
			synctest.Wait()
			ends := collect[*actor.Terminated](p.near, "watcher", func(ctx actor.Context) { ctx.Watch(p.PID(c.target)) })
			synctest.Wait()
			c.after(p)
			if end := next(t, ends); !end.Who.Equal(p.PID(c.target)) || end.Why != c.why {
				t.Errorf("%s: got %v, want %v", name, end, c.why)
			}
			p.Close()
			if synctest.Wait(); len(ends) > 0 {
				t.Errorf("%s: told twice", name)
			}
		})
	}
}

func TestUnwatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		ends := collect[*actor.Terminated](p.near, "watcher", func(ctx actor.Context) {
			ctx.Watch(p.PID("echo"))
			ctx.Unwatch(p.PID("echo"))
		})
		synctest.Wait()
		p.far.StopActor(p.far.NewLocalPID("echo"))
		p.far.Close()
		if synctest.Wait(); len(ends) > 0 {
			t.Errorf("got %v", <-ends)
		}
	})
}

// A node must read why it was refused before it learns that the leader is gone.
func TestTerminatedComesAfterThePeersMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		busy, heard := make(chan struct{}), make(chan string, 2)
		spawn(p.far, "watcher", func(ctx actor.Context) {
			switch ctx.Message().(type) {
			case *pb.Ping:
				ctx.Watch(p.far.Of(ctx.Sender()).PID("speaker"))
				<-busy
			case *pb.Refusal:
				heard <- "last word"
			case *actor.Terminated:
				heard <- "terminated"
			}
		})
		spawn(p.near, "speaker", func(actor.Context) {})
		begin(t, p.Link, "watcher", &pb.Ping{})
		p.near.Root.Send(p.PID("watcher"), &pb.Refusal{})
		synctest.Wait()
		p.Close()
		synctest.Wait()
		close(busy)
		if first, second := next(t, heard), next(t, heard); first != "last word" {
			t.Errorf("%s came before %s", first, second)
		}
	})
}

func TestStopActorWaitsForChildren(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overPipe(t)
		linger, stopped := make(chan struct{}), make(chan struct{}, 1)
		parent := spawn(p.near, "parent", func(ctx actor.Context) {
			if _, ok := ctx.Message().(*actor.Started); ok {
				ctx.Spawn(actor.PropsFromFunc(func(actor.Context) { <-linger }))
			}
		})
		go func() {
			p.near.StopActor(parent)
			p.near.StopActor(parent)
			stopped <- struct{}{}
		}()
		if synctest.Wait(); len(stopped) > 0 {
			t.Error("StopActor returned while a child ran")
		}
		close(linger)
		next(t, stopped)
	})
}
