package nccl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
	"github.com/muster/muster/transport/store"
)

// Foreign is this process's place in a group that another framework forms.
//
// Such a group takes only tensors on the GPU, and has nothing but NCCL to go by. Its
// calls are not checked against the other ranks', an abort does not reach them, and a
// rank that dies may go unnoticed. So give every call a context with a deadline.
type Foreign struct {
	// Group is the name of a torch group that was made beside the default one, on a store
	// of its own, as SGLang's are. It is empty for torch's default group, and for vLLM.
	Group      string
	Rank, Size int
	// Key, if set, is the store key of NCCL's id, in place of the one that the framework would use first.
	Key string
}

// JoinTorch joins a PyTorch process group with the nccl back end, as any rank. The client is of
// the group's store, without a prefix. JoinTorch counts this rank as present there (see
// [store.Client.Join]), and has no use for the client once it returns. The store itself must stay
// until the other ranks have read the id, which they have when the group's first call returns.
//
// Without a device_id, torch starts NCCL only in its first collective. So JoinTorch waits for no more
// than rank 0's id, and the first call waits for the ranks to meet, and reports it if they cannot.
//
// Barrier matches torch's. Send and Receive match batch_isend_irecv; a lone send or recv of
// torch's may use another communicator.
func JoinTorch(ctx context.Context, client *store.Client, foreign Foreign, options Options) (transport.Group, error) {
	const action = "join torch's NCCL group as rank %d of %d: %w"
	if err := checkOneID(foreign.Size); err != nil {
		return nil, fmt.Errorf(action, foreign.Rank, foreign.Size, err)
	}
	// Each part is a PrefixStore, but for the last, which counts the group's communicators.
	key := cmp.Or(foreign.Group, "default_pg") + "/" + cmp.Or(foreign.Group, "0") + "//cuda//0"
	g, err := join(ctx, client, foreign, options, idFormat{key, func(id library.ID) []byte { return id[:] }, rawID})
	if err != nil {
		return nil, fmt.Errorf(action, foreign.Rank, foreign.Size, err)
	}
	return g, nil
}

// checkOneID refuses a group that torch would make from several ids, under other keys. All ranks would wait for ever.
func checkOneID(size int) error {
	const variable = "TORCH_NCCL_RANKS_PER_ROOT"
	most, err := strconv.Atoi(os.Getenv(variable))
	if err != nil {
		most = 128
	}
	if size <= most {
		return nil
	}
	return fmt.Errorf("torch makes a group of more than %d ranks from several ids; form smaller groups, or set %s=%d here and for torch: %w",
		most, variable, size, errors.ErrUnsupported)
}

// JoinVLLM joins a PyNcclCommunicator that vLLM makes on a StatelessProcessGroup, as any rank. It
// uses the client as [JoinTorch] does, and returns when all ranks have made vLLM's warm-up all-reduce.
//
// vLLM unpickles what the store holds, so whoever may write to it can run code there. JoinVLLM unpickles nothing.
func JoinVLLM(ctx context.Context, client *store.Client, foreign Foreign, options Options) (transport.Group, error) {
	const action = "join vLLM's NCCL group as rank %d of %d: %w"
	if foreign.Group != "" {
		return nil, fmt.Errorf(action, foreign.Rank, foreign.Size, errors.New("its groups have no names; leave Foreign.Group empty"))
	}
	g, err := join(ctx, client, foreign, options, idFormat{"broadcast_from/0/0", pickleID, pickledID})
	if err != nil {
		return nil, fmt.Errorf(action, foreign.Rank, foreign.Size, err)
	}
	if err := g.Barrier(ctx); err != nil {
		_ = g.Close()
		return nil, fmt.Errorf(action, foreign.Rank, foreign.Size, err)
	}
	return g, nil
}

// An idFormat is where and how a framework's rank 0 leaves the id.
type idFormat struct {
	key    string
	encode func(library.ID) []byte
	decode func([]byte) (library.ID, error)
}

func rawID(value []byte) (id library.ID, err error) {
	if len(value) != len(id) {
		return id, fmt.Errorf("it has %d bytes, and an id has %d", len(value), len(id))
	}
	return library.ID(value), nil
}

func join(ctx context.Context, client *store.Client, foreign Foreign, options Options, format idFormat) (*group, error) {
	switch {
	case client == nil:
		return nil, errors.New("the store's client is nil")
	case foreign.Rank < 0 || foreign.Rank >= foreign.Size:
		return nil, fmt.Errorf("there is no such rank: %w", transport.ErrOutOfRange)
	}
	comm, err := prepare(options)
	if err != nil {
		return nil, err
	}
	format.key = cmp.Or(foreign.Key, format.key)
	id, err := format.share(ctx, client, foreign.Rank, comm.lib)
	if err != nil {
		comm.discard()
		return nil, err
	}
	return newGroup(comm, id, foreign.Rank, foreign.Size, nil, false), nil
}

// share writes the id on rank 0, and reads it on the others.
func (f idFormat) share(ctx context.Context, client *store.Client, rank int, lib library.Library) (id library.ID, err error) {
	if err := client.Join(ctx); err != nil {
		return id, err
	}
	if rank == 0 {
		if id, err = lib.NewID(); err != nil {
			return id, fmt.Errorf("make an id; check NCCL_SOCKET_IFNAME: %w", err)
		}
		return id, client.Set(ctx, f.key, f.encode(id))
	}
	value, err := client.Get(ctx, f.key)
	if err == nil {
		id, err = f.decode(value)
	}
	if err != nil {
		return id, fmt.Errorf("read rank 0's id from the store's key %q: %w", f.key, err)
	}
	return id, nil
}
