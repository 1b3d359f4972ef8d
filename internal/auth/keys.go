// Package auth turns one shared secret into everything that Muster trusts: the
// gossip key, the certificates for mutual TLS and the data plane's key.
package auth

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/muster/muster/internal/release"
)

// MinSecret is the shortest secret accepted, in bytes. Anyone who can reach a
// port sees a certificate made from the secret, and can test guesses offline.
const MinSecret = 32

// ErrWrongToken reports a peer whose keys come from another secret.
var ErrWrongToken = errors.New("wrong token")

// serverName is in every certificate: holding the secret is the only identity.
const serverName = "muster"

// Keys are derived from one secret. They are safe for concurrent use.
type Keys struct {
	root   []byte
	stamp  release.Stamp
	leaf   tls.Certificate
	issuer *x509.CertPool
}

// NewKeys derives keys from a cluster token, or from the key of an endpoint.
func NewKeys(secret []byte) (*Keys, error) { return NewKeysOf(release.Own, secret) }

// NewKeysOf returns the keys that a process of some release would have.
func NewKeysOf(stamp release.Stamp, secret []byte) (*Keys, error) {
	if len(secret) < MinSecret {
		return nil, fmt.Errorf("it has %d bytes and needs at least %d; `openssl rand -hex 32` makes a good one",
			len(secret), MinSecret)
	}
	root, err := hkdf.Extract(sha256.New, secret, []byte("muster"))
	if err != nil {
		return nil, err
	}
	k := &Keys{root: root, stamp: stamp, issuer: x509.NewCertPool()}
	if err := k.issue(); err != nil {
		return nil, fmt.Errorf("make certificates: %w", err)
	}
	return k, nil
}

// Gossip returns the AES-256 key that encrypts gossip.
func (k *Keys) Gossip() []byte { return k.derive("gossip") }

// Data returns the key that endpoints authenticate each other with. It does
// not open the control plane.
func (k *Keys) Data() []byte { return k.derive("data plane") }

// MetricsToken returns the bearer token that opens /metrics, and nothing else.
func (k *Keys) MetricsToken() string { return "metrics-" + hex.EncodeToString(k.derive("metrics")) }

// ServerTLS admits only clients with the same secret, and offers protocols by ALPN.
func (k *Keys) ServerTLS(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{k.leaf},
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              k.issuer,
		NextProtos:             protocols,
		SessionTicketsDisabled: true,
	}
}

// ClientTLS trusts only servers with the same secret, and asks for one protocol.
func (k *Keys) ClientTLS(protocol string) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.leaf},
		RootCAs:      k.issuer,
		ServerName:   serverName,
		NextProtos:   []string{protocol},
	}
}

// Handshake runs either end of a connection with one of those configurations, and returns the version of the protocol that
// both releases speak. Each certificate bears its release's stamp, so this takes no message of its own.
func (k *Keys) Handshake(ctx context.Context, conn *tls.Conn) (version int, err error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		return 0, err
	}
	theirs := cmp.Or(conn.ConnectionState().PeerCertificates[0].Subject.OrganizationalUnit...)
	return release.Agree(k.stamp, release.Stamp(theirs))
}

// IsWrongSecret reports whether a handshake failed because the peer's
// certificate comes from another secret, and not from another kind of server.
func IsWrongSecret(handshake error) bool {
	var unverified *tls.CertificateVerificationError
	return errors.As(handshake, &unverified) && len(unverified.UnverifiedCertificates) > 0 &&
		unverified.UnverifiedCertificates[0].VerifyHostname(serverName) == nil
}

func (k *Keys) derive(purpose string) []byte {
	key, err := hkdf.Expand(sha256.New, k.root, purpose, 32)
	if err != nil {
		panic(err) // Only for lengths that HKDF cannot give.
	}
	return key
}

// authorityKey is on P-256, whose tables come with the program. Ed25519 works out its own, for 2 ms of each worker's start.
func (k *Keys) authorityKey() *ecdsa.PrivateKey {
	for attempt := 0; ; attempt++ { // One number in four billion is too large.
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), k.derive(fmt.Sprint("certificate authority ", attempt))); err == nil {
			return key
		}
	}
}

// issue makes the certificate authority, which is the same in every process
// with this secret, and has it sign a fresh key for this process. Neither
// expires, so that a wrong clock cannot split a cluster.
func (k *Keys) issue() error {
	authorityKey := k.authorityKey()
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "muster authority"},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, authorityKey.Public(), authorityKey)
	if err != nil {
		return err
	}
	authority, err := x509.ParseCertificate(der)
	if err != nil {
		return err
	}
	k.issuer.AddCert(authority)

	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: serverName, OrganizationalUnit: []string{string(k.stamp)}},
		DNSNames:    []string{serverName},
		NotBefore:   template.NotBefore,
		NotAfter:    template.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority, private.Public(), authorityKey)
	k.leaf = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
	return err
}
