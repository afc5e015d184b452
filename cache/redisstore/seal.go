package redisstore

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
)

// A sealed value is the header, the id of the host's key, and then the nonce,
// ciphertext and tag of AES-256-GCM. The AES key is derived from the host's key
// and the value's Redis key, so a value copied to another tenant's place does not
// open, and the limit on random nonces applies to each login alone.
const (
	keyBytes   = 32
	keyIDBytes = 8
)

type hostKey struct{ id, secret []byte }

// A keyring seals with its first key, and opens with any.
type keyring []hostKey

func newKeyring(keys [][]byte) (keyring, error) {
	if len(keys) == 0 {
		return nil, errors.New("redisstore: encrypted stores need an encryption key of 32 random bytes")
	}
	var ring keyring
	for i, key := range keys {
		if len(key) != keyBytes {
			return nil, fmt.Errorf("redisstore: encryption key %d has %d bytes, and needs %d", i+1, len(key), keyBytes)
		}
		if bytes.Count(key, key[:1]) == keyBytes {
			return nil, fmt.Errorf("redisstore: encryption key %d repeats one byte; it must be random", i+1)
		}
		id, err := hkdf.Key(sha256.New, key, nil, "mcpmoor/1 key id", keyIDBytes)
		if err != nil {
			return nil, err
		}
		ring = append(ring, hostKey{id, bytes.Clone(key)})
	}
	return ring, nil
}

func (k hostKey) cipher(redisKey string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, k.secret, nil, "mcpmoor/1 login "+redisKey, keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (r keyring) seal(redisKey string, value []byte) ([]byte, error) {
	aead, err := r[0].cipher(redisKey)
	if err != nil {
		return nil, err
	}
	return aead.Seal(withHeader(r[0].id), nil, value, nil), nil
}

func (r keyring) open(redisKey string, stored []byte) ([]byte, error) {
	data, err := payload(stored)
	if err != nil {
		return nil, err
	}
	if len(data) < keyIDBytes {
		return nil, errDamaged
	}
	for _, key := range r {
		if sealed, ok := bytes.CutPrefix(data, key.id); ok {
			aead, err := key.cipher(redisKey)
			if err != nil {
				return nil, err
			}
			value, err := aead.Open(nil, nil, sealed, nil)
			if err != nil {
				return nil, errDamaged
			}
			return value, nil
		}
	}
	return nil, ErrUnknownKey
}

// current reports whether stored was sealed with the first key.
func (r keyring) current(stored []byte) bool { return bytes.HasPrefix(stored, withHeader(r[0].id)) }
