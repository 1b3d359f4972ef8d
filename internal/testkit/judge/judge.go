// Package judge checks what a cluster shows its clients against what must always hold. It
// knows only the public client, so it serves clusters in one process and real binaries alike.
//
// Each list is one atomic read, but two lists are not. So a rule about one list is broken by one
// look, and a rule that compares lists raises a doubt, which counts only if it does not go away.
package judge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/timing"
)

// ErrBroken marks a broken invariant. Any other error of [Judge.Check] says only that the cluster did not answer in time.
var ErrBroken = errors.New("an invariant is broken")

// A doubt counts once it has been raised by so many looks in a row, over so long.
const (
	doubtLooks = 10
	doubtTime  = 5 * time.Second
)

// A View is one look at a cluster. Its lists were read in the order of its fields.
type View struct {
	Before []client.GroupInfo
	Nodes  []client.NodeInfo
	Groups []client.GroupInfo
	Jobs   []client.JobInfo
}

// Look reads a view.
func Look(ctx context.Context, c *client.Client) (v View, err error) {
	if v.Before, err = c.Groups(ctx, client.GroupFilter{AllNamespaces: true}); err != nil {
		return v, err
	}
	if v.Nodes, err = c.Nodes(ctx); err != nil {
		return v, err
	}
	if v.Groups, err = c.Groups(ctx, client.GroupFilter{Removed: true, AllNamespaces: true}); err != nil {
		return v, err
	}
	v.Jobs, err = c.Jobs(ctx, client.JobFilter{AllNamespaces: true})
	return v, err
}

// A Judge follows one cluster, and remembers what it has seen. The zero value is ready, for one goroutine at a time.
// It assumes that no snapshot is restored, and that a node which restarts offers what it did before.
type Judge struct {
	groups map[string]*past
	doubts map[string]doubt
}

type doubt struct {
	since time.Time
	looks int
}

// findings are what one view gives.
type findings struct {
	broken []error
	// doubts are by their subject, so that one can be followed from look to look.
	doubts map[string]error
}

func (f *findings) breakf(format string, args ...any) {
	f.broken = append(f.broken, fmt.Errorf(format, args...))
}

func (f *findings) doubtf(subject, format string, args ...any) {
	f.doubts[subject] = fmt.Errorf("%s "+format, append([]any{subject}, args...)...)
}

// Check looks at the cluster until nothing is in doubt, and returns the last view. If ctx
// ends first, the next call takes up the doubts.
func (j *Judge) Check(ctx context.Context, c *client.Client) (View, error) {
	for {
		v, err := Look(ctx, c)
		if err == nil {
			err = j.weigh(v, time.Now())
		}
		if err != nil || len(j.doubts) == 0 {
			return v, err
		}
		if !timing.Pause(ctx, 20*time.Millisecond) {
			return v, context.Cause(ctx)
		}
	}
}

func (j *Judge) weigh(v View, now time.Time) error {
	f := &findings{doubts: map[string]error{}}
	f.checkBookings(v)
	j.compareWithPast(f, v.Groups)
	f.checkGroups(v, j.groups)
	f.checkJobs(v.Jobs)

	standing := map[string]doubt{}
	for _, subject := range slices.Sorted(maps.Keys(f.doubts)) {
		d, known := j.doubts[subject]
		if d.looks++; !known {
			d.since = now
		}
		if standing[subject] = d; d.looks >= doubtLooks && now.Sub(d.since) >= doubtTime {
			f.broken = append(f.broken, f.doubts[subject])
		}
	}
	if j.doubts = standing; len(f.broken) > 0 {
		return fmt.Errorf("%w: %w", ErrBroken, errors.Join(f.broken...))
	}
	return nil
}

func title(g client.GroupInfo) string {
	if g.Name == "" {
		return "group " + g.ID
	}
	return fmt.Sprintf("group %q (%s)", g.Name, g.ID)
}
