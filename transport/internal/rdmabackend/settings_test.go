package rdmabackend

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// environment returns a getenv for settings such as "A=1 B=2".
func environment(settings string) func(string) string {
	return func(name string) string {
		for setting := range strings.FieldsSeq(settings) {
			if value, ok := strings.CutPrefix(setting, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestOptionsComeBeforeVariablesAndThoseBeforeDefaults(t *testing.T) {
	const all = "KVCACHE_RDMA_NICS=a,a,b:2, KVCACHE_RDMA_GID_INDEX=3 KVCACHE_IB_TIMEOUT=18 KVCACHE_RELAX_ORDERING=off KVCACHE_GDRCOPY_FLUSH_ENABLE=Yes"
	for _, c := range []struct {
		options   Options
		env, want string
	}{
		{Options{}, "", "map[] GID -1 timeout 16 strict false flush false"},
		{Options{}, all, "map[a:[0 0] b:[2]] GID 3 timeout 18 strict true flush true"},
		{Options{NICs: []string{"c"}, GIDIndex: new(0), AckTimeout: 1}, all, "map[c:[0]] GID 0 timeout 1 strict true flush true"},
		{Options{StrictOrdering: true, Flush: true}, "KVCACHE_RELAX_ORDERING=1 KVCACHE_GDRCOPY_FLUSH_ENABLE=0", "map[] GID -1 timeout 16 strict true flush true"},
	} {
		s, err := resolve(c.options, environment(c.env))
		must(t, err)
		if s.GIDIndex == nil {
			s.GIDIndex = new(-1)
		}
		if got := fmt.Sprintf("%v GID %d timeout %d strict %t flush %t", s.named, *s.GIDIndex, s.AckTimeout, s.StrictOrdering, s.Flush); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for want, c := range map[string]struct {
		options Options
		env     string
	}{
		"ServiceLevel is 100; want 0 to 15":                {options: Options{ServiceLevel: 100}},
		"ServiceLevel is -1":                               {options: Options{ServiceLevel: -1}},
		"TrafficClass is 256; want 0 to 255":               {options: Options{TrafficClass: 256}},
		"AckTimeout is 32; want 1 to 31":                   {options: Options{AckTimeout: 32}},
		"QueuePairs is 9; want 1 to 8":                     {options: Options{QueuePairs: 9}},
		"GIDIndex is -1":                                   {options: Options{GIDIndex: new(-1)}},
		"MTU is 1500; want 256,":                           {options: Options{MTU: 1500}},
		"GPU is -1":                                        {options: Options{GPU: new(-1)}},
		`ComputeCapability is "sm_80"`:                     {options: Options{ComputeCapability: "sm_80"}},
		`an entry of NICs is "mlx5_0:0"`:                   {options: Options{NICs: []string{"mlx5_0:0"}}},
		`an entry of NICs is ""`:                           {options: Options{NICs: []string{""}}},
		`an entry of KVCACHE_RDMA_NICS is "a:x"`:           {env: "KVCACHE_RDMA_NICS=a:x"},
		`KVCACHE_IB_TIMEOUT is "0"; want 1 to 31`:          {env: "KVCACHE_IB_TIMEOUT=0"},
		`KVCACHE_RDMA_GID_INDEX is "3x"; want 0 to 255`:    {env: "KVCACHE_RDMA_GID_INDEX=3x"},
		`KVCACHE_GDRCOPY_FLUSH_ENABLE is "y"; want 1 or 0`: {env: "KVCACHE_GDRCOPY_FLUSH_ENABLE=y"},
	} {
		_, err := resolve(c.options, environment(c.env))
		if wantError(t, err, nil, want); errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("automatic choice would pass over this in silence: %v", err)
		}
	}
}

type capability int

func (c capability) ComputeCapability() (major, minor int) { return int(c), 0 }

func TestWhichGPUsAreFlushed(t *testing.T) {
	for _, c := range []struct {
		options Options
		driver  capability
		want    bool
	}{
		{Options{}, 7, true}, {Options{}, 8, true}, {Options{}, 9, false}, {Options{Flush: true}, 9, true},
		{Options{ComputeCapability: "8.9"}, 9, true}, {Options{ComputeCapability: "10.0"}, 8, false},
	} {
		s, err := resolve(c.options, environment(""))
		if must(t, err); s.needsFlush(c.driver) != c.want {
			t.Errorf("%+v with a driver that says %d: want %t", c.options, c.driver, c.want)
		}
	}
}

func TestWhoMayExceedTheMemlockLimit(t *testing.T) {
	const first, container = "         0          0 4294967295\n", "0 1000 1\n"
	for _, c := range []struct {
		effective, uidMap string
		want              bool
	}{
		{"000001ffffffffff", first, true}, {"0000000000004000", "", true},
		{"00000000a80425fb", first, false}, {"000001ffffffffff", container, false},
	} {
		if got := mayExceedMemlock("CapPrm:\t000001ffffffffff\nCapEff:\t"+c.effective+"\n", c.uidMap); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
