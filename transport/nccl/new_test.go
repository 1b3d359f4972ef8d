package nccl_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/internal/testkit/nccltest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/nccl"
)

// turnedDown wants New to fail before NCCL starts, and the host group to go on.
func turnedDown(t *testing.T, config collective.Config, options nccl.Options, culprit int, kind error, texts ...string) {
	t.Helper()
	host := joinHost(t, config)
	_, err := nccl.New(t.Context(), host, options)
	blamed(t, err, culprit, kind, texts...)
	must(t, host.Barrier(t.Context()))
}

func TestWithoutALibraryTheHostGroupGoesOn(t *testing.T) {
	nccltest.Run(t, 2, func(t *testing.T, config collective.Config) {
		turnedDown(t, config, nccl.Options{Library: "/missing/libnccl.so.2"}, 0, errors.ErrUnsupported, nccl.LibraryVariable)
	})
}

// Such a group would wait for ever, since torch would look for its ids under other keys.
func TestATorchGroupWithSeveralIDsIsRefused(t *testing.T) {
	client := dial(t, listen(t))
	join := func(size int) error {
		_, err := nccl.JoinTorch(t.Context(), client, nccl.Foreign{Size: size}, nccl.Options{Library: "/missing/libnccl.so.2"})
		return err
	}
	t.Setenv("TORCH_NCCL_RANKS_PER_ROOT", "")
	refused(t, join(128), nil, "load NCCL")
	refused(t, join(129), errors.ErrUnsupported, "more than 128 ranks", "TORCH_NCCL_RANKS_PER_ROOT=129")
	t.Setenv("TORCH_NCCL_RANKS_PER_ROOT", "129")
	refused(t, join(129), nil, "load NCCL")
}

func TestBadOptions(t *testing.T) {
	for text, env := range map[string]map[string]string{
		"not one of NCCL's variables": {"LD_PRELOAD": "x"},
		"impossible to abort":         {"NCCL_COMM_BLOCKING": "1"},
	} {
		_, err := nccl.Version(nccl.Options{Env: env})
		refused(t, err, nil, text)
	}
	_, err := nccl.New(t.Context(), nil, nccl.Options{})
	refused(t, err, nil, "nil")
	_, err = nccl.JoinTorch(t.Context(), nil, nccl.Foreign{Size: 1}, nccl.Options{})
	refused(t, err, nil, "nil")
	client := dial(t, listen(t))
	_, err = nccl.JoinTorch(t.Context(), client, nccl.Foreign{Rank: 2, Size: 2}, nccl.Options{})
	refused(t, err, transport.ErrOutOfRange, "rank 2 of 2")
	_, err = nccl.JoinVLLM(t.Context(), client, nccl.Foreign{Group: "g", Size: 2}, nccl.Options{})
	refused(t, err, nil, "no names")
}
