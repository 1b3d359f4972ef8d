//go:build linux

// Command peers measures Muster beside Ray, torchrun, Gloo, NIXL, Mooncake, UCX and iperf3, on one Linux machine:
//
//	make bench
//	make bench ONLY=call_sync,kv_local OUT=rows.json
//	make bench ONLY=kv_tcp_4k ARGS='-profiles /tmp/profiles'
//
// docs/performance.md has the method. rows.go lists the rows. Each takes its figures from a trial, in which
// contenders take turns. A contender is a team of processes: package party for Muster in Go, and the folder python for the rest.
//
// It fails if Muster's side of a row does, or any of its checks. A peer that fails, and a floor that is missed, are only reported.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster/muster/bench/peers/party"
	"github.com/muster/muster/worker"
)

// A bench is one run.
type bench struct {
	// These are folders, but for the interpreter.
	bin, parties, python, peers, profiles string
	// tiny runs Muster alone, once, on little data.
	tiny bool
	dry  bool
	// rounds, unless it is 0, replaces each trial's own number.
	rounds uint
	// outcomes has those of each trial that has run, since rows may share one.
	outcomes map[string][]*outcome
}

func main() {
	worker.Register("counter", party.NewCounter)
	worker.Main()

	b := &bench{outcomes: map[string][]*outcome{}}
	flag.StringVar(&b.bin, "bin", "bin", "the folder with head, node and muster")
	flag.StringVar(&b.parties, "parties", "bench/peers/python", "the folder with the parties in Python")
	flag.StringVar(&b.python, "python", "", "the Python that runs them")
	flag.StringVar(&b.peers, "peers", "", "the folder that the script install has filled")
	flag.StringVar(&b.profiles, "profiles", "", "a folder for a CPU profile of each party in Go")
	flag.BoolVar(&b.tiny, "tiny", false, "only check that Muster's side of each row is correct")
	flag.UintVar(&b.rounds, "rounds", 0, "how many samples each contender takes; 0 is each row's own number")
	only := flag.String("only", "", "the rows to run, with commas")
	out := flag.String("out", "", "a file for the rows, as JSON")
	chart := flag.String("chart", "", "a file for a chart of the ratios, as SVG")
	flag.BoolVar(&b.dry, "dry", false, "only check the rows' names and the files' paths")
	asParty := flag.Bool("party", false, "for this program's own use: take orders on standard input")
	flag.Parse()

	var err error
	if *asParty {
		err = party.Serve(b.profiles)
	} else {
		err = b.run(*only, *out, *chart)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(only, out, chart string) error {
	chosen, err := chooseRows(only)
	if err != nil {
		return err
	}
	if os.Getenv("BENCH_HOSTS") == "" {
		return errors.New("the peers need network namespaces of their own: run make bench")
	}
	for _, path := range []*string{&b.bin, &b.parties, &b.python, &b.peers, &b.profiles} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	var lines []line
	// The files are written before any work, so that a bad path shows at once, and after each row, so that an interrupt loses little.
	save := func() error { return errors.Join(writeJSON(out, lines), writeChart(chart, lines)) }
	if err := save(); err != nil || b.dry {
		return err
	}
	b.introduce(os.Stdout)
	var failures []error
	for _, r := range chosen {
		found, err := r.measure(b)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		for _, l := range found {
			l.print(os.Stdout)
		}
		lines = append(lines, found...)
		if err := save(); err != nil {
			return err
		}
	}
	if !b.tiny {
		conclude(os.Stdout, lines)
	}
	return errors.Join(failures...)
}

// sized chooses between the full size of something and its tiny one.
func sized[T any](b *bench, full, tiny T) T {
	if b.tiny {
		return tiny
	}
	return full
}
