package main

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/cli"
)

func TestNoFlagTakesAVariableThatMeansSomethingElse(t *testing.T) {
	// A worker has the first ones, and a pod beside Services named muster and muster-head the last.
	taken := []string{
		"MUSTER_NODE", "MUSTER_HOST", "MUSTER_JOB", "MUSTER_GROUP", "MUSTER_BUNDLE", "MUSTER_ROLE", "MUSTER_INSTANCE", "MUSTER_GENERATION", "MUSTER_GPUS",
		"MUSTER_NODE_SOCKET", "MUSTER_WORKER_TICKET", "MUSTER_TOKEN", "MUSTER_PORT", "MUSTER_HEAD_PORT",
	}
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			variable := cli.Variable(command, flag.Name)
			if slices.Contains(taken, variable) {
				t.Errorf("--%s of %s would be set by %s", flag.Name, command.CommandPath(), variable)
			}
			taken = append(taken, variable)
		})
		for _, child := range command.Commands() {
			if command.LocalFlags().Lookup(child.Name()) != nil {
				t.Errorf("in a config file, %s would be both a flag and a command", child.CommandPath())
			}
			visit(child)
		}
	}
	visit(newRoot())
}

func TestNamespaceOfAConfigFileIsOnlyADefault(t *testing.T) {
	s := onCluster(t)
	config, request := s.file("{namespace: mine, group: {create: {wait: 1m}, list: {json: true}}}"), s.file("{name: a, namespace: theirs, bundles: [{CPU: 1}]}")
	s.muster(2, "group create -n mine -f", request).says("leave one of them out")
	s.muster(0, "group create --config", config, "-f", request)
	s.muster(0, "group create --config", config, "-f", s.file("{name: b, bundles: [{CPU: 1}]}"))
	s.muster(0, "group list --config", config).holds("0.name=b")
}
