package main

import (
	"net"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/mux"
)

// explainJoining logs how commands find this head, and how another machine joins. It says where the token is, and never what it is.
func (f *flags) explainJoining(log *zap.Logger, address string, peers []string) {
	token := "give it the same MUSTER_TOKEN"
	if file, err := auth.TokenFile(f.TokenFile); err == nil && os.Getenv("MUSTER_TOKEN") == "" {
		if absolute, err := filepath.Abs(file); err == nil {
			file = absolute
		}
		token = "copy " + file + " to ~/.config/muster/token there"
	}
	log.Info("for commands such as 'muster status' and 'muster dashboard', run: export MUSTER_ADDRESS=" + address)
	if mux.IsLoopback(address) {
		_, port, _ := net.SplitHostPort(address)
		log.Info("only this machine can join, with: muster-node --join " + address + " --data-dir DIR")
		address = "IP:" + port
		log.Info("to let others in, start this head with --listen " + address + ", where IP is an address of this machine that they can reach")
	} else if len(peers) > 0 {
		address = strings.Join(peers, ",")
	}
	log.Info("to join from another machine, " + token + ", and run: muster-node --join " + address + " --data-dir DIR")
}
