package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/observe/logging"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
)

// A stance is what one member brings to the choice of back end. All members see all stances, and so choose alike.
type stance struct {
	insists  bool
	obstacle obstacle
	gpu      [16]byte
}

// An obstacle is why a member cannot use nccl.
type obstacle byte

const (
	noObstacle obstacle = iota
	declines
	noGPU
	simulated
	encrypts
	noOrdinal
)

var obstacles = map[obstacle]string{
	declines:  "lists other back ends",
	noGPU:     "has no GPU",
	simulated: "has a simulated GPU",
	encrypts:  "wants its links encrypted, and NCCL's are not",
	noOrdinal: "has no LOCAL_RANK to say which GPU is its own",
}

// stanceOnNCCL also leaves the options as the endpoint and nccl take them.
func (w *Worker) stanceOnNCCL(o *groupOptions) (s stance) {
	listed := len(o.Backends) > 0
	s.insists = slices.Contains(o.Backends, "nccl")
	o.Backends = slices.DeleteFunc(slices.Clone(o.Backends), func(name string) bool { return name == "nccl" })

	gpus := w.GPUs()
	switch own, err := ownOrdinal(gpus); {
	case listed && !s.insists:
		s.obstacle = declines
	case len(gpus) == 0:
		s.obstacle = noGPU
	case gpus[0].Simulated:
		s.obstacle = simulated
	case o.encrypt:
		s.obstacle = encrypts
	case o.nccl.GPU != nil && *o.nccl.GPU > 0 && *o.nccl.GPU < len(gpus): // A worker with several GPUs sees only its own.
		s.gpu = seenByNCCL(gpus[*o.nccl.GPU])
	case err != nil:
		s.obstacle = noOrdinal
	default:
		s.gpu, o.nccl.GPU = seenByNCCL(gpus[0]), cmp.Or(o.nccl.GPU, own)
	}
	return s
}

// seenByNCCL is equal for workers that NCCL would find on one GPU. It takes NCCL_HOSTID for the machine.
func seenByNCCL(gpu GPU) [16]byte {
	return xxh3.HashString128(gpu.UUID + os.Getenv("NCCL_HOSTID")).Bytes()
}

// chooseBackend returns the host group, or an nccl group that has taken it over.
func chooseBackend(ctx context.Context, host transport.Group, name string, mine stance, o groupOptions) (transport.Group, error) {
	stances, err := gatherStances(ctx, host, mine)
	if err != nil {
		return nil, err
	}
	why := objection(stances, o.members)
	if why == nil {
		var group transport.Group
		if group, why = nccl.New(ctx, host, o.nccl); why == nil {
			return group, nil
		}
		passable := errors.Is(why, errors.ErrUnsupported) || errors.Is(why, nccl.ErrVersion) || errors.Is(why, nccl.ErrSharedGPU)
		if !passable || host.Err() != nil {
			return nil, why
		}
	}
	if i := slices.IndexFunc(stances, func(s stance) bool { return s.insists }); i >= 0 {
		return nil, fmt.Errorf("%v asks for nccl: %w", o.members[i], why)
	}
	if host.Rank() == 0 && slices.ContainsFunc(stances, func(s stance) bool { return s.obstacle != noGPU && s.obstacle != declines }) {
		logging.Warnings().Warn("nccl is not used: "+why.Error(), zap.String("group", name), zap.String("backend", host.Backend()))
	}
	return host, nil
}

func gatherStances(ctx context.Context, host transport.Group, mine stance) ([]stance, error) {
	part := append([]byte{0, byte(mine.obstacle)}, mine.gpu[:]...)
	if mine.insists {
		part[0] = 1
	}
	whole := make([]byte, len(part)*host.Size())
	err := host.AllGather(ctx, transport.Partition{
		Whole: transport.HostTensor(transport.U8, whole),
		Part:  transport.HostTensor(transport.U8, part),
	})
	var stances []stance
	for s := range slices.Chunk(whole, len(part)) {
		stances = append(stances, stance{s[0] == 1, obstacle(s[1]), [16]byte(s[2:])})
	}
	return stances, err
}

// objection says why the members cannot use nccl, as far as that shows without loading it.
func objection(stances []stance, members []Peer) error {
	users := map[[16]byte]Peer{}
	for i, s := range stances {
		if s.obstacle != noObstacle {
			return fmt.Errorf("%v %s (%w)", members[i], obstacles[s.obstacle], errors.ErrUnsupported)
		}
		if other, taken := users[s.gpu]; taken {
			return fmt.Errorf("%w: %v and %v", nccl.ErrSharedGPU, other, members[i])
		}
		users[s.gpu] = members[i]
	}
	return nil
}
