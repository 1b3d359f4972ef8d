package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"strings"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/transport/cuda"
	"github.com/muster/muster/transport/cuda/cudatest"
)

// llama is the cache of Llama 3 8B, in which a block's K or V in one layer is one piece.
var llama = kvcache.Geometry{Layers: 32, Heads: 8, HeadDim: 128, BlockTokens: 16, DType: transport.BF16}

const (
	pieceSize = 32 << 10
	cacheKey  = "llama"
)

func newKey() []byte { return []byte(rand.Text() + rand.Text()) }

// startEngine returns an engine with a cache on the GPU, of twice as many blocks as a request has.
func startEngine(gpu *cuda.Device, role kvcache.Role, backend string, key []byte) (*kvcache.Engine, *kvcache.Cache, error) {
	engine, err := kvcache.New(kvcache.Config{
		Role: role, ID: string(role), Device: new(gpu.Ordinal()), Listen: "127.0.0.1:0",
		Key: key, Options: auto.Options{Backends: []string{backend}},
	})
	if err != nil {
		return nil, nil, err
	}
	if err := engine.Start(); err != nil {
		return nil, nil, err
	}
	blocks := payload(cudatest.IsDouble(gpu)) / int64(2*llama.Layers*pieceSize)
	cache, err := engine.Allocate(kvcache.FastDeploy(llama, 2*int(blocks)), cacheKey)
	if err != nil {
		return nil, nil, errors.Join(err, engine.Close())
	}
	return engine, cache, nil
}

// serveSource is the other process of a transfer. It reads a key, prints where it is, and serves until its input ends.
func serveSource(backend string) error {
	var key []byte
	if err := json.NewDecoder(os.Stdin).Decode(&key); err != nil {
		return err
	}
	gpu, err := cuda.Open(0)
	if err != nil {
		return err
	}
	engine, cache, err := startEngine(gpu, kvcache.Prefill, backend, key)
	if err != nil {
		return err
	}
	defer engine.Close()
	for i, tensor := range cache.Tensors() {
		if err := gpu.Upload(*tensor.Device, noise(i, tensor.Size())); err != nil {
			return err
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(engine.Self()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// transferRate pulls scattered blocks from another process's cache on the same GPU.
func (m *machine) transferRate(ctx context.Context, backend string) (detail string, err error) {
	var complaints strings.Builder
	source := command(ctx, m.program, "-source", backend)
	source.Stderr = &complaints
	input, err := source.StdinPipe()
	if err != nil {
		return "", err
	}
	output, err := source.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := source.Start(); err != nil {
		return "", err
	}
	defer func() {
		input.Close()
		if ended := source.Wait(); ended != nil {
			err = errors.Join(fmt.Errorf("the source process: %w: %s", ended, &complaints), err)
		}
	}()

	key := newKey()
	if err := json.NewEncoder(input).Encode(key); err != nil {
		return "", err
	}
	var peer kvcache.Peer
	if err := json.NewDecoder(output).Decode(&peer); err != nil {
		return "", fmt.Errorf("read the source's address: %w", err)
	}
	return m.pullRate(ctx, backend, key, peer)
}

func (m *machine) pullRate(ctx context.Context, backend string, key []byte, peer kvcache.Peer) (string, error) {
	engine, cache, err := startEngine(m.gpu, kvcache.Decode, backend, key)
	if err != nil {
		return "", err
	}
	defer engine.Close()

	blocks := cache.Layout().Blocks
	var from, to []int
	rate, err := measure(ctx, payload(m.doubles), func(round int) error {
		from, to = mathrand.Perm(blocks)[:blocks/2], mathrand.Perm(blocks)[:blocks/2]
		request := kvcache.Request{ID: fmt.Sprint(round), Peers: []kvcache.Peer{peer}, Blocks: to}
		arrival, err := cache.PullFrom(ctx, request, kvcache.Source{Key: cacheKey, Blocks: from})
		if err == nil {
			_, err = arrival.Wait(ctx)
		}
		return err
	})
	if err != nil {
		return "", err
	}

	for i, tensor := range cache.Tensors() {
		got, want := make([]byte, tensor.Size()), noise(i, tensor.Size())
		if err := m.gpu.Download(got, *tensor.Device); err != nil {
			return "", err
		}
		for n := range to {
			if !bytes.Equal(got[to[n]*pieceSize:][:pieceSize], want[from[n]*pieceSize:][:pieceSize]) {
				return "", fmt.Errorf("block %d of tensor %d: %w", to[n], i, errWrongBytes)
			}
		}
	}
	lines := []string{fmt.Sprintf("%.2f GB/s, in scattered 32 KiB between two processes on one GPU", rate)}
	for _, link := range engine.Links() {
		lines = append(lines, link.Notes...)
	}
	return strings.Join(lines, "\n"), nil
}
