package rdmabackend

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// FastDeploy's variables that bear on RDMA itself.
const (
	nicsVariable    = "KVCACHE_RDMA_NICS"
	gidVariable     = "KVCACHE_RDMA_GID_INDEX"
	timeoutVariable = "KVCACHE_IB_TIMEOUT"
	relaxVariable   = "KVCACHE_RELAX_ORDERING"
	flushVariable   = "KVCACHE_GDRCOPY_FLUSH_ENABLE"
)

// Seven tries of this take 1.9 s, within half of a link's default time-out.
const defaultAckTimeout = 16

// A NIC commonly has 16 READs under way on a queue pair. With 4 KiB blocks that is
// a quarter of what a 400G link holds over a round trip of 5 µs.
const defaultQueuePairs = 4

// settings are options that have been checked, and filled in from the environment.
type settings struct {
	Options
	// named has the ports asked for by device, where 0 is any. It is empty if none was named.
	named map[string][]int
	// namedBy is the option or variable that named them.
	namedBy string
	// major is the first number of ComputeCapability, or 0.
	major int
}

// A reading collects what is wrong with options and variables.
type reading struct {
	getenv   func(string) string
	mistakes []error
}

func (r *reading) refuse(name string, value any, want string) {
	r.mistakes = append(r.mistakes, fmt.Errorf("rdma: %s is %#v; want %s", name, value, want))
}

func (r *reading) within(name string, value, least, most int) {
	if value < least || value > most {
		r.refuse(name, value, fmt.Sprintf("%d to %d", least, most))
	}
}

// number returns nil for a variable that is not set.
func (r *reading) number(variable string, least, most int) *int {
	text := strings.TrimSpace(r.getenv(variable))
	if text == "" {
		return nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		r.refuse(variable, text, fmt.Sprintf("%d to %d", least, most))
	}
	return &n
}

// flag takes FastDeploy's words for true. It reads any other as false, which hides mistakes.
func (r *reading) flag(variable string, unset bool) bool {
	switch text := strings.TrimSpace(r.getenv(variable)); strings.ToLower(text) {
	case "1", "true", "on", "yes":
		return true
	case "0", "false", "off", "no":
		return false
	case "":
	default:
		r.refuse(variable, text, "1 or 0")
	}
	return unset
}

func (r *reading) ports(source string, nics []string) map[string][]int {
	named := map[string][]int{}
	for _, nic := range nics {
		device, suffix, hasPort := strings.Cut(nic, ":")
		port, err := strconv.ParseUint(suffix, 10, 8)
		if device == "" || hasPort && (err != nil || port == 0) {
			r.refuse("an entry of "+source, nic, `a device such as "mlx5_0", or a port such as "mlx5_0:1"`)
		}
		named[device] = append(named[device], int(port))
	}
	return named
}

func resolve(options Options, getenv func(string) string) (settings, error) {
	r := reading{getenv: getenv}
	s := settings{Options: options, namedBy: "NICs"}
	nics := s.NICs
	if len(nics) == 0 {
		s.namedBy, nics = nicsVariable, strings.Fields(strings.ReplaceAll(getenv(nicsVariable), ",", " "))
	}
	s.named = r.ports(s.namedBy, nics)

	if s.GIDIndex != nil {
		r.within("GIDIndex", *s.GIDIndex, 0, 255)
		s.GIDIndex = new(*s.GIDIndex)
	} else {
		s.GIDIndex = r.number(gidVariable, 0, 255)
	}
	if s.AckTimeout != 0 {
		r.within("AckTimeout", s.AckTimeout, 1, 31)
	} else {
		s.AckTimeout = *cmp.Or(r.number(timeoutVariable, 1, 31), new(defaultAckTimeout))
	}
	s.StrictOrdering = s.StrictOrdering || !r.flag(relaxVariable, true)
	s.Flush = s.Flush || r.flag(flushVariable, false)

	if s.QueuePairs != 0 {
		r.within("QueuePairs", s.QueuePairs, 1, 8)
	}
	r.within("ServiceLevel", s.ServiceLevel, 0, 15)
	r.within("TrafficClass", s.TrafficClass, 0, 255)
	if !slices.Contains([]int{0, 256, 512, 1024, 2048, 4096}, s.MTU) {
		r.refuse("MTU", s.MTU, "256, 512, 1024, 2048 or 4096")
	}
	if s.GPU != nil && *s.GPU < 0 {
		r.refuse("GPU", *s.GPU, "a CUDA index")
	}
	if s.ComputeCapability != "" {
		if _, err := fmt.Sscanf(s.ComputeCapability, "%d.%d", &s.major, new(int)); err != nil || s.major < 0 {
			r.refuse("ComputeCapability", s.ComputeCapability, `one such as "8.0"`)
		}
	}
	return s, errors.Join(r.mistakes...)
}

// wants reports whether a port of a chosen device may be used.
func (s *settings) wants(device string, port int) bool {
	ports := s.named[device]
	return len(ports) == 0 || slices.Contains(ports, 0) || slices.Contains(ports, port)
}
