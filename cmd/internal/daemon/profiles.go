//go:build profiles

package daemon

import (
	"log"
	"net"
	"net/http"
	_ "net/http/pprof" // It adds its routes to the default mux.
	"os"
)

// A build with the tag "profiles" serves Go's profiles, until it exits, on the Unix socket in MUSTER_PROFILES.
func init() {
	path := os.Getenv("MUSTER_PROFILES")
	if path == "" || os.Unsetenv("MUSTER_PROFILES") != nil { // A node starts itself again for each worker.
		return
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(http.Serve(listener, nil)) }()
}
