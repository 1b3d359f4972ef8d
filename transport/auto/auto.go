// Package auto opens an endpoint with every back end that the machine has. Each
// link then takes the best that works at both of its ends: shm, rdma, or tcp.
// [transport.Link.Backend] says which, and [transport.Link.Notes] why.
//
// A worker gets such an endpoint from the runtime. Outside a cluster, call [Open]
// on each side with the same key.
package auto

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend"
	"github.com/muster/muster/transport/internal/shmbackend"
	"github.com/muster/muster/transport/rdma"
	"github.com/muster/muster/transport/shm"
)

const variable = "MUSTER_BACKENDS"

// Options choose and configure the back ends. The zero value suits most.
type Options struct {
	// Backends names those to use, out of "shm", "rdma" and "tcp"; links prefer
	// them in that order. One that the machine lacks is then an error, and so is
	// a link on which none works. If it is empty, MUSTER_BACKENDS may list them,
	// with commas.
	Backends []string
	SHM      shm.Options
	RDMA     rdma.Options
}

// Open starts an endpoint.
func Open(config transport.Config, options Options) (transport.Endpoint, error) {
	choice, err := options.choose(config)
	if err != nil {
		return nil, core.Refuse(config, choice, err)
	}
	return core.Open(config, choice)
}

func (o Options) choose(config transport.Config) (core.Choice, error) {
	choice := core.Choice{Absent: map[string]error{}}
	named, err := o.named()
	if err != nil {
		return choice, err
	}
	automatic := len(named) == 0
	for _, name := range core.Ranking() {
		var backend core.Backend
		switch {
		case !automatic && !slices.Contains(named, name):
			continue
		case name == core.TCP:
			choice.TCP = true
			continue
		case name == "shm":
			backend, err = shmbackend.New(shmbackend.Options{AcrossNamespaces: o.SHM.AcrossNamespaces})
		default:
			backend, err = rdmabackend.New(rdmabackend.Options(o.RDMA), automatic, config.Logger)
		}
		switch {
		case err == nil:
			choice.Backends = append(choice.Backends, backend)
		case automatic && errors.Is(err, errors.ErrUnsupported):
			choice.Absent[name] = err
		default:
			return choice, err
		}
	}
	return choice, nil
}

func (o Options) named() ([]string, error) {
	names, source := o.Backends, "Backends"
	if len(names) == 0 {
		names, source = strings.FieldsFunc(strings.ToLower(os.Getenv(variable)), func(r rune) bool { return r == ',' || r == ' ' }), variable
	}
	for _, name := range names {
		if !slices.Contains(core.Ranking(), name) {
			return nil, fmt.Errorf("%s names the back end %q; want some of %s", source, name, strings.Join(core.Ranking(), ", "))
		}
	}
	return names, nil
}
