package sglang

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/nccl"
	"github.com/muster/muster/weights"
)

// torchNames has the types that torch broadcasts over NCCL, spelt as the attributes of its module.
var torchNames = map[transport.DType]string{
	transport.Bool:       "bool",
	transport.U8:         "uint8",
	transport.I8:         "int8",
	transport.I32:        "int32",
	transport.I64:        "int64",
	transport.F8E4M3:     "float8_e4m3fn",
	transport.F8E4M3FNUZ: "float8_e4m3fnuz",
	transport.F8E5M2:     "float8_e5m2",
	transport.F8E5M2FNUZ: "float8_e5m2fnuz",
	transport.F16:        "float16",
	transport.BF16:       "bfloat16",
	transport.F32:        "float32",
	transport.F64:        "float64",
}

func checkGPU(gpu *int) error {
	switch {
	case gpu == nil:
		return errors.New("the GPU is missing; set it to a CUDA index, such as new(0)")
	case *gpu < 0:
		return fmt.Errorf("the GPU is %d, which is no CUDA index", *gpu)
	}
	return nil
}

// openGPU also loads NCCL, so that no instance is left waiting for a rank that has none.
func openGPU(options nccl.Options) (*cuda.Device, error) {
	gpu, err := cuda.Open(*options.GPU)
	if err != nil {
		return nil, fmt.Errorf("SGLang moves weights only between CUDA devices, and GPU %d is none: %w", *options.GPU, err)
	}
	_, err = nccl.Version(options)
	return gpu, err
}

func sizeOf(t weights.Tensor) int64 { return t.Memory().Size() }

func sizeOfAll(tensors []weights.Tensor) (bytes int64) {
	for _, t := range tensors {
		bytes += sizeOf(t)
	}
	return bytes
}

// checkTensors says what is wrong with a list, by the rules of both directions and one more.
func checkTensors(tensors []weights.Tensor, gpu int, rule func(weights.Tensor) error) error {
	if len(tensors) == 0 {
		return errors.New("there are no tensors")
	}
	seen := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		err := t.Validate()
		switch {
		case err != nil:
		case t.Name == "":
			err = errors.New("its name is empty")
		case seen[t.Name]:
			err = errors.New("duplicate name")
		case torchNames[t.DType] == "":
			err = fmt.Errorf("torch broadcasts no %s over NCCL: %w", t.DType, errors.ErrUnsupported)
		case t.Device != nil && t.Device.GPU != gpu:
			err = fmt.Errorf("it is on GPU %d, but the group is on GPU %d", t.Device.GPU, gpu)
		default:
			err = rule(t)
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		seen[t.Name] = true
	}
	return nil
}

// awaitMemory makes sure of the tensors' device memory, and waits for the work that still uses it.
// Both come before an instance is made to wait, since it serves nothing meanwhile.
func awaitMemory(ctx context.Context, gpu *cuda.Device, tensors []weights.Tensor, after transport.After) error {
	for _, t := range tensors {
		if t.Device != nil && t.Device.Size > 0 {
			if err := gpu.Check(*t.Device); err != nil {
				return fmt.Errorf("tensor %q: %w", t.Name, err)
			}
		}
	}
	return cuda.Await(ctx, after)
}

// broadcastEach moves device tensors from rank 0 in a call each, as SGLang does.
// NCCL may plan a group of calls differently, and so all ranks must group alike.
func broadcastEach(ctx context.Context, group transport.Group, tensors []weights.Tensor) error {
	for _, t := range tensors {
		if sizeOf(t) == 0 {
			continue // NCCL drops it on the other side.
		}
		if err := group.Broadcast(ctx, 0, transport.Tensor{Memory: transport.Memory{Device: t.Device}, DType: t.DType}); err != nil {
			return fmt.Errorf("broadcast tensor %q: %w", t.Name, err)
		}
	}
	return nil
}
