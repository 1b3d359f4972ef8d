package cluster

import (
	"crypto/aes"
	"crypto/cipher"
)

// sealVersion starts each packet that memberlist sends. A nonce and AES-GCM's output follow.
const sealVersion = 1

// seal tells members' packets from all others, before memberlist sees them. It would log
// an error for each of those, and can panic at a member's packet whose version was changed.
type seal struct{ cipher.AEAD }

func newSeal(key []byte) (seal, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return seal{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return seal{aead}, err
}

func (s seal) holds(packet []byte) bool {
	if len(packet) == 0 || packet[0] != sealVersion {
		return false
	}
	_, err := s.Open(nil, nil, packet[1:], nil)
	return err == nil
}
