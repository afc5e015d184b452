package mcpruntime

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
)

type digest [sha256.Size]byte

func (d digest) String() string { return hex.EncodeToString(d[:]) }

// digester gathers values for a digest. Each is prefixed by its length, so
// different sequences never give the same bytes.
type digester []byte

func (d *digester) add(values ...string) {
	for _, v := range values {
		*d = append(binary.AppendUvarint(*d, uint64(len(v))), v...)
	}
}

func (d *digester) addInt(n uint64) { *d = binary.AppendUvarint(*d, n) }

func (d *digester) addBool(values ...bool) {
	for _, v := range values {
		d.add(strconv.FormatBool(v))
	}
}

// addList tells a nil list from an empty one.
func (d *digester) addList(values []string) {
	d.addBool(values == nil)
	d.addInt(uint64(len(values)))
	d.add(values...)
}

func (d digester) sum() digest { return sha256.Sum256(d) }

// connKey finds a connection in the pool.
type connKey struct {
	identity digest
	tenant   string
	global   bool
	session  uint64 // the root Session's serial, or 0 for a shared connection
}

// address digests where a server is, which is what an approval is bound to.
// Credentials are left out, so rotating one revokes nothing. It is part of
// stored approvals: changing it needs a migration.
func (s *Server) address() digest {
	var d digester
	switch {
	case s.Stdio != nil:
		dir := s.Stdio.Dir
		if env := s.Stdio.Environment; !filepath.IsAbs(dir) && (env == "" || env == "local") {
			dir, _ = filepath.Abs(dir) // The same command in another project may be another server.
		}
		d.add("stdio", s.Stdio.Command, dir, s.Stdio.Environment)
		d.add(s.Stdio.Args...)
	case s.HTTP != nil:
		d.add("http", s.HTTP.URL)
	default:
		d.add("custom", s.Identity)
	}
	return d.sum()
}

// identity digests everything that makes two connections interchangeable.
func (s *Server) identity(hello *handshake) digest {
	d := make(digester, 0, 512)
	address := s.address()
	d.add(string(address[:]), s.Name, s.Identity, s.ProtocolVersion, s.LogLevel, string(hello.capabilities), string(hello.roots))
	if s.Stdio != nil {
		d.addList(s.Stdio.Unset)
		for _, name := range slices.Sorted(maps.Keys(s.Stdio.Env)) {
			d.add(name, s.Stdio.Env[name])
		}
	}
	if h := s.HTTP; h != nil {
		d.add(string(h.Kind), h.OAuth.Digest())
		d.addBool(h.RoundTripper != nil, h.Token != nil, h.HeaderFunc != nil)
		for _, name := range slices.Sorted(maps.Keys(h.Header)) {
			d.add(name)
			d.addList(h.Header[name])
		}
	}
	return d.sum()
}
