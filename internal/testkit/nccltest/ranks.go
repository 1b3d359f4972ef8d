package nccltest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/transport/store"
)

const seatVariable = "MUSTER_NCCLTEST_SEAT"

// Run runs rank in each of size new processes, which have [Env], and fails if any of them does.
// The config describes that process's place in a host group, on a store that is already listening.
//
// Each process runs the calling test again, so call Run once in a test or subtest, and do nothing else there.
func Run(t *testing.T, size int, rank func(t *testing.T, config collective.Config)) {
	t.Helper()
	if seat := os.Getenv(seatVariable); seat != "" {
		config := collective.Config{Size: size}
		if _, err := fmt.Sscan(seat, &config.Rank, &config.Master, &config.Key); err != nil {
			t.Fatal(err)
		}
		rank(t, config)
		return
	}
	server, err := store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	key := rand.Text() + rand.Text()
	var ranks sync.WaitGroup
	for number := range size {
		ranks.Go(func() {
			command := again(ctx, t)
			command.Env = append(append(os.Environ(), Env(number)...), fmt.Sprintf("%s=%d %s %s", seatVariable, number, server.Addr(), key))
			printed, err := command.CombinedOutput()
			if err != nil || !strings.Contains(string(printed), "--- PASS: "+t.Name()+" ") {
				t.Errorf("rank %d did not pass (%v):\n%s", number, err, printed)
				stop() // The others may wait for it.
			}
		})
	}
	ranks.Wait()
}

// again returns the command that runs one test, and times out before this process does.
func again(ctx context.Context, t *testing.T) *exec.Cmd {
	args := []string{"-test.v", "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"}
	if deadline, ok := t.Deadline(); ok {
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	program, _ := os.Executable() // Without it, the command fails.
	return exec.CommandContext(ctx, program, args...)
}

// Join forms a host group, and on that an NCCL group with GPU 0. It is closed when the test ends.
func Join(t testing.TB, config collective.Config) transport.Group {
	t.Helper()
	host, err := collective.Join(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	group, err := nccl.New(t.Context(), host, nccl.Options{})
	if err != nil {
		host.Close()
		t.Fatal(err)
	}
	t.Cleanup(func() { group.Close() })
	return group
}
