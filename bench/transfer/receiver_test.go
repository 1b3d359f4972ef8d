//go:build linux

package transfer

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/kvcache"
	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/auto"
	"github.com/muster/muster/weights"
)

const keyVariable = "MUSTER_BENCH_RECEIVER_KEY"

func TestMain(m *testing.M) {
	key := os.Getenv(keyVariable)
	if key == "" {
		os.Exit(m.Run())
	}
	if err := receive(key, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func open(name, key, backend string) (transport.Endpoint, error) {
	return auto.Open(transport.Config{Listen: "127.0.0.1:0", Name: name, Key: []byte(key)}, auto.Options{Backends: []string{backend}})
}

// receive is the child process. It takes orders until its input ends.
func receive(key, backend string) error {
	endpoint, err := open("receiver", key, backend)
	if err != nil {
		return err
	}
	defer endpoint.Close()
	server := rpc.NewServer()
	if err := server.Register(&Receiver{endpoint: endpoint, weights: weights.NewReceiver(endpoint)}); err != nil {
		return err
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// child is the benchmark's handle on a receiver.
type child struct {
	b       *testing.B
	process *exec.Cmd
	client  *rpc.Client
}

func (r *rig) startChild() *child {
	b := r.b
	executable, err := os.Executable()
	must(b, err)
	process := exec.Command(executable, r.backend)
	process.Env, process.Stderr = append(os.Environ(), keyVariable+"="+r.key), os.Stderr
	in, err := process.StdinPipe()
	must(b, err)
	out, err := process.StdoutPipe()
	must(b, err)
	must(b, process.Start())
	return &child{b, process, rpc.NewClient(pipes{out, in})}
}

func (c *child) call(method string, argument, reply any) {
	c.b.Helper()
	must(c.b, c.client.Call("Receiver."+method, argument, reply))
}

func (c *child) stop() {
	c.client.Close()
	must(c.b, c.process.Wait())
}

// None stands for no argument, or no reply.
type None struct{}

// Receiver is what the child does. Its methods have the form that net/rpc needs.
type Receiver struct {
	endpoint transport.Endpoint
	weights  *weights.Receiver
	stream   net.Conn
	landing  *transport.Buffer

	side
	arrival *kvcache.Arrival
	// The pieces of a sample: where they go, as slices and as a vector, and where they come from.
	target [][]byte
	vector []unix.Iovec
	remote []unix.RemoteIovec
	own    [][]byte
}

func (r *Receiver) Connect(address string, _ *None) (err error) {
	r.stream, err = net.Dial("tcp", address)
	return err
}

// Prepare allocates the memory that the bare stream lands in.
func (r *Receiver) Prepare(size int64, _ *None) (err error) {
	r.landing, err = transport.Alloc(size)
	return err
}

func (r *Receiver) ReadStream(_ None, _ *None) error {
	return walk(r.landing.Bytes(), func(part []byte) (int, error) { return io.ReadFull(r.stream, part) })
}

func (r *Receiver) Load(offer weights.Offer, result *weights.Result) (err error) {
	*result, err = r.weights.Load(context.Background(), offer)
	return err
}

func (r *Receiver) Start(setup Setup, self *kvcache.Peer) error {
	err := r.start(r.endpoint, kvcache.Decode, setup)
	if err == nil {
		*self = r.engine.Self()
	}
	return err
}

// Aim says which blocks the next sample fills.
func (r *Receiver) Aim(blocks []int, _ *None) error {
	r.target, r.vector = r.pieces(blocks), r.vector[:0]
	for i, piece := range r.target {
		r.vector = append(r.vector, unix.Iovec{Base: &piece[0]})
		r.vector[i].SetLen(len(piece))
	}
	return nil
}

func (r *Receiver) Expect(request kvcache.Request, _ *None) (err error) {
	r.arrival, err = r.cache.Expect(context.Background(), request)
	return err
}

func (r *Receiver) Wait(None, *None) error {
	_, err := r.arrival.Wait(context.Background())
	return err
}

func (r *Receiver) Hash(_ None, sum *uint64) error {
	*sum = hash(r.target)
	return nil
}

func (r *Receiver) Usage(_ None, usage *Usage) error {
	*usage = ownUsage()
	return nil
}
