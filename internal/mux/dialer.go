package mux

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/release"
)

// maxMessage bounds one gRPC message. The largest are lists of nodes, and of the groups that wait.
const maxMessage = 256 << 20

// Dialer opens authenticated connections to other processes' ports.
type Dialer struct {
	Network Network
	Keys    *auth.Keys
}

// Dial connects to address for one protocol. A peer with another token gives auth.ErrWrongToken,
// and one of a distant release gives release.ErrIncompatible.
func (d Dialer) Dial(ctx context.Context, address, protocol string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := d.Network.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, d.Keys.ClientTLS(protocol))
	version, err := d.Keys.Handshake(ctx, conn)
	if err != nil {
		raw.Close()
		if auth.IsWrongSecret(err) {
			return nil, fmt.Errorf("%w: %s belongs to a cluster with another token; "+
				"set MUSTER_TOKEN to that cluster's, or copy the token file from its head", auth.ErrWrongToken, address)
		} else if errors.Is(err, release.ErrIncompatible) {
			return nil, fmt.Errorf("connect to %s: %w", address, err)
		}
		return nil, fmt.Errorf("%s does not answer as Muster does: %w", address, err)
	}
	return secured{conn, version}, nil
}

// Channel is a gRPC connection that dials, and redials, when it is used.
type Channel struct {
	*grpc.ClientConn
	dialed atomic.Pointer[error]
	agreed atomic.Int64
}

// Channel returns a connection to the gRPC services at address.
func (d Dialer) Channel(address string) (*Channel, error) {
	c := &Channel{}
	var err error
	c.ClientConn, err = grpc.NewClient("passthrough:///muster",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := d.Dial(ctx, address, RPC)
			c.dialed.Store(&err)
			c.agreed.Store(int64(Agreed(conn)))
			return conn, err
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // Dial has done the TLS.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 2 * handshakeTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(4*window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
	)
	return c, err
}

// Agreed is [Agreed] for the last connection that was dialled.
func (c *Channel) Agreed() int { return int(c.agreed.Load()) }

// DialError returns why the last dial failed, if it did. gRPC passes on only the text.
func (c *Channel) DialError() error {
	if err := c.dialed.Load(); err != nil {
		return *err
	}
	return nil
}
