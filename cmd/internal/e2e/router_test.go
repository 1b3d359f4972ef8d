package e2e

import "testing"

func TestRouter(t *testing.T) {
	m := newMachine(t)
	m.start("head --data-dir head --listen", m.headAddress("127.0.0.1")).Prints("leading the cluster")
	for _, name := range []string{"a", "b"} {
		m.start("node --simulate-gpus 2 --name", name, "--data-dir", name).Prints("joined the cluster")
	}
	m.start("router").exits(0, "killed decode rank", "retries: [1-9]", `at prefill rank 1 on node ., over`, "no block is held")
}
