package diagnosis

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
)

// KnockTime is how long a port has to answer.
const KnockTime = 4 * time.Second

// These are the failures that are not the network's.
const (
	WrongToken = "it has another token"
	Silent     = "it accepts a connection, and then is silent"
)

// Knock tries ports, all at once, and returns why each was not reached, or "". The texts have no
// addresses, so that those of many nodes are alike.
func Knock(ctx context.Context, dialer mux.Dialer, ports []*pb.Knocking_Port) []string {
	ctx, cancel := context.WithTimeout(ctx, KnockTime)
	defer cancel()
	failures := make([]string, len(ports))
	var trying sync.WaitGroup
	for i, port := range ports {
		trying.Go(func() { failures[i] = Cause(knock(ctx, dialer, port)) })
	}
	trying.Wait()
	return failures
}

func knock(ctx context.Context, dialer mux.Dialer, port *pb.Knocking_Port) (err error) {
	var conn net.Conn
	switch port.Kind {
	case pb.Knocking_Port_UDP:
		return ping(ctx, dialer.Keys, port.Address)
	case pb.Knocking_Port_WORKER:
		conn, err = dialer.Network.Dial(ctx, port.Address)
	default:
		conn, err = dialer.Dial(ctx, port.Address, mux.RPC)
	}
	if err == nil {
		conn.Close()
	}
	return err
}

// ping sends memberlist's ping, from a socket that is no member's, until the answer comes.
func ping(ctx context.Context, keys *auth.Keys, address string) error {
	// The packet is a version, and sealed behind it the type of a ping and {"SeqNo": 1} in MessagePack.
	const version, message = 1, "\x00\x81\xa5SeqNo\x01"
	block, err := aes.NewCipher(keys.Gossip())
	if err != nil {
		return err
	}
	seal, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	for answer := make([]byte, 1); ctx.Err() == nil; {
		if _, err := conn.Write(seal.Seal([]byte{version}, nil, []byte(message), nil)); err != nil {
			return err
		}
		_ = conn.SetReadDeadline(time.Now().Add(KnockTime / 16)) // The socket is open.
		if _, err := conn.Read(answer); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return ctx.Err()
}

// Cause is the gist of a failure to connect, or "" for none.
func Cause(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name does not resolve: " + lookup.Err
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, auth.ErrWrongToken):
		return WrongToken
	case errors.Is(err, context.DeadlineExceeded) && !errors.As(err, new(*net.OpError)) && errors.Unwrap(err) != nil: // The handshake's, not the dial's.
		return Silent
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "no answer"
	}
	return strings.ToValidUTF8(err.Error(), "?")
}
