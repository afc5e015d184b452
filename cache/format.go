package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// An entry's file holds, in order:
//
//	magic     8 bytes, the last of which is the format's version
//	written   8 bytes, big-endian nanoseconds since 1970
//	checksum  32 bytes, SHA-256 of the key's digest, magic, written and value
//	value
//
// The key is in the checksum so that a file under another's name is a miss.
const (
	magic     = "mcpmoor\x01"
	stampLen  = len(magic) + 8
	headerLen = stampLen + sha256.Size
)

// A keyDigest stands in for a key, which may be long, secret, or no file name.
type keyDigest [sha256.Size]byte

func digestKey(key string) keyDigest { return sha256.Sum256([]byte(key)) }

func encodeEntry(key keyDigest, written time.Time, value []byte) []byte {
	data := append(make([]byte, 0, entrySize(value)), magic...)
	data = binary.BigEndian.AppendUint64(data, uint64(written.UnixNano()))
	data = append(data, checksum(key, data, value)...)
	return append(data, value...)
}

func decodeEntry(key keyDigest, data []byte) (written time.Time, value []byte, ok bool) {
	if len(data) < headerLen || string(data[:len(magic)]) != magic {
		return time.Time{}, nil, false
	}
	value = data[headerLen:]
	if !bytes.Equal(data[stampLen:headerLen], checksum(key, data[:stampLen], value)) {
		return time.Time{}, nil, false
	}
	return time.Unix(0, int64(binary.BigEndian.Uint64(data[len(magic):]))), value, true
}

func checksum(key keyDigest, stamp, value []byte) []byte {
	h := sha256.New()
	h.Write(key[:])
	h.Write(stamp)
	h.Write(value)
	return h.Sum(nil)
}
