package gpu

import (
	"sync"
	"time"
)

// A Reading is what a real GPU is doing. It lacks what the GPU does not report.
type Reading struct {
	Index int
	// Utilization is the share of the time in which a kernel ran, from 0 to 1.
	Utilization *float64
	// MemoryUsed is in bytes.
	MemoryUsed     *uint64
	Celsius, Watts *float64
}

// A Sampler reads a machine's GPUs when it is asked to, and never waits long for one. It is safe for concurrent use.
type Sampler struct {
	machine  Machine
	patience time.Duration

	mu sync.Mutex
	// underway has at most one sample for each GPU, so a driver that hangs holds one thread for each.
	underway map[int]*sample
}

type sample struct {
	deadline time.Time
	done     chan struct{}
	reading  Reading
}

// NewSampler returns one that leaves out a GPU whose driver takes longer than patience.
func NewSampler(machine Machine, patience time.Duration) *Sampler {
	return &Sampler{machine: machine, patience: patience, underway: map[int]*sample{}}
}

// Read returns the readings in order of Index. A simulated machine has none.
func (s *Sampler) Read() (readings []Reading) {
	if s.machine.Read == nil {
		return nil
	}
	var samples []*sample
	for _, device := range s.machine.GPUs {
		samples = append(samples, s.start(device.Index))
	}
	for _, sample := range samples {
		if sample.await() && sample.reading != (Reading{Index: sample.reading.Index}) {
			readings = append(readings, sample.reading)
		}
	}
	return readings
}

func (s *Sampler) start(index int) *sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.underway[index] == nil {
		begun := &sample{deadline: time.Now().Add(s.patience), done: make(chan struct{})}
		s.underway[index] = begun
		go func() { // Nothing can stop a call into the driver, so nothing waits for this one.
			begun.reading = s.machine.Read(index)
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.underway, index)
			close(begun.done)
		}()
	}
	return s.underway[index]
}

func (s *sample) await() bool {
	select {
	case <-s.done:
	case <-time.After(time.Until(s.deadline)):
	}
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}
