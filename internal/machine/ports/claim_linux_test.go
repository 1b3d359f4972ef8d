package ports

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"go.uber.org/goleak"
)

// keeperVariable makes the test binary keep a port of the given range until its
// standard input closes.
const keeperVariable = "PORTS_TEST_KEEPER"

func TestMain(m *testing.M) {
	if r, _ := ParseRange(os.Getenv(keeperVariable)); r != (Range{}) {
		p, err := Keep(loopback, r)
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		p.Release()
		return
	}
	goleak.VerifyTestMain(m)
}

func TestClaimHoldsAcrossProcessesAndEndsWithItsOwner(t *testing.T) {
	r := freeRange(t)
	keeper := exec.CommandContext(t.Context(), "/proc/self/exe")
	keeper.Env = append(os.Environ(), keeperVariable+"="+r.String())
	_, _ = keeper.StdinPipe()
	stdout, _ := keeper.StdoutPipe()
	if err := keeper.Start(); err != nil {
		t.Fatal(err)
	}
	if answer, _ := bufio.NewReader(stdout).ReadString('\n'); answer != "<nil>\n" {
		t.Errorf("the other process said %q", answer)
	}
	_, err := Keep(loopback, r)
	wantExhausted(t, err)

	_ = keeper.Process.Kill()
	_ = keeper.Wait()
	keep(t, r)
}
