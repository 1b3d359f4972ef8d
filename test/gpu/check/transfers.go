package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
)

func (m *machine) cacheRates(ctx context.Context) {
	m.run(ctx, "KV cache, GPU to GPU over CUDA IPC", m.ipcRate)
	for _, backend := range []string{"tcp", "rdma"} {
		name := "KV cache, GPU to GPU over " + backend
		if backend == "rdma" && m.noRDMA != nil {
			m.add(notRun, name, "no RDMA")
			continue
		}
		m.run(ctx, name, func(ctx context.Context) (string, error) {
			return m.pullRate(ctx, pull{Backend: backend, Device: new(m.gpu.Ordinal())}, rival{})
		})
	}
}

// ipcRate holds a pull against the most that the GPU can do: one call of the driver that copies as many bytes.
func (m *machine) ipcRate(ctx context.Context) (_ string, err error) {
	size := payload(m.doubles)
	var ends [2]transport.DeviceMemory
	for i := range ends {
		if ends[i], err = m.gpu.Alloc(size); err != nil {
			return "", err
		}
		defer func() { err = errors.Join(err, m.gpu.Free(ends[i])) }()
	}
	from, to, b := &ends[0], &ends[1], bench{gpu: m.gpu}
	plain := func(_ context.Context, round int) (float64, error) {
		if err := b.write(transport.Memory{Device: from}, patternOf(round)); err != nil {
			return 0, err
		}
		rate, err := clock(size, func() error { return m.gpu.Copy([]cuda.Copy{{To: to.Pointer, From: from.Pointer, Size: size}}) })
		if err != nil {
			return 0, err
		}
		return rate, b.verify(transport.Memory{Device: to}, patternOf(round))
	}
	return m.pullRate(ctx, pull{Backend: "shm", Device: new(m.gpu.Ordinal()), Direct: true}, rival{"one plain device copy", plain})
}

// pullRate pulls scattered blocks from another process's cache.
func (m *machine) pullRate(ctx context.Context, p pull, r rival) (_ string, err error) {
	p.Size, p.Key = payload(m.doubles), newKey()
	children := newFamily(ctx)
	defer func() { err = children.end(err) }()
	puller := &puller{pull: p, bench: bench{gpu: m.gpu}}
	if puller.source, err = children.start("the source process", nil, m.program, "-serve", sourceRole); err != nil {
		return "", err
	}
	if err := puller.source.ask(p, &puller.peer); err != nil {
		return "", err
	}
	if puller.engine, puller.cache, err = p.startEngine(kvcache.Decode); err != nil {
		return "", err
	}
	defer puller.engine.Close()

	figures, err := m.compare(ctx, puller.sample, r)
	place := "in host memory"
	if p.Device != nil {
		place = "on one GPU"
	}
	method := fmt.Sprintf("over %s, in scattered %d KiB between two processes %s", p.Backend, pieceSize>>10, place)
	return lines(figures, method, lines(puller.notes()...)), err
}

// A puller is the receiving end of a pull.
type puller struct {
	pull
	bench  bench
	source *child
	peer   kvcache.Peer
	engine *kvcache.Engine
	cache  *kvcache.Cache
}

func (p *puller) sample(ctx context.Context, round int) (float64, error) {
	if err := p.source.ask(round, new(struct{})); err != nil {
		return 0, err
	}
	blocks := p.cache.Layout().Blocks
	from, to := rand.Perm(blocks)[:blocks/2], rand.Perm(blocks)[:blocks/2]
	request := kvcache.Request{ID: fmt.Sprint(round), Peers: []kvcache.Peer{p.peer}, Blocks: to}
	var result transport.Result
	rate, err := clock(p.Size, func() error {
		arrival, err := p.cache.PullFrom(ctx, request, kvcache.Source{Key: cacheKey, Blocks: from})
		if err == nil {
			result, err = arrival.Wait(ctx)
		}
		return err
	})
	if err == nil {
		err = p.carried(result, p.notes())
	}
	if err != nil {
		return 0, err
	}
	return rate, p.verify(patternOf(round), from, to)
}

func (p *puller) notes() (notes []string) {
	for _, link := range p.engine.Links() {
		notes = append(notes, link.Notes...)
	}
	return notes
}

// carried says why a transfer is not the one that was asked for, if it is not. Only a link's notes tell of staging.
func (p pull) carried(result transport.Result, notes []string) error {
	if result.Backend != p.Backend || result.Bytes != p.Size {
		return fmt.Errorf("%d bytes went over %q, in place of %d over %s", result.Bytes, result.Backend, p.Size, p.Backend)
	}
	for _, note := range notes {
		if p.Direct && strings.HasPrefix(note, p.Backend+" stages ") {
			return fmt.Errorf("the bytes did not go directly: %s", note)
		}
	}
	return nil
}

func (p *puller) verify(source pattern, from, to []int) error {
	for i, tensor := range p.cache.Tensors() {
		got, err := p.bench.read(tensor)
		if err != nil {
			return err
		}
		for n := range to {
			want := source.from(int64(i)*tensor.Size() + int64(from[n])*pieceSize)
			if err := want.verify(got[to[n]*pieceSize:][:pieceSize]); err != nil {
				return fmt.Errorf("block %d of tensor %d: %w", to[n], i, err)
			}
		}
	}
	return nil
}
