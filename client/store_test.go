package client_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/clustertest"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/store"
)

func (s setting) dialStore(address string) *store.Client {
	c := must(store.Dial(s.ctx, address))(s.t)
	s.t.Cleanup(func() { c.Close() })
	return c
}

// greets reports whether a store answers a ping from one of this machine's loopback addresses.
func (s setting) greets(address, from string) bool {
	conn := must((&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(s.ctx, "tcp", address))(s.t)
	defer conn.Close()
	_, _ = io.WriteString(conn, "\x00\xce\xf7\x85\x3c\x0dping") // It may have hung up.
	echo, _ := io.ReadAll(io.LimitReader(conn, 4))
	return string(echo) == "ping"
}

func TestCommandsGetTorchrunsRendezvous(t *testing.T) {
	s := start(t, nodes(2, 2))
	show := shell(`echo $GROUP_RANK/$GROUP_WORLD_SIZE $ROLE_NAME $ROLE_RANK/$ROLE_WORLD_SIZE $MASTER_ADDR $TORCHELASTIC_USE_AGENT_STORE ` +
		`$TORCHELASTIC_RESTART_COUNT/$TORCHELASTIC_MAX_RESTARTS $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME`)
	j := s.submit(
		job.Role{Name: "a", Workers: 3, Resources: placement.Resources{"GPU": 1}, MaxRestarts: 2, Command: show},
		job.Role{Name: "b", Store: job.Rank0Store, Env: map[string]string{"GLOO_SOCKET_IFNAME": "mine"}, Command: show},
		job.Role{Name: "c", Env: map[string]string{"MASTER_ADDR": "mine"}, Command: show},
	)
	equal(t, s.output(j), `[a 0] 0/2 a 0/3 127.0.0.1 True 0/2 lo lo
[a 1] 0/2 a 1/3 127.0.0.1 True 0/2 lo lo
[a 2] 1/2 a 2/3 127.0.0.1 True 0/2 lo lo
[b 0] 0/1 b 0/1 127.0.0.1 False 0/0 mine lo
[c 0] / / mine / lo lo`)
}

func TestEachAttemptOfEachInstanceHasANewStore(t *testing.T) {
	s := start(t, nodes(1, 0))
	dir := t.TempDir()
	j := s.submit(job.Role{Name: "gang", Workers: 4, InstanceSize: 2, MaxRestarts: 1, Command: shell(fmt.Sprintf(
		`[ $RANK = 0 ] && exit; echo $MUSTER_INSTANCE $TORCHELASTIC_RESTART_COUNT $MASTER_ADDR:$MASTER_PORT
		until rm %s/$MUSTER_INSTANCE 2>/dev/null; do sleep 0.05; done; exit 1`, dir))})
	for _, lines := range []int{2, 3} {
		for _, line := range s.firstLines(j, lines)[2*(lines-2):] {
			words := strings.Fields(line)
			equal(t, words[1], fmt.Sprint(lines-2))
			equal(t, must(s.dialStore(words[2]).Add(s.ctx, "visits", 1))(t), "1")
		}
		if lines == 2 {
			check(t, os.WriteFile(filepath.Join(dir, "0"), nil, 0o600))
		}
	}
}

func TestStoreAcceptsOnlyTheJobsHostsNeedsNoHeadAndEndsWithItsJob(t *testing.T) {
	s := start(t, nodes(1, 0))
	j := s.submit(job.Role{Name: "gang", StoreAllow: []string{"127.0.0.8/31", "127.0.0.11"}, Command: shell(`echo $MASTER_ADDR:$MASTER_PORT; sleep 600`)})
	address := s.firstLines(j, 1)[0]
	equal(t, []bool{s.greets(address, "127.0.0.9"), s.greets(address, "127.0.0.10"), s.greets(address, "127.0.0.11")}, "[true false true]")

	s.Kill("head-0")
	c := s.dialStore(address)
	check(t, c.Set(s.ctx, "kept", []byte("yes")))
	s.Restart("head-0")
	s.WaitFor("node-0", client.NodeAlive)
	equal(t, string(must(c.Get(s.ctx, "kept"))(t)), "yes")

	check(t, j.Stop(s.ctx))
	ctx, cancel := context.WithTimeout(s.ctx, 30*time.Second)
	defer cancel()
	wantError(t, c.Wait(ctx, "never"), transport.ErrPeerLost)
}

func TestActorsOfASpawnShareAStoreThroughRestarts(t *testing.T) {
	s := start(t, clustertest.Config{Nodes: clustertest.Nodes(2, 1), Processes: true})
	_, actors := s.spawn(2, client.WithMaxRestarts(1))
	addressAt := func(rank int) string {
		return strings.Replace(must(client.Call[string](s.ctx, actors[rank], Getenv{"MASTER_ADDR", "MASTER_PORT"}))(t), " ", ":", 1)
	}
	address := addressAt(1)
	check(t, s.dialStore(address).Set(s.ctx, "kept", nil))
	wantError(t, errorOf(client.Call[struct{}](s.ctx, actors[0], Panic{})), nil, "index out of range")
	equal(t, addressAt(0), address)
	equal(t, must(s.dialStore(address).Check(s.ctx, "kept"))(t), "true")
}

func TestRankThatRecordsAnErrorFirstIsBlamedThoughItExitsLast(t *testing.T) {
	s := start(t, nodes(1, 0))
	j := s.submit(job.Role{Name: "gang", Workers: 2, Env: map[string]string{"BROKEN": filepath.Join(t.TempDir(), "broken")}, Command: shell(
		`if [ $RANK = 1 ]; then echo {} >$TORCHELASTIC_ERROR_FILE; touch $BROKEN; exec sleep 600; fi
		until [ -e $BROKEN ]; do sleep 0.05; done; exit 9`)})
	wantError(t, j.Wait(s.ctx), nil, "gang rank 1 on node node-0: recorded an error")
}
