// Package grouptest is the suite that every [transport.Group] passes.
//
// Each rank is a process of its own, which runs the calling test again and does not
// return from [Run]. So a test must do nothing before Run that it cannot do twice.
package grouptest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
)

const (
	// patience is how long anything may take before it counts as a hang.
	patience = 2 * time.Minute
	// briefSilence is for the test that stops a process. A loaded machine must not reach it.
	briefSilence = 1500 * time.Millisecond
)

// A Subject is a kind of group.
type Subject struct {
	// Join forms a rank's group, on the host group that the config describes. Processes are
	// numbered from 0, and that number is the rank, except in a group of survivors.
	Join func(ctx context.Context, config collective.Config, process int) (transport.Group, error)
	// Backend is what the groups must report.
	Backend string
	// Sizes are the numbers of ranks to try. The last meets every kind of failure, and must be at least 2.
	Sizes []int

	// GPU, if set, puts a process's tensors on the GPU of the ordinal that it returns.
	GPU func(process int) int
	// Env, if set, returns more of a process's environment, as NAME=VALUE.
	Env func(process int) []string

	// Reduces, if set, says which reductions of the integers, Bool and the four usual floats the subject has.
	Reduces func(transport.Reduction, transport.DType) bool
	// Lengths are more sizes of tensors to try, in bytes: those at which the subject changes its ways.
	Lengths []int64
	// ChecksAgreement says that ranks which make different collectives get [transport.ErrDisagree].
	ChecksAgreement bool
	// ChecksMessages says the same of a message whose ends differ, and of ranks that wait for each other's.
	ChecksMessages bool
}

// A scenario is what each rank does with a new group.
type scenario struct {
	name string
	play func(*rank)
	// applies, if set, says whether the subject can play it.
	applies func(Subject) bool
	// keeps leaves the group standing for the next scenario.
	keeps bool
	// spreads marks the failures that every size meets, since larger groups must pass them on.
	spreads bool
	// fatal scenarios end the process of one rank, the victim.
	fatal bool
	// silence, if set, is how long a rank may be silent.
	silence time.Duration
}

func victim(size int) int { return size / 2 }

// Run tests the subject.
func Run(t *testing.T, subject Subject) {
	if os.Getenv(seatVariable) != "" {
		serve(t, subject)
	}
	for i, size := range subject.Sizes {
		scenarios := slices.Concat(results, slices.DeleteFunc(slices.Clone(failures), func(s scenario) bool {
			return i < len(subject.Sizes)-1 && (!s.spreads || size == 1)
		}))
		team := &team{root: t, subject: subject, size: size}
		t.Run(fmt.Sprintf("%dRanks", size), func(t *testing.T) {
			defer team.disband()
			for _, s := range scenarios {
				if s.applies == nil || s.applies(subject) {
					t.Run(s.name, func(t *testing.T) { team.play(t, s) })
				}
			}
		})
	}
}
