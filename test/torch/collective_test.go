//go:build torch

package torch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/x448/float16"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
)

const (
	collectiveRanks = 4
	collectiveRoot  = 1
	// These are on either side of where our algorithm changes.
	fewBytes, manyBytes = 1056, 300 << 10
)

// A collectiveCase is one call, on the first Bytes of each rank's input of a dtype.
type collectiveCase struct {
	Operation string
	Reduction transport.Reduction
	DType     transport.DType
	Bytes     int
}

// collectiveInput has floats whose results are exact, so that the order of a reduction does not show.
func collectiveInput(dtype transport.DType, rank int) (data []byte) {
	random := rand.New(rand.NewPCG(uint64(rank), 1))
	for len(data) < manyBytes {
		bits, value := random.Uint64(), []float32{-3, -2, -1, -0.5, 0.25, 1, 1.5, 2}[random.IntN(8)]
		switch dtype {
		case transport.Bool:
			bits &= 1
		case transport.F16:
			bits = uint64(float16.Fromfloat32(value))
		case transport.BF16:
			bits = uint64(math.Float32bits(value) >> 16)
		case transport.F32:
			bits = uint64(math.Float32bits(value))
		case transport.F64:
			bits = math.Float64bits(float64(value))
		}
		data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+dtype.Bits()/8]
	}
	return data
}

// play does what collective.py does.
func (c collectiveCase) play(ctx context.Context, g transport.Group, input []byte) (result []byte, err error) {
	of := func(data []byte) transport.Tensor {
		return transport.HostTensor(c.DType, data)
	}
	mine := bytes.Clone(input[:c.Bytes])
	switch c.Operation {
	case "broadcast":
		return mine, g.Broadcast(ctx, collectiveRoot, of(mine))
	case "all-reduce":
		return mine, g.AllReduce(ctx, c.Reduction, of(mine))
	case "reduce":
		if g.Rank() == collectiveRoot {
			result = mine
		}
		return result, g.Reduce(ctx, collectiveRoot, c.Reduction, of(mine))
	case "all-gather":
		result = make([]byte, c.Bytes*g.Size())
		return result, g.AllGather(ctx, transport.Partition{Whole: of(result), Part: of(mine)})
	case "reduce-scatter":
		result = make([]byte, c.Bytes/g.Size())
		return result, g.ReduceScatter(ctx, c.Reduction, transport.Partition{Whole: of(mine), Part: of(result)})
	}
	result = make([]byte, c.Bytes)
	return result, g.Exchange(ctx, []transport.Message{{Rank: (g.Rank() + 1) % g.Size(), Tensors: []transport.Tensor{of(mine)}}},
		[]transport.Message{{Rank: (g.Rank() + g.Size() - 1) % g.Size(), Tensors: []transport.Tensor{of(result)}}})
}

func collectiveCases(dtype transport.DType) (cases []collectiveCase) {
	for _, size := range []int{fewBytes, manyBytes} {
		for _, operation := range []string{"broadcast", "all-gather", "send"} {
			cases = append(cases, collectiveCase{operation, "", dtype, size})
		}
		for _, operation := range []string{"all-reduce", "reduce", "reduce-scatter"} {
			for _, reduction := range []transport.Reduction{transport.Sum, transport.Product, transport.Min, transport.Max, transport.Average} {
				cases = append(cases, collectiveCase{operation, reduction, dtype, size})
			}
		}
	}
	return cases
}

// inGroup runs our ranks, which meet through the store at address.
func inGroup(t *testing.T, size int, run func(context.Context, transport.Group) error) {
	ranks, ctx := errgroup.WithContext(patient(t))
	for rank := range size {
		ranks.Go(func() error {
			g, err := collective.Join(ctx, collective.Config{Master: address, Rank: rank, Size: size, Key: bytes.Repeat([]byte("k"), 32)})
			if err != nil {
				return err
			}
			defer g.Close()
			return run(ctx, g)
		})
	}
	check(t, ranks.Wait())
}

func TestOurCollectivesGiveGloosResults(t *testing.T) {
	folder, inputs := t.TempDir(), map[transport.DType][][]byte{}
	var cases []collectiveCase
	for _, dtype := range []transport.DType{
		transport.Bool, transport.U8, transport.I8, transport.I16, transport.I32, transport.I64, transport.F16, transport.BF16, transport.F32, transport.F64,
	} {
		cases = append(cases, collectiveCases(dtype)...)
		for rank := range collectiveRanks {
			inputs[dtype] = append(inputs[dtype], collectiveInput(dtype, rank))
			check(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(dtype, ".", rank)), inputs[dtype][rank], 0o600))
		}
	}
	check(t, os.WriteFile(filepath.Join(folder, "cases.json"), must(json.Marshal(cases))(t), 0o600))

	var gloo []*exec.Cmd
	for rank := range collectiveRanks {
		command := exec.CommandContext(patient(t), python, "collective.py", folder, strconv.Itoa(port), strconv.Itoa(rank), strconv.Itoa(collectiveRanks))
		command.Env = append(os.Environ(), "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1")
		start(t, command)
		gloo = append(gloo, command)
	}
	digests := make([][]string, collectiveRanks)
	for rank, command := range gloo {
		check(t, command.Wait())
		check(t, json.Unmarshal(must(os.ReadFile(filepath.Join(folder, fmt.Sprint("results.", rank))))(t), &digests[rank]))
	}

	hostInGo(t)
	inGroup(t, collectiveRanks, func(ctx context.Context, g transport.Group) error {
		compared := 0
		for i, c := range cases {
			if digests[0][i] == "" {
				if c.DType != transport.I16 && c.Reduction != transport.Average && g.Rank() == 0 {
					t.Errorf("Gloo refused %v", c)
				}
				continue
			}
			result, err := c.play(ctx, g, inputs[c.DType][g.Rank()])
			if err != nil {
				return err
			}
			if compared++; fmt.Sprintf("%x", sha256.Sum256(result)) != digests[g.Rank()][i] {
				t.Errorf("rank %d's result of %v is not Gloo's", g.Rank(), c)
			}
		}
		t.Logf("rank %d compared %d of %d cases; Gloo lacks the others", g.Rank(), compared, len(cases))
		return nil
	})
}

func TestOurGroupsMeetThroughAStoreThatTorchHosts(t *testing.T) {
	hostInTorch(t)
	for _, size := range []int{3, 2} {
		inGroup(t, size, func(ctx context.Context, g transport.Group) error {
			count, err := collectiveCase{"all-reduce", transport.Sum, transport.U8, 1}.play(ctx, g, []byte{1})
			if int(count[0]) != size {
				t.Errorf("rank %d counted %d ranks of %d", g.Rank(), count[0], size)
			}
			return err
		})
	}
	// torch sets this once a rank has joined its store.
	must(dial(t).WithPrefix("g").WithPrefix("cuda/").Get(patient(t), "from torch"))(t)
}
