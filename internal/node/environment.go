package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/job"
)

// environment returns a worker's variables: defaults, the node's own, then the role's, then Muster's. The last of a name wins.
func (l *launch) environment(inherited []string, dir, errorFile string, reach *pb.Reach) []string {
	order, program := l.order, l.order.Program
	// Python holds back what it prints into a pipe, and the log would lag behind.
	env := slices.Concat([]string{"PYTHONUNBUFFERED=1"}, l.socketVariables, torchDefaults(order))
	set := func(name string, value any) { env = append(env, fmt.Sprintf("%s=%v", name, value)) }
	env = append(env, passedOn(inherited)...)
	for name, value := range program.Env {
		set(name, value)
	}

	set("PWD", dir)
	set("RANK", order.Rank)
	set("WORLD_SIZE", order.WorldSize)
	set("LOCAL_RANK", order.LocalRank)
	set("LOCAL_WORLD_SIZE", order.LocalWorldSize)
	l.showDevices(env, set)
	showStore(order, errorFile, set)

	set("MUSTER_ADDRESS", strings.Join(l.knownHeads(), ","))
	set("MUSTER_NODE", l.Name)
	set("MUSTER_HOST", reach.Host)
	set("MUSTER_JOB", order.Job)
	set("MUSTER_GROUP", order.Id.Group)
	set("MUSTER_BUNDLE", order.Bundle)
	set("MUSTER_ROLE", order.Role)
	set("MUSTER_INSTANCE", order.Instance)
	set("MUSTER_GENERATION", order.Id.Generation)
	for name, port := range reach.Ports {
		set(job.PortVariable(name), port)
	}
	set(attach.SocketVariable, l.local.socket)
	set(attach.TicketVariable, l.secret)
	if program.Actor != "" {
		set(attach.ActorVariable, program.Actor)
	}
	return env
}

// passedOn returns those of the node's own variables that workers get.
func passedOn(inherited []string) (env []string) {
	for _, variable := range inherited {
		// The token is given out only against a ticket. NODE_RANK is the machine's place
		// in the cluster, which a launcher would take for its place in the job.
		name, _, _ := strings.Cut(variable, "=")
		if naming.UsersMaySet(name) || !strings.HasPrefix(name, "MUSTER_") && name != "NODE_RANK" {
			env = append(env, variable)
		}
	}
	return env
}
