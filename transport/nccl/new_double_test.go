//go:build nccl && double

package nccl_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
)

func TestEveryRankLearnsOfOneThatIsUnfit(t *testing.T) {
	for name, odd := range map[string]struct {
		options nccl.Options
		version string
		kind    error
		text    string
	}{
		"Version":   {version: "22903", kind: nccl.ErrVersion, text: "2.28.9 on ranks 0, 2; 2.29.3 on rank 1; give all ranks the same libnccl.so.2"},
		"NoLibrary": {options: nccl.Options{Library: "/missing/libnccl.so.2"}, kind: errors.ErrUnsupported, text: "/missing/libnccl.so.2"},
		"NotNCCL":   {options: nccl.Options{Library: "libc.so.6"}, kind: errors.ErrUnsupported, text: "libc.so.6 has no ncclGetVersion"},
		"NoGPU":     {options: nccl.Options{GPU: new(9)}, kind: errors.ErrUnsupported, text: "open GPU 9"},
		"Unchecked": {options: nccl.Options{Unchecked: true}, kind: transport.ErrDisagree, text: "Unchecked is true on rank 1"},
	} {
		t.Run(name, func(t *testing.T) {
			nccltest.Run(t, 3, func(t *testing.T, config collective.Config) {
				var options nccl.Options
				if config.Rank == 1 {
					options = odd.options
					t.Setenv("MUSTER_DOUBLE_NCCL_VERSION", odd.version)
				}
				turnedDown(t, config, options, 1, odd.kind, odd.text)
			})
		})
	}
}

func TestOnlyANewNCCLLetsRanksShareAGPU(t *testing.T) {
	for _, version := range []string{"22809", "23007"} {
		t.Run(version, func(t *testing.T) {
			nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
				os.Unsetenv("NCCL_HOSTID")
				t.Setenv("MUSTER_DOUBLE_NCCL_VERSION", version)
				t.Setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1")
				if version == "22809" {
					turnedDown(t, config, nccl.Options{}, 1, nccl.ErrSharedGPU)
				} else {
					must(t, nccltest.Join(t, config).Barrier(t.Context()))
				}
			})
		})
	}
}

func TestEnvIsSetOnlyBeforeTheLibraryLoads(t *testing.T) {
	nccltest.Run(t, 1, func(t *testing.T, _ collective.Config) {
		set := func(value string) error {
			_, err := nccl.Version(nccl.Options{Env: map[string]string{"NCCL_CUMEM_ENABLE": value}})
			return err
		}
		t.Setenv(nccl.LibraryVariable, "/missing/by/variable")
		refused(t, set("1"), errors.ErrUnsupported, "/missing/by/variable")
		t.Setenv(nccl.LibraryVariable, "")
		must(t, set("0"))
		must(t, set("0"))
		refused(t, set("1"), nil, `NCCL_CUMEM_ENABLE=1`, `as "0"`)
	})
}

func TestAFailureWithinNCCLEndsTheHostGroup(t *testing.T) {
	for name, culprit := range map[string]int{"MakingTheID": 0, "Meeting": 1} {
		t.Run(name, func(t *testing.T) {
			nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
				if config.Rank == culprit {
					t.Setenv("NCCL_SOCKET_IFNAME", "missing0")
				}
				host := joinHost(t, config)
				_, err := nccl.New(t.Context(), host, nccl.Options{})
				blamed(t, err, culprit, transport.ErrAborted, "missing0")
				refused(t, host.Err(), transport.ErrAborted)

				t.Setenv("NCCL_SOCKET_IFNAME", "lo")
				must(t, nccltest.Join(t, config).AllReduce(t.Context(), transport.Sum, onHost(1)))
			})
		})
	}
}

// quitter gives up right after it has been given the id, so that the other rank is left within NCCL's init.
type quitter struct{ transport.Group }

func (q quitter) Broadcast(ctx context.Context, root int, tensors ...transport.Tensor) error {
	if err := q.Group.Broadcast(ctx, root, tensors...); err != nil {
		return err
	}
	q.Abort(errors.New("it quit"))
	return q.Err()
}

func TestARankThatQuitsEndsTheOthersInit(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		host := joinHost(t, config)
		if config.Rank == 1 {
			host = quitter{host}
		}
		_, err := nccl.New(t.Context(), host, nccl.Options{})
		blamed(t, err, 1, transport.ErrAborted, "it quit")
	})
}
