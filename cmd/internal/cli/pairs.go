package cli

import (
	"strconv"
	"strings"

	"github.com/muster/muster/internal/spec/accelerator"
	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/placement"
)

// Pairs reads the values of a repeated flag that takes NAME=VALUE.
func Pairs(flag string, values []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, pair := range values {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return nil, BadInputf("--%s is %q: write NAME=VALUE", flag, pair)
		} else if _, repeated := pairs[name]; repeated {
			return nil, BadInputf("--%s gives %q twice", flag, name)
		}
		pairs[name] = value
	}
	return pairs, nil
}

// Resources reads --memory, which may be empty, and the values of --resource. gpuFlag is the command's flag for GPUs.
func Resources(memory string, custom []string, gpuFlag string) (placement.Resources, error) {
	pairs, err := Pairs("resource", custom)
	if err != nil {
		return nil, err
	}
	resources := placement.Resources{}
	for name, text := range pairs {
		if flag := map[string]string{"cpu": "cpus", "gpu": gpuFlag, "memory": "memory"}[strings.ToLower(name)]; flag != "" {
			return nil, BadInputf("--resource is for custom resources; use --%s for %s", flag, name)
		}
		name = placefile.Respell(name, accelerator.Names...)
		if _, repeated := resources[name]; repeated {
			return nil, BadInputf("--resource gives %q twice", name)
		}
		if resources[name], err = strconv.ParseFloat(text, 64); err != nil {
			return nil, BadInputf("--resource %s is %q, which is not a number", name, text)
		}
	}
	if memory != "" {
		if resources[placement.Memory], err = placement.ParseMemory(memory); err != nil {
			return nil, BadInputf("--memory: %w", err)
		}
	}
	return resources, nil
}
