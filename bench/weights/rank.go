package main

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/tcp"
	"github.com/muster/muster/weights"
)

// serve makes this process one rank of Muster's, until its input ends.
func serve() error {
	server := rpc.NewServer()
	if err := server.Register(new(Rank)); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	server.ServeCodec(jsonrpc.NewServerCodec(pipes{os.Stdin, os.Stdout}))
	return nil
}

// Setup says what a rank is.
type Setup struct {
	Name, IP, Key string
	Model         Model
	Layout        Layout
	// Master is where publishing ranks meet, if there are several.
	Master            string
	Receives, InPlace bool
	BucketSize        int64
	Profiles          string
}

// None stands for no argument, or no reply.
type None struct{}

// A Rank publishes or receives. Its methods have the form that net/rpc needs.
type Rank struct {
	endpoint    transport.Endpoint
	tensors     []weights.Tensor
	options     []weights.Option
	publication *weights.Publication
	receiver    *weights.Receiver
}

// Start opens the endpoint, and allocates the tensors without touching them.
func (r *Rank) Start(s Setup, _ *None) (err error) {
	if s.Profiles != "" {
		file, err := os.Create(filepath.Join(s.Profiles, fmt.Sprintf("%s-%d.pprof", s.Name, os.Getpid())))
		if err != nil {
			return err
		}
		must(pprof.StartCPUProfile(file))
	}
	if r.endpoint, err = tcp.Open(transport.Config{Listen: s.IP + ":0", Name: s.Name, Key: []byte(s.Key)}); err != nil {
		return err
	}
	buffer, err := transport.Alloc(s.Model.bytes(s.Layout))
	if err != nil {
		return err
	}
	r.tensors = s.Model.tensors(s.Layout)
	rest := buffer.Bytes()
	for i, t := range r.tensors {
		r.tensors[i].Data, rest = rest[:sizeOf(t)], rest[sizeOf(t):]
	}

	r.options = append(r.options, weights.BucketSize(s.BucketSize))
	if s.InPlace {
		r.options = append(r.options, weights.InPlace())
	}
	if s.Receives {
		r.receiver = weights.NewReceiver(r.endpoint, r.options...)
		return r.receiver.Attach(r.tensors)
	}
	if s.Layout.Size > 1 {
		var group transport.Group
		group, err = collective.Join(context.Background(), collective.Config{
			Master: s.Master, HostStore: s.Layout.Rank == 0, Address: s.IP, Rank: s.Layout.Rank, Size: s.Layout.Size, Key: []byte(s.Key),
			StoreAllow: []netip.Prefix{netip.PrefixFrom(netip.MustParseAddr(s.IP), 24)},
		})
		r.options = append(r.options, weights.Among(group))
	}
	return err
}

// Fill retires the last version, and writes another.
func (r *Rank) Fill(version uint64, _ *None) error {
	if r.publication != nil {
		if err := r.publication.Retire(context.Background()); err != nil {
			return err
		}
	}
	walk(r.tensors, version, func(_ string, have, want []byte) { copy(have, want) })
	return nil
}

// Check compares every byte with a version's.
func (r *Rank) Check(version uint64, _ *None) (err error) {
	walk(r.tensors, version, func(tensor string, have, want []byte) {
		if err == nil && !bytes.Equal(have, want) {
			err = fmt.Errorf("tensor %s does not hold version %d", tensor, version)
		}
	})
	return err
}

// Publish offers what Fill wrote.
func (r *Rank) Publish(version uint64, offer *weights.Offer) (err error) {
	if r.publication, err = weights.Publish(context.Background(), r.endpoint, version, r.tensors, r.options...); err == nil {
		*offer = r.publication.Offer()
	}
	return err
}

// Stage fetches and verifies a version.
func (r *Rank) Stage(offer weights.Offer, result *weights.Result) (err error) {
	*result, err = r.receiver.Stage(context.Background(), offer)
	return err
}

// Commit switches to the staged version.
func (r *Rank) Commit(None, *None) error {
	_, err := r.receiver.Commit(context.Background())
	return err
}

// PeakRSS does not use getrusage, whose peak is inherited from the parent.
func (r *Rank) PeakRSS(_ None, size *int64) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, size)
	*size <<= 10
	return err
}
