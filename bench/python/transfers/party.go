// Command transfers is one end of compare.py's transfers. party.py is the same in Python.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"os"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/weights"
)

type command struct {
	Do, Key, Backend      string
	Role                  kvcache.Role
	Shapes                [][]int64
	Layers, Heads, Blocks int
	HeadDim               int `json:"head_dim"`
	BlockTokens           int `json:"block_tokens"`
	Version               uint64
	Offer                 weights.Offer
	Peer                  kvcache.Peer
	Request               []int
}

type party struct {
	memory [][]byte

	endpoint    transport.Endpoint
	model       []weights.Tensor
	publication *weights.Publication
	receiver    *weights.Receiver
	cache       *kvcache.Cache
}

func main() {
	p, commands, replies := new(party), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var c command
		var reply any
		err := commands.Decode(&c)
		if errors.Is(err, io.EOF) {
			return
		} else if err == nil {
			reply, err = p.do(context.Background(), c)
		}
		if err = cmp.Or(err, replies.Encode(reply)); err != nil {
			log.Fatalf("%s: %v", c.Do, err)
		}
	}
}

func (p *party) do(ctx context.Context, c command) (_ any, err error) {
	if p.endpoint == nil {
		config := transport.Config{Key: []byte(c.Key), Listen: "127.0.0.1:0"}
		if p.endpoint, err = auto.Open(config, auto.Options{Backends: []string{c.Backend}}); err != nil {
			return nil, err
		}
	}
	switch c.Do {
	case "open weights":
		return nil, p.openWeights(c)
	case "publish":
		if p.publication, err = weights.Publish(ctx, p.endpoint, c.Version, p.model); err != nil {
			return nil, err
		}
		return p.publication.Offer(), nil
	case "load":
		result, err := p.receiver.Load(ctx, c.Offer)
		return map[string]any{"backend": result.Backend, "bytes": result.Bytes}, err
	case "retire":
		return nil, p.publication.Retire(ctx)
	case "open kvcache":
		return p.openCache(c)
	case "push":
		return nil, p.push(ctx, c)
	case "expect":
		return p.expect(ctx, c)
	case "change":
		for _, memory := range p.memory {
			for i := 0; i < len(memory); i += 1024 {
				memory[i] = byte(c.Version)
			}
		}
		return nil, nil
	case "sum":
		return p.sum(c), nil
	}
	return nil, errors.ErrUnsupported
}

func (p *party) fill(memory []byte) {
	rand.Read(memory)
	p.memory = append(p.memory, memory)
}

func (p *party) openWeights(c command) error {
	for i, shape := range c.Shapes {
		size, err := transport.BF16.Size(shape...)
		if err != nil {
			return err
		}
		p.fill(make([]byte, size))
		p.model = append(p.model, weights.Tensor{Name: fmt.Sprint(i, ".weight"), DType: transport.BF16, Shape: shape, Host: p.memory[i]})
	}
	if c.Role != kvcache.Decode {
		return nil
	}
	p.receiver = weights.NewReceiver(p.endpoint)
	return p.receiver.Attach(p.model)
}

func (p *party) openCache(c command) (any, error) {
	engine, err := kvcache.New(kvcache.Config{Role: c.Role, ID: string(c.Role), Endpoint: p.endpoint})
	if err == nil {
		err = engine.Start()
	}
	if err == nil {
		geometry := kvcache.Geometry{Layers: c.Layers, Heads: c.Heads, HeadDim: c.HeadDim, BlockTokens: c.BlockTokens, DType: transport.BF16}
		p.cache, err = engine.Allocate(kvcache.FastDeploy(geometry, c.Blocks))
	}
	if err != nil {
		return nil, err
	}
	for _, tensor := range p.cache.Tensors() {
		p.fill(tensor.Host)
	}
	return engine.Self(), nil
}

func (c command) request() kvcache.Request {
	return kvcache.Request{ID: "request", Peers: []kvcache.Peer{c.Peer}, Blocks: c.Request}
}

func (p *party) push(ctx context.Context, c command) error {
	departure, err := p.cache.Push(ctx, c.request())
	for layer := 0; err == nil && layer < p.cache.Layout().Geometry.Layers; layer++ {
		err = departure.Write(layer)
	}
	if err == nil {
		_, err = departure.Wait(ctx)
	}
	return err
}

func (p *party) expect(ctx context.Context, c command) (any, error) {
	arrival, err := p.cache.Expect(ctx, c.request())
	if err != nil {
		return nil, err
	}
	result, err := arrival.Wait(ctx)
	return map[string]any{"backend": result.Backend, "bytes": result.Bytes}, err
}

func (p *party) sum(c command) any {
	blocks, count := []int{0}, 1
	if p.cache != nil {
		blocks, count = c.Request, p.cache.Layout().Blocks
	}
	var crc uint32
	var bytes int
	for _, memory := range p.memory {
		size := len(memory) / count
		for _, block := range blocks {
			crc, bytes = crc32.Update(crc, crc32.IEEETable, memory[block*size:][:size]), bytes+size
		}
	}
	return map[string]any{"crc": crc, "bytes": bytes}
}
