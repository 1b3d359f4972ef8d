// Command collective times all-reduce on four processes of one machine: Muster over shm,
// Muster over tcp, and PyTorch's Gloo. Run it with `make bench-collective`, which gives
// it a network namespace, since torch listens on every interface.
//
// The contenders take turns, sample by sample, after one sample of warming up. A sample is some
// calls on float32 in plain memory, from the first rank's start to the last one's finish. Its
// input is new each time, and every rank checks every element afterwards. The times are medians.
package main

import (
	"bufio"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

const ranks = 4

//go:embed gloo.py
var glooRank string

var trials = []struct {
	name         string
	bytes, calls int
}{{"4 KiB", 4 << 10, 50}, {"64 KiB", 64 << 10, 20}, {"1 MiB", 1 << 20, 10}, {"64 MiB", 64 << 20, 1}}

func main() {
	python, samples := flag.String("python", "python3", "a Python that has torch"), flag.Int("samples", 15, "samples of each size")
	flag.Parse()
	var err error
	switch {
	case flag.NArg() == 3:
		err = serve(flag.Arg(0), flag.Arg(1), flag.Arg(2))
	case os.Getenv("TORCH_TEST_HOSTS") == "":
		err = errors.New("this needs a network namespace of its own: run make bench-collective")
	case *samples < 1:
		err = errors.New("-samples must be at least 1")
	default:
		err = compare(*python, *samples)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(python string, samples int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var teams []*team
	for i, command := range [][]string{{python, "-c", glooRank}, {self, "shm"}, {self, "tcp"}} {
		t := new(team)
		defer t.stop()
		if err := t.start(command, 29500+i); err != nil {
			return err
		}
		teams = append(teams, t)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "All-reduce, %d ranks\tGloo\tshm\tGloo / shm\ttcp\tGloo / tcp\n", ranks)
	for _, trial := range trials {
		times := make([][]time.Duration, len(teams))
		for sample := range samples + 1 {
			for turn := range teams {
				i := (sample + turn) % len(teams)
				took, err := teams[i].sample(trial.bytes, trial.calls, sample)
				if err != nil {
					return err
				}
				times[i] = append(times[i], took)
			}
		}
		gloo, shm, tcp := median(times[0][1:]), median(times[1][1:]), median(times[2][1:])
		fmt.Fprintf(table, "%s\t%.3f ms\t%.3f ms\t%.2f\t%.3f ms\t%.2f\n", trial.name, gloo, shm, gloo/shm, tcp, gloo/tcp)
	}
	return table.Flush()
}

// median is in milliseconds.
func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1e3
}

// A team is one contender's processes. Each reads "BYTES CALLS SALT", and answers
// with when it started and finished, in nanoseconds of the monotonic clock.
type team struct {
	processes []*exec.Cmd
	orders    []io.WriteCloser
	answers   []io.Reader
}

func (t *team) start(command []string, port int) error {
	for rank := range ranks {
		process := exec.Command(command[0], slices.Concat(command[1:], []string{strconv.Itoa(rank), strconv.Itoa(port)})...)
		process.Env, process.Stderr = append(os.Environ(), "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", "TORCH_CPP_LOG_LEVEL=ERROR"), os.Stderr
		orders, errIn := process.StdinPipe()
		answers, errOut := process.StdoutPipe()
		if err := errors.Join(errIn, errOut, process.Start()); err != nil {
			return err
		}
		t.processes, t.orders, t.answers = append(t.processes, process), append(t.orders, orders), append(t.answers, bufio.NewReader(answers))
	}
	return nil
}

func (t *team) sample(bytes, calls, salt int) (time.Duration, error) {
	for _, orders := range t.orders {
		if _, err := fmt.Fprintln(orders, bytes, calls, salt); err != nil {
			return 0, err
		}
	}
	first, last := int64(math.MaxInt64), int64(0)
	for rank, answers := range t.answers {
		var start, finish int64
		if _, err := fmt.Fscanln(answers, &start, &finish); err != nil {
			return 0, fmt.Errorf("rank %d of %s failed: %w", rank, t.processes[rank].Path, err)
		}
		first, last = min(first, start), max(last, finish)
	}
	return time.Duration(last-first) / time.Duration(calls), nil
}

func (t *team) stop() {
	for _, process := range t.processes {
		_ = process.Process.Kill() // It may have failed.
		_ = process.Wait()
	}
}
