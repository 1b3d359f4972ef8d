package node

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/timing"
)

// probeTimeout bounds one look at a worker's ports.
const probeTimeout = 5 * time.Second

// prober asks the worker itself: through no proxy, and following no redirect.
var prober = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// awaitPorts waits until a command is ready, at the address that others will be given. It reports false if ctx ended first.
func awaitPorts(ctx context.Context, reach *pb.Reach, program *pb.Program) bool {
	for pause := 10 * time.Millisecond; !answers(ctx, reach, program); pause = min(pause*3/2, 500*time.Millisecond) {
		if !timing.Pause(ctx, pause) {
			return false
		}
	}
	return true
}

func answers(ctx context.Context, reach *pb.Reach, program *pb.Program) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for i, name := range program.Ports {
		address := net.JoinHostPort(reach.Host, strconv.Itoa(int(reach.Ports[name])))
		if i == 0 && program.ReadyPath != "" {
			if !answersOK(ctx, "http://"+address+program.ReadyPath) {
				return false
			}
			continue
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return false
		}
		conn.Close()
	}
	return true
}

func answersOK(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := prober.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}
