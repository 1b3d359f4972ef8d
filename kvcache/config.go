package kvcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
)

// Config describes an engine. It needs a Role, an ID, and either an Endpoint or a Key.
type Config struct {
	Role Role
	// ID names the engine to its peers. An engine that restarts keeps it.
	ID string
	// GPU is the CUDA index of the GPU that Allocate uses, such as new(0). Nil stands for host memory.
	GPU *int
	// Listen is a host:port to listen on; port 0 takes a free one. Empty leaves an
	// Endpoint's listener as it is. An engine with no listener only dials.
	Listen string
	// Resolve, if set, finds a peer that has no link and no address, or whose addresses
	// have failed. For an ID that is not its to find, it returns no addresses and no
	// error. It may be called concurrently, and must heed its context.
	Resolve func(ctx context.Context, id string) ([]transport.Address, error)

	// Endpoint is one that others own, such as a worker's. It carries at most one
	// engine, which ends with it. The fields below must then be left unset.
	Endpoint transport.Endpoint

	// Key is the secret that peers share, of at least 32 bytes. The engine opens an endpoint of its own with it.
	Key []byte
	// Advertise, Encrypt, Silence and Logger are as in [transport.Config].
	Advertise string
	Encrypt   bool
	Silence   time.Duration
	Logger    *zap.Logger
	// Options choose and configure the back ends. Unless they say otherwise, rdma takes the NICs nearest to the GPU.
	Options auto.Options
}

const minKey = 32

func (c Config) check() error {
	switch err := cmp.Or(c.Role.check(), checkName("an engine's ID", c.ID), checkListen(c.Listen)); {
	case err != nil:
		return err
	case c.GPU != nil && *c.GPU < 0:
		return fmt.Errorf("there is no GPU %d; leave GPU nil for host memory", *c.GPU)
	case c.Endpoint == nil && len(c.Key) < minKey:
		return fmt.Errorf("set an Endpoint, or a Key of at least %d bytes", minKey)
	case c.Endpoint != nil && c.describesEndpoint():
		return errors.New("an Endpoint, such as a worker's, comes with its own key and options; leave Key, Advertise, Encrypt, Silence, Logger and Options unset")
	}
	return nil
}

func (c Config) describesEndpoint() bool {
	return c.Key != nil || c.Advertise != "" || c.Encrypt || c.Silence != 0 || c.Logger != nil || !reflect.ValueOf(c.Options).IsZero()
}

func (c Config) openEndpoint() (transport.Endpoint, error) {
	c.Options.RDMA.GPU = cmp.Or(c.Options.RDMA.GPU, c.GPU)
	return auto.Open(transport.Config{
		Listen: c.Listen, Advertise: c.Advertise, Name: c.ID, Key: c.Key, Encrypt: c.Encrypt, Silence: c.Silence, Logger: c.Logger,
	}, c.Options)
}
