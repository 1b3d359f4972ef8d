package judge

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/client"
	"github.com/muster/muster/placement"
)

// noReasonYet is what a client shows until the leader has given a reason.
const noReasonYet = "about to look"

func (f *findings) checkGroups(v View, pasts map[string]*past) {
	jobs := map[string]client.JobInfo{}
	for _, job := range v.Jobs {
		jobs[job.ID] = job
	}
	names := map[[2]string]client.GroupInfo{}
	for _, g := range v.Groups {
		f.checkWhole(g, jobs[g.ID], pasts[g.ID].grown)
		if g.State == client.GroupRemoved {
			continue
		}
		f.checkShape(g)
		if (g.State != client.GroupCreated || g.Growing) && (g.Reason == "" || strings.Contains(g.Reason, noReasonYet)) {
			f.doubtf(title(g), "waits as %s, and does not say why", g.State)
		}
		name := [2]string{g.Namespace, g.Name}
		if other, taken := names[name]; taken && g.Name != "" {
			f.breakf("%s and %s are both live", title(other), title(g))
		}
		names[name] = g
	}
}

// checkWhole holds a group to all or nothing. A PENDING one may have all, while its nodes confirm that.
func (f *findings) checkWhole(g client.GroupInfo, job client.JobInfo, grown int) {
	var held, lacking []int
	for _, b := range g.Bundles {
		if b.Node != "" {
			held = append(held, b.Index)
		} else if g.Job != g.ID || wanted(job, b.Index) {
			lacking = append(lacking, b.Index)
		}
	}
	// Growth follows the bundles that a group had, but a job's may be anywhere.
	whole := len(lacking) == 0 || g.Growing && (g.Job == g.ID || lacking[0] >= max(grown, 1))
	switch {
	case g.State == client.GroupRemoved && len(held) > 0:
		f.breakf("%s is REMOVED, but holds bundles %v", title(g), held)
	case whole, g.State != client.GroupCreated && (g.State != client.GroupPending || len(held) == 0):
	case g.Job == g.ID: // What it wants is from the other list.
		f.doubtf("the job of "+title(g), "is %s with bundles %v, but without %v", g.State, held, lacking)
	default:
		f.breakf("%s is %s with bundles %v, but without %v (growing: %v)", title(g), g.State, held, lacking, g.Growing)
	}
}

// wanted reports whether a job surely needs a bundle. It does not once the workers in it have ended.
func wanted(job client.JobInfo, bundle int) bool {
	return slices.ContainsFunc(job.Workers, func(w client.WorkerInfo) bool {
		return w.Bundle == bundle && (w.State == client.WorkerWaiting || w.State == client.WorkerStarting || w.State == client.WorkerReady)
	})
}

// checkShape holds the bundles that have a place to what was asked for.
func (f *findings) checkShape(g client.GroupInfo) {
	var nodes []string
	for i, b := range g.Bundles {
		if i > 0 && b.Index <= g.Bundles[i-1].Index {
			f.breakf("%s has bundle %d after bundle %d", title(g), b.Index, g.Bundles[i-1].Index)
		}
		if b.Node == "" {
			continue
		}
		asked := b.Resources[cmp.Or(b.Accelerator, placement.GPU)]
		if len(b.GPUs) != int(math.Ceil(asked)) {
			f.breakf("bundle %d of %s asks for %v devices, and has %v", b.Index, title(g), asked, b.GPUs)
		}
		if b.Leaving == "" {
			nodes = append(nodes, b.Node)
		}
	}
	distinct := len(slices.Compact(slices.Sorted(slices.Values(nodes))))
	if g.Strategy == placement.StrictSpread && distinct < len(nodes) || g.Strategy == placement.StrictPack && distinct > 1 {
		f.breakf("%s is %s, but is on %q", title(g), g.Strategy, nodes)
	}
}

func (f *findings) checkJobs(jobs []client.JobInfo) {
	for _, job := range jobs {
		if job.State == client.JobPending && job.Reason == "" {
			f.breakf("job %q is PENDING, and does not say why", job.Name)
		}
		for _, w := range job.Workers {
			if w.State == client.WorkerReady && !job.Ended.IsZero() {
				f.breakf("job %q has ended, but its %s rank %d is READY", job.Name, w.Role, w.Rank)
			}
		}
	}
}
