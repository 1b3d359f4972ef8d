// Weights measures package weights over tcp, beside Gloo's broadcast, on one Linux machine:
//
//	make bench-weights
//	make bench-weights ARGS='-bucket 262144 fanout'
//
// Each rank is a process, inside the network namespaces that the script "hosts" makes. The parts are:
//
//   - fanout: 128 MiB in 32 tensors, to 1 receiver and to 7, each on a host with a link of 400 Mbit/s.
//   - single: the 290 tensors of Qwen2.5-0.5B, to one receiver on loopback.
//   - reshard: the same from 2 ranks that split dimension 0, as FSDP does, to 2 of tensor parallelism.
//   - memory: the peak RSS beyond the tensors and their staged copy, for that model and for an eighth of it.
//
// The rows of a part take turns, and each figure is a median; a ratio is the median of the rounds' ratios.
// A sample ends when the last receiver has verified its checksums. Every byte changes before each sample, and is
// compared after it. A run fails if another back end was used, if any byte was not sent, or if a link beat
// its rate. A missed target is only marked. Muster and Gloo both get memory that asks for huge pages.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
)

var (
	python     = flag.String("python", "", "a Python that has torch; without one, Gloo is left out")
	bucketSize = flag.Int64("bucket", 0, "weights.BucketSize, in bytes; 0 is the default")
	samples    = flag.Int("samples", 0, "how many samples each row takes; 0 is the part's own number")
	profiles   = flag.String("profiles", "", "a folder for a CPU profile of each of Muster's ranks")
	asRank     = flag.Bool("rank", false, "be one rank, which takes orders on standard input")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *asRank {
		must(serve())
		return
	}
	if os.Getenv("WEIGHTS_BENCH_HOSTS") == "" {
		log.Fatal("this needs hosts of its own: run make bench-weights")
	}
	parts := map[string]func(){"fanout": fanout, "single": single, "reshard": reshard, "memory": memory}
	all := []string{"fanout", "single", "reshard", "memory"}
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = all
	}
	if i := slices.IndexFunc(chosen, func(name string) bool { return parts[name] == nil }); i >= 0 {
		log.Fatalf("there is no part %q: choose among %v", chosen[i], all)
	}
	for _, name := range chosen {
		parts[name]()
		fmt.Println()
	}
}

// must ends the run, and with it the namespaces and every rank.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
