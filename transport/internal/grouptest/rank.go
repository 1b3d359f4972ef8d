package grouptest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/store"
)

// A rank is one process's part in a scenario. Its checks end the scenario by a panic.
type rank struct {
	transport.Group
	t       *testing.T
	ctx     context.Context
	subject Subject
	process int
	config  collective.Config
	gpu     *cuda.Device // Nil for host memory.

	// notes lets the ranks talk beside the group that is being tested.
	notes   *store.Client
	shared  int
	doing   string
	devices []transport.DeviceMemory

	// kept says that the group stands from the last scenario. Forming one costs more than most of those.
	kept   bool
	client *store.Client
	before goleak.Option
}

type complaint string

// serve plays the parent's orders until that has gone.
func serve(t *testing.T, subject Subject) {
	seat := rank{t: t, subject: subject, config: collective.Config{Key: bytes.Repeat([]byte("k"), 32), Name: "suite"}}
	if _, err := fmt.Sscan(os.Getenv(seatVariable), &seat.process, &seat.config.Size, &seat.config.Master); err != nil {
		t.Fatal(err)
	}
	seat.config.Rank = seat.process
	orders, answers, all := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(3, "answers")), slices.Concat(results, failures)
	var r rank
	for next := (order{}); orders.Decode(&next) == nil; {
		if !r.kept {
			r = seat
		}
		if err := answers.Encode(r.play(all[slices.IndexFunc(all, func(s scenario) bool { return s.name == next.Scenario })], next.Serial)); err != nil {
			break
		}
	}
	os.Exit(1)
}

func (r *rank) play(s scenario, serial int) (failure complaint) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case complaint:
			failure = cause
		default:
			panic(cause)
		}
	}()
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	if r.subject.GPU != nil {
		r.gpu, err = cuda.Open(r.subject.GPU(r.process))
		r.must(err)
	}
	if !r.kept {
		r.before = goleak.IgnoreCurrent()
		r.client, err = store.Dial(r.ctx, r.config.Master)
		r.must(err)
	}
	r.notes, r.config.Silence, r.doing = r.client.WithPrefix(strconv.Itoa(serial)), cmp.Or(s.silence, patience), ""

	if !r.kept || s.silence != 0 {
		r.join()
	}
	s.play(r)
	if r.kept = s.keeps; r.kept {
		r.free()
		return ""
	}
	r.must(r.Close())
	r.must(r.Close())
	r.free()
	r.client.Close()
	r.must(goleak.Find(r.before))
	return ""
}

// join replaces the group by a new one, with the same store and name.
func (r *rank) join() {
	if r.Group != nil {
		r.must(r.Close())
	}
	var err error
	r.Group, err = r.subject.Join(r.ctx, r.config, r.process)
	r.must(err)
	if r.Rank() != r.config.Rank || r.Size() != r.config.Size || r.Backend() != r.subject.Backend || r.Err() != nil {
		r.fail("it is rank %d of %d over %s, with the error %v", r.Rank(), r.Size(), r.Backend(), r.Err())
	}
	r.sync()
}

func (r *rank) fail(format string, args ...any) {
	panic(complaint(strings.TrimPrefix(r.doing+": "+fmt.Sprintf(format, args...), ": ")))
}

func (r *rank) must(err error) {
	if err != nil {
		r.fail("%v", err)
	}
}

// share returns what each rank has given, without using the group.
func (r *rank) share(mine []byte) [][]byte {
	r.shared++
	keys := make([]string, r.config.Size)
	for i := range keys {
		keys[i] = fmt.Sprintf("%d/%d", r.shared, i)
	}
	r.must(r.notes.Set(r.ctx, keys[r.config.Rank], mine))
	all, err := r.notes.MultiGet(r.ctx, keys...)
	r.must(err)
	return all
}

func (r *rank) sync() { r.share(nil) }

// anyRank stands for the rank at fault where that is not defined.
const anyRank = -2

// wantEnd checks an error that has ended the group.
func (r *rank) wantEnd(err error, culprit int, kind error, texts ...string) {
	blamed, ok := errors.AsType[*transport.RankError](err)
	if !ok || culprit != anyRank && blamed.Rank != culprit || kind != nil && !errors.Is(err, kind) {
		r.fail("got the error %v; want a RankError of rank %d that matches %v", err, culprit, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.fail("the error %q does not say %q", err, text)
		}
	}
	select {
	case <-r.Done():
	default:
		r.fail("the group stands after the error %v", err)
	}
	if later := r.Barrier(r.ctx); later == nil || later.Error() != r.Err().Error() {
		r.fail("a later call gave %v, but the group ended with %v", later, r.Err())
	}
}

// idle waits, with no call under way, until the group has ended.
func (r *rank) idle() error {
	select {
	case <-r.Done():
	case <-r.ctx.Done():
		r.fail("the group has not ended")
	}
	return r.Err()
}

// tensor takes data over, and returns it in the subject's memory. It lasts until free.
func (r *rank) tensor(dtype transport.DType, data []byte) transport.Tensor {
	t := transport.Tensor{DType: dtype}
	switch {
	case r.gpu == nil:
		t.Host = data
	case len(data) == 0:
		t.Device = &transport.DeviceMemory{GPU: r.gpu.Ordinal()}
	default:
		memory, err := r.gpu.Alloc(int64(len(data)))
		r.must(err)
		r.must(r.gpu.Upload(memory, data))
		r.devices, t.Device = append(r.devices, memory), &memory
	}
	return t
}

func (r *rank) free() {
	for _, memory := range r.devices {
		r.must(r.gpu.Free(memory))
	}
	r.devices = nil
}

func (r *rank) read(t transport.Tensor) []byte {
	if t.Device == nil || t.Size() == 0 {
		return t.Host
	}
	data := make([]byte, t.Size())
	r.must(r.gpu.Download(data, *t.Device))
	return data
}

// slice returns a view of some of a tensor's bytes.
func slice(t transport.Tensor, offset, size int64) transport.Tensor {
	t.Memory = t.Slice(offset, size)
	return t
}
