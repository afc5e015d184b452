// Package digest makes SHA-256 digests of sequences of values. The ids of stored
// approvals are made with it, so its encoding cannot change without a migration.
package digest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
)

// Sum is a digest.
type Sum [sha256.Size]byte

// Of digests bytes as they are.
func Of(data []byte) Sum { return sha256.Sum256(data) }

// String returns 64 hexadecimal digits.
func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// Builder gathers values for a digest. Each is prefixed by its length, so
// different sequences never give the same bytes.
type Builder []byte

// Add adds strings.
func (b *Builder) Add(values ...string) {
	for _, v := range values {
		*b = append(binary.AppendUvarint(*b, uint64(len(v))), v...)
	}
}

// AddInt adds a number.
func (b *Builder) AddInt(n uint64) { *b = binary.AppendUvarint(*b, n) }

// AddBool adds booleans.
func (b *Builder) AddBool(values ...bool) {
	for _, v := range values {
		b.Add(strconv.FormatBool(v))
	}
}

// AddList adds a list, and tells a nil one from an empty one.
func (b *Builder) AddList(values []string) {
	b.AddBool(values == nil)
	b.AddInt(uint64(len(values)))
	b.Add(values...)
}

// Sum returns the digest of what was added.
func (b Builder) Sum() Sum { return Of(b) }
