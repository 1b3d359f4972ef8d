package node

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/attach"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// environment returns a worker's variables: the node's own, then the role's, then Muster's. The last of a name wins.
func (l *launch) environment(inherited []string, dir string, reach *pb.Reach) []string {
	order, program := l.order, l.order.Program
	// Python holds back what it prints into a pipe, and the log would lag behind.
	env := []string{"PYTHONUNBUFFERED=1"}
	set := func(name string, value any) { env = append(env, fmt.Sprintf("%s=%v", name, value)) }
	for _, variable := range inherited {
		if !strings.HasPrefix(variable, "MUSTER_") { // Above all the token, which is given out only against a ticket.
			env = append(env, variable)
		}
	}
	for name, value := range program.Env {
		set(name, value)
	}

	set("PWD", dir)
	set("RANK", order.Rank)
	set("WORLD_SIZE", order.WorldSize)
	set("LOCAL_RANK", order.LocalRank)
	set("LOCAL_WORLD_SIZE", order.LocalWorldSize)
	// CUDA numbers the fastest device first unless it is told to do as NVML does.
	set("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
	if program.Visibility != pb.Program_UNCHANGED {
		set(visibleDevices, commas(order.VisibleGpus))
	} else if gpus := l.identity().Gpus; len(gpus) > 0 {
		set("LOCAL_RANK", ordinal(gpus[0], env))
	}

	set("MUSTER_ADDRESS", strings.Join(l.knownHeads(), ","))
	set("MUSTER_NODE", l.Name)
	set("MUSTER_HOST", reach.Host)
	set("MUSTER_JOB", order.Job)
	set("MUSTER_GROUP", order.Id.Group)
	set("MUSTER_BUNDLE", order.Bundle)
	set("MUSTER_ROLE", order.Role)
	set("MUSTER_INSTANCE", order.Instance)
	set("MUSTER_GENERATION", order.Id.Generation)
	set("MUSTER_GPUS", commas(order.Gpus))
	if len(order.Gpus) > 0 && l.self.Gpus[0].Simulated {
		set("MUSTER_SIMULATED_GPUS", 1)
	}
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

// ordinal returns the number that CUDA gives a device in a process with this environment.
func ordinal(device *pb.Gpu, env []string) int {
	for _, variable := range slices.Backward(env) {
		list, ok := strings.CutPrefix(variable, visibleDevices+"=")
		if !ok {
			continue
		}
		for position, entry := range strings.Split(list, ",") {
			entry = strings.TrimSpace(entry)
			if entry == strconv.Itoa(int(device.Index)) || entry != "" && strings.HasPrefix(device.Uuid, entry) {
				return position
			}
		}
		break
	}
	return int(device.Index)
}

func commas(numbers []uint32) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(int(n))
	}
	return strings.Join(texts, ",")
}
