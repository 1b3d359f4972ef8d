//go:build torch

package torch

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/transport/store"
)

// port is free, since the namespace is the suite's own.
const port = 29500

var address = fmt.Sprint("127.0.0.1:", port)

func hostInTorch(t *testing.T) {
	server := exec.Command(python, "peer.py", "server", strconv.Itoa(port))
	must(server.StdinPipe())(t)
	start(t, server)
}

func hostInGo(t *testing.T) {
	server := must(store.Listen(address, store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	t.Cleanup(func() { server.Close() })
}

func dial(t *testing.T) *store.Client {
	c := must(store.Dial(patient(t), address))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestTorchsClientSeesTheSameInOurServerAsInItsOwn(t *testing.T) {
	transcript := func(t *testing.T) string {
		var problems strings.Builder
		client := exec.CommandContext(patient(t), python, "peer.py", "client", strconv.Itoa(port))
		client.Stderr = &problems
		out, err := client.Output()
		if err != nil {
			t.Fatalf("%v:\n%s%s", err, out, &problems)
		}
		return string(out)
	}
	var theirs string
	t.Run("torch", func(t *testing.T) {
		hostInTorch(t)
		theirs = transcript(t)
	})
	hostInGo(t)
	// What torch's host does for itself.
	c, ctx := dial(t), patient(t)
	check(t, c.Set(ctx, "g/cuda//from torch", nil))
	ours := transcript(t)
	if find(t, ours, `^keys \[10, `); ours != theirs {
		t.Errorf("with our server:\n%s\nwith torch's:\n%s", ours, theirs)
	}
}

func TestOurClientUsesTorchsServer(t *testing.T) {
	hostInTorch(t)
	c, ctx := dial(t), patient(t)
	want := func(want string) func(any, error) {
		return func(got any, err error) {
			t.Helper()
			if text := fmt.Sprintf("%s", got); err != nil || text != want && fmt.Sprint(got) != want {
				t.Errorf("got %v, %v; want %s", got, err, want)
			}
		}
	}
	check(t, c.Join(ctx))
	hasBarrier := string(must(c.WithPrefix("g").WithPrefix("cuda/").Get(ctx, "from torch"))(t)) == "True"

	check(t, c.Set(ctx, "a", []byte("1")))
	check(t, c.Append(ctx, "a", []byte("0")))
	want("-3")(c.Add(ctx, "a", -13))
	want("x")(c.CompareSet(ctx, "b", []byte("x"), []byte("y")))
	want("false")(c.Check(ctx, "a", "b"))
	want("y")(c.CompareSet(ctx, "b", nil, []byte("y")))
	check(t, c.MultiSet(ctx, map[string][]byte{"m": []byte("1"), "n": []byte("2")}))
	want("[2 -3 1]")(c.MultiGet(ctx, "n", "a", "m"))
	want("true")(c.Delete(ctx, "m"))
	want("[a b g/cuda//from torch n]")(c.Keys(ctx))
	want("5")(c.NumKeys(ctx))
	check(t, c.Push(ctx, "q", []byte("item")))
	want("1")(c.QueueLen(ctx, "q"))
	want("item")(c.Pop(ctx, "q"))

	short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if err := c.Wait(short, "late"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a wait for an absent key gave %v", err)
	}
	done := make(chan error, 1)
	go func() { done <- c.Wait(ctx, "late") }()
	check(t, c.Set(ctx, "late", nil))
	check(t, <-done)
	if hasBarrier {
		go func() { done <- c.Barrier(ctx, "step", 2) }()
		check(t, errors.Join(c.Barrier(ctx, "step", 2), <-done))
	}
}
