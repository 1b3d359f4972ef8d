// Command api compares Muster's surface with the records in api/, or writes them again. `make lint` and `make api` run it,
// at the top of the repository. It is a module of its own, so that apidiff stays out of Muster's go.mod.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	write := flag.Bool("write", false, "write the records again, unless that would record a break")
	force := flag.Bool("force", false, "with -write, record breaks too")
	buf := flag.String("buf", "buf", "the path of buf")
	python := flag.String("python", "python3", "a Python that has griffe")
	flag.Parse()

	code, err := loadSource(".")
	if err == nil {
		records := []record{goRecord(code), pythonRecord(*python), protoRecord(*buf), namesRecord(code)}
		if *write {
			err = rewrite(records, *force)
		} else {
			err = check(records)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
