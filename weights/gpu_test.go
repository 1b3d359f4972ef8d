//go:build gpu || nccl

package weights_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/cuda/cudatest"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/weights"
)

// onGPU is a medium with its tensors in device memory of some kind.
func onGPU(m medium, alloc func(testing.TB, *cuda.Device, int64) transport.DeviceMemory) medium {
	m.alloc = func(t *testing.T, size int64) transport.Memory {
		if size == 0 {
			return transport.Memory{Device: new(transport.DeviceMemory)}
		}
		return transport.Memory{Device: new(alloc(t, cudatest.Open(t, 0), size))}
	}
	m.read = func(t *testing.T, memory transport.Memory) []byte { return cudatest.Read(t, *memory.Device) }
	m.write = func(t *testing.T, memory transport.Memory, data []byte) { cudatest.Write(t, *memory.Device, data) }
	return m
}

var gpuOverSHM, gpuOverTCP = onGPU(overSHM, cudatest.Alloc), onGPU(overTCP, cudatest.Alloc)

func TestReshardingMatchesTheReferenceOnGPU(t *testing.T) {
	reshard(t, *seeds/2, gpuOverSHM, gpuOverTCP)
}

func TestTrainerLayoutsFeedAnyTPSizeOnGPU(t *testing.T) { feedAnyTPSize(t, gpuOverSHM) }

func TestTheOthersGoOnWhenARelayDiesOnGPU(t *testing.T) { outliveARelay(t, gpuOverSHM) }

func TestAReplicaLoadsFromARunningOneOnGPU(t *testing.T) { scaleOut(t, gpuOverSHM) }

func TestAReceiverGivesUpItsTensorsOnGPU(t *testing.T) {
	sleepAndWake(t, gpuOverTCP.server(t, "server", tp(0, 1)), offerOf(t, one), offerOf(t, two))
}

func TestACheckpointGoesFromGPUToGPU(t *testing.T) {
	tensors, path := model(1), filepath.Join(t.TempDir(), single)
	check(weights.WriteCheckpoint(t.Context(), path, tensors))
	offer := must(weights.PublishCheckpoint(t.Context(), openFor(t, "source"), 1, path, weights.OnGPU(0))).Offer()
	receiver := weights.NewReceiver(openFor(t, "server"), weights.OnGPU(0))
	defer receiver.Close()
	must(receiver.Load(t.Context(), offer))
	if got := receiver.Tensors()[0]; got.Device == nil || got.Host != nil || must(receiver.Digest(t.Context())) != must(weights.Digest(t.Context(), tensors)) {
		t.Fatal("the tensors are not on the GPU, or have other bytes")
	}
	check(weights.WriteCheckpoint(t.Context(), path, receiver.Tensors()))
	if must(load(t, path).Digest(t.Context())) != must(weights.Digest(t.Context(), tensors)) {
		t.Error("the checkpoint that was written from the GPU has other bytes")
	}
	stray := weights.Tensor{Name: "stray", DType: transport.U8, Device: &transport.DeviceMemory{Pointer: 4096, Size: 1}}
	wantError(t, receiver.Attach([]weights.Tensor{stray}), nil, `"stray"`)
}

// heldUp wants a call to wait until its context ends. One that does not wait needs far less time.
func heldUp(t *testing.T, call func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	wantError(t, call(ctx), context.DeadlineExceeded)
}

func TestEachCallWaitsForTheWorkOnItsTensors(t *testing.T) {
	trainer, server := gpuOverTCP.rank(t, "trainer", fsdp(0, 1)), gpuOverTCP.server(t, "server", tp(0, 1))
	server.load(offerOf(t, one))
	must(server.receiver.Stage(t.Context(), offerOf(t, two)))
	stream := cudatest.Stream(t, cudatest.Open(t, 0))
	release, after, newest := cudatest.Hold(t, stream.After()), weights.After(stream.After()), offerOf(t, three)

	heldUp(t, func(ctx context.Context) error {
		return errorOf(weights.Publish(ctx, trainer.endpoint, 1, trainer.tensors, after))
	})
	heldUp(t, func(ctx context.Context) error { return errorOf(server.receiver.Commit(ctx, after)) })
	heldUp(t, func(ctx context.Context) error {
		return errorOf(server.receiver.Stage(ctx, newest, after, weights.InPlace()))
	})
	server.wantHeld(one)
	release()
	must(server.receiver.Commit(t.Context(), after))
	server.wantHeld(two)
}

// mappings counts the allocations of the CUDA double that this process has or has imported.
func mappings() int {
	return strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "memfd:libcuda-double")
}

// The group stands for what worker.JoinGroup gives ranks that share a GPU.
func TestColocatedRolesUseSHM(t *testing.T) {
	for name, m := range map[string]medium{"Plain": gpuOverSHM, "Expandable": onGPU(overSHM, cudatest.Expandable)} {
		t.Run(name, func(t *testing.T) {
			inProcesses(t, 2, nobody, func(p *process) {
				group := p.join("all", 0, 2)
				if p.index == 0 {
					trainer := m.rank(t, "trainer", fsdp(0, 1))
					for _, model := range []reference{one, two} {
						publication := must(trainer.publish(model))
						p.announce(publication.Offer())
						check(publication.Send(t.Context(), group))
						check(publication.Retire(t.Context()))
					}
					return
				}
				server := m.server(t, "rollout", tp(1, 2), weights.Over(group))
				before := mappings()
				for _, model := range []reference{one, two} {
					check(server.receiver.Attach(server.tensors))
					result := server.load(p.offer(model.version))
					server.wantHeld(model)
					staged := slices.ContainsFunc(result.Notes, func(note string) bool { return strings.Contains(note, "CUDA IPC cannot reach") })
					if result.Backend != "shm" || staged != (name == "Expandable") || !strings.Contains(fmt.Sprint(result.Notes), "the group is not used") {
						t.Errorf("got %#v", result)
					}
					server.receiver.Detach()
					if after, pinned := mappings(), server.receiver.Pinned(); after != before || pinned != 0 {
						t.Errorf("asleep, it has %d more allocations or imports, and %d buffers pinned", after-before, pinned)
					}
				}
			})
		})
	}
}
