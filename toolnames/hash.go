package toolnames

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
)

// A hash is written as "_" and ten characters. It has no a, e, i or o and starts
// with a letter, so that words, dates and numbers do not look like one.
const (
	hashAlphabet = "bcdfghjklmnpqrstuvwxyz0123456789"
	hashLen      = 1 + 10
	minHashed    = 1 + hashLen // the shortest part that has a hash
)

// digest hashes an ID. An attempt above zero gives another value after a collision.
func digest(id ID, attempt int) uint64 {
	b := make([]byte, 0, 256)
	for _, field := range [...]string{id.Server, id.ConnectorID, id.ConnectorName, id.Tool} {
		b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
	}
	sum := sha256.Sum256(binary.AppendUvarint(b, uint64(attempt)))
	return binary.BigEndian.Uint64(sum[:])
}

// withHash cuts stem so that it fits in room together with 49 bits of sum.
func withHash(stem string, room int, sum uint64) string {
	hash := [hashLen]byte{'_', hashAlphabet[sum>>60]}
	for i := 2; i < hashLen; i++ {
		hash[i] = hashAlphabet[sum&31]
		sum >>= 5
	}
	return strings.TrimRight(stem[:min(len(stem), room-hashLen)], "_") + string(hash[:])
}

// endsLikeHash reports whether withHash could have returned s.
func endsLikeHash(s string) bool {
	if len(s) < hashLen {
		return false
	}
	s = s[len(s)-hashLen:]
	return s[0] == '_' && strings.IndexByte(hashAlphabet[:16], s[1]) >= 0 && strings.TrimLeft(s[2:], hashAlphabet) == ""
}
