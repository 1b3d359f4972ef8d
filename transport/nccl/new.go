package nccl

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl/internal/library"
)

// New forms a group on GPUs from the ranks of a group on the host, all of which must call it.
// The new group takes over the host group, and closes it in the end. Its calls take tensors on
// this rank's GPU, and tensors on the host if every rank has them there.
//
// Some errors reach every rank before NCCL starts, and leave the host group standing and the
// caller's, with a nil Err: [ErrVersion], [ErrSharedGPU], a rank that has no library or no GPU
// ([errors.ErrUnsupported]), and bad options. After any other, the host group is closed.
func New(ctx context.Context, host transport.Group, options Options) (transport.Group, error) {
	if host == nil {
		return nil, errors.New("form an NCCL group: the host group is nil")
	}
	comm, unfit := prepare(options)
	id, err := meet(ctx, host, introduce(comm, options, unfit))
	if err != nil {
		if comm != nil {
			comm.discard()
		}
		if host.Err() != nil {
			_ = host.Close()
		}
		return nil, fmt.Errorf("form an NCCL group: %w", err)
	}
	g := newGroup(comm, id, host.Rank(), host.Size(), host, !options.Unchecked)
	err = g.run(ctx, func() error {
		if err := comm.ready(g.life); err != nil {
			return g.blame(err)
		}
		return g.onHost(host.Barrier(g.life))
	})
	if err != nil {
		_ = g.Close()
		return nil, fmt.Errorf("form an NCCL group: %w", err)
	}
	return g, nil
}

// A card is what a rank tells the others before NCCL starts.
type card struct {
	Version library.Version
	GPU     [40]byte
	// HostID is a hash of NCCL_HOSTID, which NCCL takes for the machine.
	HostID             uint64
	MayShare           bool
	Unchecked          bool
	Unfit, Unsupported bool
	Why                [600]byte
}

// A candidate is this rank before NCCL starts.
type candidate struct {
	card
	lib library.Library
}

// sharingSince is the version that brought NCCL_MULTI_RANK_GPU_ENABLE.
const sharingSince = 23000

func introduce(comm *communicator, options Options, unfit error) (c candidate) {
	if unfit != nil {
		c.Unfit, c.Unsupported = true, errors.Is(unfit, errors.ErrUnsupported)
		copy(c.Why[:], unfit.Error())
		return c
	}
	c.lib, c.Version, c.Unchecked = comm.lib, comm.lib.Version(), options.Unchecked
	copy(c.GPU[:], comm.gpu.UUID())
	hash := fnv.New64a()
	hash.Write([]byte(os.Getenv("NCCL_HOSTID")))
	c.HostID = hash.Sum64()
	sharing, _ := strconv.ParseInt(os.Getenv("NCCL_MULTI_RANK_GPU_ENABLE"), 0, 64)
	c.MayShare = sharing != 0 && c.Version >= sharingSince
	return c
}

// meet has all ranks judge the same cards, and then gives them rank 0's id.
func meet(ctx context.Context, host transport.Group, self candidate) (id library.ID, err error) {
	cards, err := gather(ctx, host, self.card)
	if err != nil {
		return id, err
	}
	for _, check := range []func([]card) error{allFit, oneVersion, ownGPUs, checkedAlike} {
		if err := check(cards); err != nil {
			return id, err
		}
	}
	if host.Rank() == 0 {
		if id, err = self.lib.NewID(); err != nil {
			host.Abort(fmt.Errorf("make an id; check NCCL_SOCKET_IFNAME: %w", err))
			return id, host.Err()
		}
	}
	err = host.Broadcast(ctx, 0, onHost(id[:]))
	return id, err
}

func onHost(data []byte) transport.Tensor {
	return transport.HostTensor(transport.U8, data)
}

// gather returns every rank's value, of a type with a fixed size.
func gather[T any](ctx context.Context, host transport.Group, own T) ([]T, error) {
	part, err := binary.Append(nil, binary.LittleEndian, own)
	if err != nil {
		return nil, err
	}
	whole := make([]byte, len(part)*host.Size())
	if err := host.AllGather(ctx, transport.Partition{Whole: onHost(whole), Part: onHost(part)}); err != nil {
		return nil, err
	}
	all := make([]T, host.Size())
	_, err = binary.Decode(whole, binary.LittleEndian, all)
	return all, err
}

// text reads a field that zeros fill up.
func text(field []byte) string {
	return strings.ToValidUTF8(string(bytes.TrimRight(field, "\x00")), "")
}

// A reported error is another rank's, of which the text and one kind have travelled.
type reported struct {
	text string
	kind error
}

func (e reported) Error() string { return e.text }
func (e reported) Unwrap() error { return e.kind }

func allFit(cards []card) error {
	rank := slices.IndexFunc(cards, func(c card) bool { return c.Unfit })
	if rank < 0 {
		return nil
	}
	why := reported{text: text(cards[rank].Why[:])}
	if cards[rank].Unsupported {
		why.kind = errors.ErrUnsupported
	}
	return &transport.RankError{Rank: rank, Err: why}
}

const sameLibrary = "give all ranks the same libnccl.so.2, through " + LibraryVariable

func oneVersion(cards []card) error {
	camps := divide(cards, func(c card) library.Version { return c.Version })
	if len(camps) == 1 {
		return nil
	}
	var list []string
	for _, camp := range camps {
		list = append(list, fmt.Sprintf("%v on %v", cards[camp[0]].Version, camp))
	}
	return &transport.RankError{Rank: camps[1][0], Err: fmt.Errorf("%w: %s; %s", ErrVersion, strings.Join(list, "; "), sameLibrary)}
}

func ownGPUs(cards []card) error {
	if !slices.ContainsFunc(cards, func(c card) bool { return !c.MayShare }) {
		return nil
	}
	sharers := divide(cards, func(c card) card { return card{GPU: c.GPU, HostID: c.HostID} })[0]
	if len(sharers) == 1 {
		return nil
	}
	return &transport.RankError{Rank: sharers[1], Err: fmt.Errorf("%w: %v are on %s; give each its own, or use the group on the host",
		ErrSharedGPU, sharers, text(cards[sharers[0]].GPU[:]))}
}

func checkedAlike(cards []card) error {
	camps := divide(cards, func(c card) bool { return c.Unchecked })
	if len(camps) == 1 {
		return nil
	}
	return &transport.RankError{Rank: camps[1][0], Err: fmt.Errorf("%w: Options.Unchecked is %t on %v alone; set it alike on all",
		transport.ErrDisagree, cards[camps[1][0]].Unchecked, camps[1])}
}
