// Command dockerfile reads a Dockerfile with BuildKit's own parser and lint rules, and prints the commands of its first
// stage's RUN lines. It is a module of its own, so that BuildKit stays out of Muster's go.mod.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

func main() {
	log.SetFlags(0)
	if err := check(); err != nil {
		log.Fatalln("Dockerfile:", err)
	}
}

func check() error {
	parsed, err := parser.Parse(os.Stdin)
	if err != nil {
		return err
	}
	var faults []error
	for _, warning := range parsed.Warnings {
		faults = append(faults, errors.New(warning.Short))
	}
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{
		Warn: func(_, _, _, message string, _ []parser.Range) { faults = append(faults, errors.New(message)) },
	}))
	if err := errors.Join(append(faults, err)...); err != nil {
		return err
	}
	for _, command := range stages[0].Commands {
		if run, is := command.(*instructions.RunCommand); is {
			fmt.Println(strings.Join(run.CmdLine, " "))
		}
	}
	return nil
}
