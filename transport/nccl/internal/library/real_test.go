//go:build libnccl

package library

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
)

// These tests are all that the real library can show without a GPU. `make test-nccl` sets their
// variables, and runs them once with the machine's driver, if any, and once with NVIDIA's stub of one.

func load(t *testing.T) *loaded {
	t.Helper()
	t.Setenv("NCCL_SOCKET_IFNAME", "lo")
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	lib, err := Load(os.Getenv("REAL_NCCL"))
	if err != nil {
		t.Fatal(err)
	}
	runtime.LockOSThread() // For good, so that what a test leaves on its thread ends with it.
	return lib.(*loaded)
}

func wantCode(t *testing.T, call string, err error, code int) (e Error) {
	t.Helper()
	if failure, ok := errors.AsType[*Error](err); ok {
		e = *failure
	}
	if e.Code != code || code == 0 && err != nil {
		t.Fatalf("%s gave %v; want the code %d", call, err, code)
	}
	return e
}

func TestVersion(t *testing.T) {
	if got, want := load(t).Version().String(), os.Getenv("REAL_NCCL_VERSION"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestErrorStrings(t *testing.T) {
	lib := load(t)
	for code, want := range map[int]string{0: "no error", 7: ErrInProgress.Error(), 9: "unknown result code"} {
		if got := lib.errorString(code); got != want {
			t.Errorf("code %d is %q, want %q", code, got, want)
		}
	}
}

func TestAnIDNamesAListener(t *testing.T) {
	lib := load(t)
	id, err := lib.NewID()
	wantCode(t, "NewID", err, 0)
	if family, address := string(id[8:10]), net.IP(id[12:16]); family != "\x02\x00" || !address.Equal(net.IPv4(127, 0, 0, 1)) {
		t.Fatalf("the id %x is not of loopback", id[:16])
	}
	sockets, err := os.ReadFile("/proc/net/tcp")
	if listening := fmt.Sprintf("0100007F:%04X 00000000:0000 0A", binary.BigEndian.Uint16(id[10:])); !strings.Contains(string(sockets), listening) {
		t.Errorf("nothing listens on the port of the id %x (%v)", id[:16], err)
	}
	if other, _ := lib.NewID(); [8]byte(other[:]) == [8]byte(id[:]) {
		t.Errorf("two ids start with %x", id[:8])
	}
}

func TestInitFailsAndLeavesAGroupOpen(t *testing.T) {
	lib := load(t)
	id, err := lib.NewID()
	wantCode(t, "NewID", err, 0)
	_, noGPU := cuda.Count()
	var want string
	switch {
	case os.Getenv("STUB_DRIVER") != "":
		if want = "stub"; !strings.Contains(fmt.Sprint(noGPU), "CUDA error 34 (take the toolkit's stubs folder") {
			t.Errorf("the stub, which has no names for errors, gave %v", noGPU)
		}
	case strings.HasPrefix(fmt.Sprint(noGPU), "load the CUDA driver"):
		want = "driver version is insufficient"
	}
	for _, rank := range []int{0, 5} { // It fails before it reads its arguments.
		comm, err := lib.Init(id, rank, 1)
		if last := wantCode(t, "Init", err, 1).Last; comm != 0 || !strings.Contains(last, want) {
			t.Errorf("got the communicator %#x and the warning %q; want none, and %q", comm, last, want)
		}
		wantCode(t, "GroupEnd after a failed Init", lib.GroupEnd(), 0)
	}
	wantCode(t, "one more GroupEnd", lib.GroupEnd(), 5)
}

func TestGroupsBelongToThreads(t *testing.T) {
	lib := load(t)
	if !wantCode(t, "GroupEnd alone", lib.GroupEnd(), 5).Usage {
		t.Error("the error is not one of usage")
	}
	wantCode(t, "GroupStart", lib.GroupStart(), 0)
	elsewhere := make(chan error)
	go func() { elsewhere <- lib.GroupEnd() }()
	wantCode(t, "GroupEnd on another thread", <-elsewhere, 5)
	wantCode(t, "GroupEnd", lib.GroupEnd(), 0)
}

func TestCallsWithoutACommunicator(t *testing.T) {
	lib := load(t)
	for function, name := range map[Function]string{
		Broadcast: "Broadcast", AllReduce: "AllReduce", Reduce: "Reduce", AllGather: "AllGather", ReduceScatter: "ReduceScatter", Send: "Send", Receive: "Recv",
	} {
		err := lib.Queue(0, 0, Call{Function: function, Count: 1, DType: transport.F32, Reduction: transport.Sum})
		if last := wantCode(t, name, err, 4).Last; !strings.HasPrefix(last, name+" : comm argument is NULL") {
			t.Errorf("%s left the warning %q", name, last)
		}
	}
	wantCode(t, "State", lib.State(0), 4)
	wantCode(t, "Finalize", lib.Finalize(0), 0)
	wantCode(t, "Abort", lib.Abort(0), 0)
	wantCode(t, "Destroy", lib.Destroy(0), 0)
}
