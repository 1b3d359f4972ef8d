package sglang

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/muster/muster/weights"
)

// A layout is how an instance is spread over devices. SGLang checks little of it before it
// forms a group, and then by assertions, some of which end the server.
type layout struct {
	Device string `json:"device"`
	Nodes  int    `json:"nnodes"`
	TP     int    `json:"tp_size"`
	PP     int    `json:"pp_size"`
	DP     int    `json:"dp_size"`
	// SGLang 1.0 counts attention groups apart from replicas. Before, a flag said which DP counts.
	AttentionDP   int  `json:"attn_dp_size"`
	DPIsAttention bool `json:"enable_dp_attention"`
}

// layout returns that of an instance whose ranks can join a group at all.
func (s *server) layout(ctx context.Context) (l layout, err error) {
	if err := s.describe(ctx, "server_info", &l); err != nil {
		return l, err
	}
	switch {
	case l.TP < 1:
		err = errors.New("it tells no tp_size; give the URL of the server itself, not of a router")
	case l.Device != "cuda":
		err = fmt.Errorf("its device is %q, and only CUDA has NCCL: %w", l.Device, errors.ErrUnsupported)
	case l.PP > 1:
		err = fmt.Errorf("it has %d pipeline stages, whose ranks would take the same places in a group: %w", l.PP, errors.ErrUnsupported)
	case l.DP > 1 && !l.DPIsAttention:
		err = fmt.Errorf("it has %d data-parallel replicas, for which SGLang forms no group; run each as a server: %w", l.DP, errors.ErrUnsupported)
	}
	if err != nil {
		return l, fmt.Errorf("%v: %w", s, err)
	}
	return l, nil
}

// canSend says why an instance cannot send its weights to so many ranks, if it cannot.
func (l layout) canSend(ranks int) error {
	switch {
	case l.TP != ranks:
		return fmt.Errorf("%w: its TP size is %d, and Ports has %d; load with as many ranks as it has, and a port for each", weights.ErrMismatch, l.TP, ranks)
	case l.DP > 1 || l.AttentionDP > 1:
		return fmt.Errorf("it has data-parallel attention, from which SGLang sends no weights: %w", errors.ErrUnsupported)
	case l.Nodes > 1:
		return fmt.Errorf("it spans %d machines, and SGLang has every rank host its store at one address: %w", l.Nodes, errors.ErrUnsupported)
	}
	return nil
}

// version returns what the instance calls the weights that it holds.
func (s *server) version(ctx context.Context) (string, error) {
	var model struct {
		Version string `json:"weight_version"`
	}
	err := s.describe(ctx, "model_info", &model)
	return model.Version, err
}

// describe reads a route that older versions have only as get_ROUTE.
func (s *server) describe(ctx context.Context, route string, reply any) error {
	err := s.get(ctx, route, reply)
	if lacksRoute(err) {
		return s.get(ctx, "get_"+route, reply)
	}
	return err
}

// masterAddress spells a host for SGLang. Older versions put it before ":port" as it is.
func masterAddress(host string) string {
	return strings.TrimSuffix(net.JoinHostPort(host, ""), ":")
}
