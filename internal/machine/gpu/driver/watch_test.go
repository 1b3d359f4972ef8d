//go:build linux && cgo

package driver

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
)

// A ward is a fixture under watch, in a synctest bubble.
type ward struct {
	*fixture
	set    *mock.EventSet
	events chan nvml.EventData
	faults chan string
	// What each GPU answers when it is polled.
	state, uncorrected, action [8]atomic.Int32
	// waitFails makes the wait for events fail at once.
	waitFails atomic.Bool
	examine   func(index int) string
}

// withWard watches GPUs 1 to 7, which can send the events in supported.
func withWard(t *testing.T, supported uint64, test func(*ward)) {
	synctest.Test(t, func(t *testing.T) {
		w := &ward{fixture: dgx(t), events: make(chan nvml.EventData, 16), faults: make(chan string, 16)}
		w.set = &mock.EventSet{WaitFunc: w.wait, FreeFunc: func() nvml.Return { return nvml.SUCCESS }}
		w.lib.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) { return w.set, nvml.SUCCESS }
		for i, d := range w.gpus {
			d.GetSupportedEventTypesFunc = func() (uint64, nvml.Return) { return supported, nvml.SUCCESS }
			d.RegisterEventsFunc = func(kinds uint64, _ nvml.EventSet) nvml.Return {
				if kinds&^supported != 0 {
					return nvml.ERROR_NOT_SUPPORTED
				}
				return nvml.SUCCESS
			}
			d.GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.Return(w.state[i].Load()) }
			d.GetTotalEccErrorsFunc = func(kind nvml.MemoryErrorType, since nvml.EccCounterType) (uint64, nvml.Return) {
				if kind != nvml.MEMORY_ERROR_TYPE_UNCORRECTED || since != nvml.VOLATILE_ECC {
					return 99, nvml.SUCCESS // Corrected errors, and those before a reset, are no fault.
				}
				return uint64(w.uncorrected[i].Load()), nvml.SUCCESS
			}
			d.GetFieldValuesFunc = func(fields []nvml.FieldValue) nvml.Return {
				binary.NativeEndian.PutUint32(fields[0].Value[:], uint32(w.action[i].Load()))
				return nvml.SUCCESS
			}
		}
		machine, err := w.discover("1,2,3,4,5,6,7")
		w.must(err)
		w.examine = machine.Examine
		ctx, stop := context.WithCancel(t.Context())
		var watching sync.WaitGroup
		watching.Go(func() {
			machine.Watch(ctx, func(index int, cause string) { w.faults <- fmt.Sprint(index, " ", cause) })
		})
		synctest.Wait()
		test(w)
		stop()
		watching.Wait()
		if frees, shutdowns := len(w.set.FreeCalls()), len(w.lib.ShutdownCalls()); frees != 1 || shutdowns != 1 {
			t.Errorf("%d frees and %d shutdowns", frees, shutdowns)
		}
	})
}

func (w *ward) wait(milliseconds uint32) (nvml.EventData, nvml.Return) {
	if w.waitFails.Load() {
		return nvml.EventData{}, nvml.ERROR_GPU_IS_LOST
	}
	select {
	case event := <-w.events:
		return event, nvml.SUCCESS
	case <-time.After(time.Duration(milliseconds) * time.Millisecond):
		return nvml.EventData{}, nvml.ERROR_TIMEOUT
	}
}

func (w *ward) xid(gpu int, xids ...uint64) {
	for _, xid := range xids {
		w.events <- nvml.EventData{Device: w.gpus[gpu], EventType: nvml.EventTypeXidCriticalError, EventData: xid}
	}
}

// want checks how each fault since the last call starts.
func (w *ward) want(faults ...string) {
	w.t.Helper()
	if synctest.Wait(); len(w.faults) != len(faults) {
		w.t.Errorf("%d faults, want %q", len(w.faults), faults)
		return
	}
	for _, want := range faults {
		if got := <-w.faults; !strings.HasPrefix(got, want) {
			w.t.Errorf("the fault is %q, want %q", got, want)
		}
	}
}

func TestOnlyFatalEventsTakeAGPUOut(t *testing.T) {
	withWard(t, nvml.EventTypeAll, func(w *ward) {
		w.xid(1, 13, 31, 43, 45, 63, 68, 92, 94, 109, 145, 154, 9999)
		w.xid(0, 79) // It is not this node's.
		w.want()
		w.xid(2, 79, 48)
		w.events <- nvml.EventData{Device: w.gpus[3], EventType: nvml.EventTypeDoubleBitEccError}
		w.want("2 Xid 79: the GPU has fallen off the bus", "3 an uncorrectable ECC error")

		w.action[4].Store(int32(nvml.GPU_RECOVERY_ACTION_GPU_RESET))
		w.action[5].Store(int32(nvml.GPU_RECOVERY_ACTION_DRAIN_P2P))
		w.xid(4, 109)
		w.xid(5, 154)
		w.want("4 Xid 109: the driver asks for a reset")
	})
}

func TestGPUWithoutECCStillReportsXids(t *testing.T) {
	withWard(t, nvml.EventTypeXidCriticalError, func(w *ward) {
		w.xid(7, 119)
		w.want("7 Xid 119")
	})
}

func TestPollingFindsWhatRaisesNoEvent(t *testing.T) {
	for _, supported := range []uint64{nvml.EventTypeAll, nvml.EventTypeNone} {
		withWard(t, supported, func(w *ward) {
			w.state[1].Store(int32(nvml.ERROR_GPU_IS_LOST))
			w.state[2].Store(int32(nvml.ERROR_UNKNOWN))
			w.uncorrected[3].Store(2)
			w.action[4].Store(int32(nvml.GPU_RECOVERY_ACTION_NODE_REBOOT))
			time.Sleep(3 * pollEvery)
			w.want("1 the GPU is lost", "3 uncorrectable ECC errors: 2", "4 the driver asks for a reboot")
		})
	}
}

func TestAGPUCanBeExaminedBetweenPolls(t *testing.T) {
	var examine func(int) string
	withWard(t, nvml.EventTypeAll, func(w *ward) {
		w.uncorrected[3].Store(1)
		if examine = w.examine; examine(2) != "" || examine(3) == "" {
			t.Errorf("got %q and %q", examine(2), examine(3))
		}
	})
	if cause := examine(3); cause != "" {
		t.Errorf("NVML was called after its shutdown: %s", cause)
	}
}

func TestFailingWaitBlamesOnlyTheLostGPU(t *testing.T) {
	withWard(t, nvml.EventTypeAll, func(w *ward) {
		w.state[6].Store(int32(nvml.ERROR_GPU_IS_LOST))
		w.waitFails.Store(true)
		time.Sleep(2 * waitAtMost) // The bubble's clock would stand still if the watch spun.
		w.want("6 the GPU is lost")
	})
}
