package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"io"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func keysOf(t *testing.T, secret string) *Keys {
	t.Helper()
	keys, err := NewKeys([]byte(secret))
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

// Releases must agree on these, or they could not share a cluster. They follow from RFC 5869.
func TestKeysAreFixedByTokenAndPurpose(t *testing.T) {
	a, b := keysOf(t, tokenA), keysOf(t, tokenB)
	if got := hex.EncodeToString(a.Gossip()); got != "b65837d3fe53a447521e710a1ffcfda895651498fe2c72ffd6d8b1d9ee4400f3" {
		t.Errorf("gossip key = %s", got)
	}
	if got := hex.EncodeToString(a.Data()); got != "04dbea342b538df7efe5ca301902af0ab5380c373fbba75ed4541d26a2d383b5" {
		t.Errorf("data key = %s", got)
	}
	if bytes.Equal(a.Gossip(), b.Gossip()) || bytes.Equal(a.Data(), b.Data()) {
		t.Error("two tokens give one key")
	}
}

func TestShortSecretIsRefused(t *testing.T) {
	if _, err := NewKeys(make([]byte, MinSecret-1)); err == nil || !strings.Contains(err.Error(), "at least 32") {
		t.Errorf("error = %v", err)
	}
}

// shake returns how a handshake ends at each side.
func shake(t *testing.T, client, server *tls.Config) (atClient, atServer error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = tls.Server(conn, server).Handshake()
			_, _ = io.Copy(io.Discard, conn) // Closing first could reset the connection under the client.
			conn.Close()
		}
		served <- err
	}()
	conn, atClient := tls.Dial("tcp", listener.Addr().String(), client)
	if atClient == nil {
		conn.Close()
	}
	return atClient, <-served
}

func TestTLSAdmitsOnlyTheSameToken(t *testing.T) {
	server := keysOf(t, tokenA)
	// A client that skips its own check shows what the server does by itself.
	careless := func(config *tls.Config) { config.InsecureSkipVerify = true }
	for name, c := range map[string]struct {
		secret                  string
		edit                    func(*tls.Config)
		clientRefuses, admitted bool
	}{
		"same token":                 {secret: tokenA, admitted: true},
		"another token":              {secret: tokenB, clientRefuses: true},
		"another token, at a server": {secret: tokenB, edit: careless},
		"the data key, at a server":  {secret: string(server.Data()), edit: careless},
		"no certificate":             {secret: tokenA, edit: func(config *tls.Config) { config.Certificates = nil }},
	} {
		client := keysOf(t, c.secret).ClientTLS("p")
		if c.edit != nil {
			c.edit(client)
		}
		atClient, atServer := shake(t, client, server.ServerTLS("p"))
		if IsWrongSecret(atClient) != c.clientRefuses || (atServer == nil) != c.admitted {
			t.Errorf("%s: client: %v; server: %v", name, atClient, atServer)
		}
	}
}

func TestAnotherServiceIsNotAWrongSecret(t *testing.T) {
	website := &x509.Certificate{DNSNames: []string{"example.com"}}
	if IsWrongSecret(&tls.CertificateVerificationError{UnverifiedCertificates: []*x509.Certificate{website}}) {
		t.Error("a web server's certificate was taken for another cluster's")
	}
}
