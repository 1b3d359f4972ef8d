//go:build faults

package e2e

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/mux"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/transport/store"
)

// Each refusal is paired with a success under the right token, so that a probe that is merely broken cannot pass.
func TestEveryListenerAndRouteNeedsTheToken(t *testing.T) {
	s := newSite(t)
	seen := map[string]bool{}
	for _, l := range s.listeners() {
		if l.network != "unix" && netip.MustParseAddrPort(l.address).Addr().String() != "127.0.0.1" {
			t.Fatalf("%v is not on the address that was given", l)
		}
		var served []string
		switch l.network {
		case "unix":
			served = s.needsATicket(l)
		case "udp":
			served = s.answersOnlyItsOwnGossip(l)
		default:
			if s.isHTTP(l) {
				served = slices.Concat(s.needsABearer(l), s.needsASession(l))
			} else {
				served = s.needsACertificate(l)
			}
		}
		t.Logf("%v serves %v", l, served)
		for _, what := range served {
			seen[what] = true
		}
	}
	wanted := slices.Concat(protocols(), httpRoutes(), dashboardRoutes(), []string{mux.RPC, "/muster.v1.Head/ListNodes", "pings", "a store"})
	for path := range routes() {
		wanted = append(wanted, path)
	}
	for _, what := range wanted {
		if !seen[what] {
			t.Errorf("no listener was seen to serve %s: have newSite start what does", what)
		}
	}
	s.serves()
}

func TestWildcardOfOneFamilyDoesNotOpenTheOther(t *testing.T) {
	s, wild := newSite(t, "--listen", "0.0.0.0:0"), 0
	for _, l := range s.listeners() {
		if strings.HasPrefix(l.address, "0.0.0.0:") {
			wild++
		} else if l.network != "unix" && !strings.HasPrefix(l.address, "127.0.0.1:") {
			t.Errorf("%v is on an address that was not given", l)
		}
	}
	if wild < 4 {
		t.Errorf("%d listeners are on 0.0.0.0, want the node's two, its actor's and its endpoints'", wild)
	}
}

// secure makes a TLS connection that shows a certificate of keys, or none. It trusts any server, so a refusal is the server's.
func (l listener) secure(keys *auth.Keys, protocol string) (net.Conn, error) {
	config := &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocol}}
	if keys != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &keys.ClientTLS(protocol).Certificates[0], nil
		}
	}
	conn := tls.Client(l.dial(), config)
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	if err := conn.Handshake(); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// speaks returns the keys that a TCP listener's certificate comes from, and the protocols that it agrees to. A store has neither.
func (s *site) speaks(l listener) (keys *auth.Keys, spoken []string) {
	for _, candidate := range []*auth.Keys{s.keys, must(auth.NewKeys(s.keys.Data()))} {
		for _, protocol := range protocols() {
			conn := tls.Client(l.dial(), candidate.ClientTLS(protocol))
			must(0, conn.SetDeadline(time.Now().Add(patience)))
			if conn.Handshake() == nil {
				keys, spoken = candidate, append(spoken, protocol)
			}
			conn.Close()
		}
	}
	return keys, spoken
}

func (s *site) needsACertificate(l listener) (served []string) {
	keys, served := s.speaks(l)
	if keys == nil {
		return s.servesOnlyItsHosts(l)
	}
	strangers := map[string]*auth.Keys{"no token": nil, "another token": must(auth.NewKeys([]byte(auth.NewToken())))}
	if keys == s.keys {
		strangers["an endpoint's key"] = must(auth.NewKeys(s.keys.Data()))
	}
	for who, theirs := range strangers {
		for _, protocol := range protocols() {
			conn, err := l.secure(theirs, protocol)
			if err == nil { // In TLS 1.3 the verdict on a client comes after its handshake.
				_, err = conn.Read(make([]byte, 1))
				conn.Close()
			}
			if alert, ok := errors.AsType[*net.OpError](err); !ok || alert.Op != "remote error" {
				s.t.Fatalf("%v did not refuse %s with %s: %v", l, protocol, who, err)
			}
		}
	}

	dialers := map[string]func() (net.Conn, error){"no TLS": func() (net.Conn, error) { return l.dial(), nil }} //nolint:unparam // The others can fail.
	for who, theirs := range strangers {
		dialers[who] = func() (net.Conn, error) { return l.secure(theirs, mux.RPC) }
	}
	for who, dial := range dialers {
		channel := channelOver(dial)
		for path, method := range routes() {
			if err := call(channel, path, dynamicpb.NewMessage(method.Input()), patience); status.Code(err) != codes.Unavailable || channel.GetState() == connectivity.Ready {
				s.t.Errorf("%v answered %s with %s: %v", l, path, who, err)
			}
		}
		channel.Close()
	}
	if slices.Contains(served, mux.RPC) {
		channel := channelOver(func() (net.Conn, error) { return l.secure(keys, mux.RPC) })
		defer channel.Close()
		for path, method := range routes() {
			// An empty request must do no harm either. Some wait for ever, and so have been let in.
			if code := status.Code(call(channel, path, dynamicpb.NewMessage(method.Input()), 3*time.Second)); code != codes.Unimplemented && channel.GetState() == connectivity.Ready {
				served = append(served, path)
			}
		}
	}
	return served
}

func channelOver(dial func() (net.Conn, error)) *grpc.ClientConn {
	return must(grpc.NewClient("passthrough:///test", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return dial() })))
}

// call sends one request to a method of any shape, and waits for the first reply.
func call(channel *grpc.ClientConn, path string, request proto.Message, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	stream, err := channel.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return err
	}
	if err := errors.Join(stream.SendMsg(request), stream.CloseSend()); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return stream.RecvMsg(&pb.Empty{})
}

// servesOnlyItsHosts is for the one exception: a store has no credentials, and goes by the client's address.
func (s *site) servesOnlyItsHosts(l listener) []string {
	ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
	defer cancel()
	c, err := store.Dial(ctx, l.address)
	if err != nil {
		s.t.Fatalf("%v has no certificate from the token, and is not a store: %v", l, err)
	}
	c.Close()
	const greetingAndPing = "\x00\xce\xf7\x85\x3c" + "\x0dping"
	for host, want := range map[string]string{"127.0.0.1": "ping", "127.0.0.9": "\x00\x00\x00\x00"} {
		conn := must((&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}).Dial("tcp", l.address))
		must(0, conn.SetDeadline(time.Now().Add(patience)))
		reply := make([]byte, 4)
		_, _ = io.WriteString(conn, greetingAndPing) // It may have hung up already.
		if _, err := io.ReadFull(conn, reply); string(reply) != want || errors.Is(err, os.ErrDeadlineExceeded) {
			s.t.Errorf("%v answered %s with %q, %v", l, host, reply, err)
		}
		conn.Close()
	}
	return []string{"a store"}
}

// needsATicket is for a node's socket, where a worker's ticket stands for the token.
func (s *site) needsATicket(l listener) (served []string) {
	for path, want := range map[string]os.FileMode{l.address: 0o600, filepath.Dir(l.address): 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			s.t.Errorf("%v: %s is %v, %v; want it to be its owner's alone", l, path, info, err)
		}
	}
	channel := channelOver(func() (net.Conn, error) { return l.dial(), nil })
	defer channel.Close()
	for path, method := range routes() {
		for _, request := range []proto.Message{dynamicpb.NewMessage(method.Input()), withTicket(method.Input(), "GUESS")} {
			if err := call(channel, path, request, patience); status.Code(err) == codes.Unauthenticated {
				served = append(served, path)
			} else if status.Code(err) != codes.Unimplemented {
				s.t.Errorf("%v answered %s for %v: %v", l, path, request, err)
			}
		}
	}
	return slices.Compact(served)
}

func withTicket(kind protoreflect.MessageDescriptor, secret string) proto.Message {
	ticket, request := &pb.Ticket{Secret: secret}, dynamicpb.NewMessage(kind)
	if kind == ticket.ProtoReflect().Descriptor() {
		return ticket
	} else if field := kind.Fields().ByName("ticket"); field != nil {
		request.Set(field, protoreflect.ValueOfMessage(ticket.ProtoReflect()))
	}
	return request
}

// answersOnlyItsOwnGossip sends three of memberlist's pings. They are answered in order, so the first answer must be to the last.
func (s *site) answersOnlyItsOwnGossip(l listener) []string {
	const sequence = "\xa5SeqNo" // A key of the ping's map, in MessagePack.
	ping := func(number byte) []byte { return append([]byte("\x00\x81"+sequence), number) }
	cipherOf := func(keys *auth.Keys) cipher.AEAD {
		return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(keys.Gossip()))))
	}
	ours, theirs := cipherOf(s.keys), cipherOf(must(auth.NewKeys([]byte(auth.NewToken()))))
	conn := l.dial()
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	for _, packet := range [][]byte{ping(1), theirs.Seal([]byte{1}, nil, ping(2), nil), ours.Seal([]byte{1}, nil, ping(3), nil)} {
		must(conn.Write(packet))
	}
	packet := make([]byte, 1500)
	packet = packet[:must(conn.Read(packet))]
	if answer, err := ours.Open(nil, nil, packet[1:], nil); err != nil || !bytes.Contains(answer, []byte(sequence+"\x03")) {
		s.t.Errorf("%v first answered %q, %v", l, answer, err)
	}
	return []string{"pings"}
}
