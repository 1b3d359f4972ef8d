package transport

import (
	"context"
	"net"
	"time"

	"go.uber.org/zap"
)

// Config describes an endpoint, for every back end. It needs a Key. With neither
// Listener nor Listen, the endpoint takes no connections and only dials.
type Config struct {
	// Listener is where peers connect. The endpoint takes it over, and closes it on failure too.
	Listener net.Listener
	// Listen is a host:port to listen on instead. Port 0 takes a free one.
	Listen string
	// Advertise is the host:port that peers dial. The default is the listener's.
	Advertise string
	// Dial, if set, makes the connections to peers in place of the machine's own TCP. It is not told of [Address.Via].
	Dial func(ctx context.Context, hostPort string) (net.Conn, error)
	// Name stands for the endpoint in errors, such as "decode rank 1 on node b".
	Name string
	// Key is the secret that peers must share, of at least 32 bytes.
	Key []byte
	// Encrypt keeps this endpoint's links in TLS after the handshake. That rules out rdma.
	Encrypt bool
	// Silence is how long a peer may be silent before it counts as lost. The default is 5 s.
	Silence time.Duration
	// Logger is told of links' notes, refused connections and ended links. It may be nil.
	Logger *zap.Logger
}
