package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/spec/naming"
)

// checkNamespace checks --namespace, and that it agrees with the namespace of a file, if that has one.
// One from the config file is only a default.
func (a *app) checkNamespace(inFile string) error {
	if a.namespace == "" {
		return nil
	} else if err := naming.Check(a.namespace); err != nil {
		return cli.BadInputf("--namespace: %w", err)
	} else if inFile != "" && inFile != a.namespace && a.typed("namespace") {
		return cli.BadInputf("--namespace is %q, but the file says %q; leave one of them out", a.namespace, inFile)
	}
	return nil
}

// withAllNamespaces gives a command that lists --all-namespaces.
func (a *app) withAllNamespaces(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVarP(&a.allNamespaces, "all-namespaces", "A", false, "list those of every namespace")
	return command
}

// listRow adds a row to a list, which has a column of namespaces only if it covers them all.
func (a *app) listRow(t *table, namespace string, cells ...any) {
	t.row(slices.Concat(cell(a.allNamespaces, namespace), cells)...)
}
