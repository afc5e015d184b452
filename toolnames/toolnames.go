package toolnames

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

const (
	defaultPrefix = "mcp__"
	separator     = "__"
)

// An ID identifies a tool in its server's own terms.
type ID struct {
	// Server is the host's name for the server.
	Server string
	// Tool is the server's name for the tool.
	Tool string
	// ConnectorID and ConnectorName identify the app behind a gateway's tool.
	// Both are empty for an ordinary tool.
	ConnectorID, ConnectorName string
}

func (id ID) hasConnector() bool { return id.ConnectorID != "" || id.ConnectorName != "" }

func (id ID) compare(other ID) int {
	return cmp.Or(
		strings.Compare(id.Server, other.Server),
		strings.Compare(id.ConnectorID, other.ConnectorID),
		strings.Compare(id.ConnectorName, other.ConnectorName),
		strings.Compare(id.Tool, other.Tool),
	)
}

// A Name is what a model calls a tool.
type Name struct {
	// Namespace names the server or connector, with the prefix, for providers
	// that group tools.
	Namespace string
	// Name names the tool within Namespace.
	Name string

	flat string // empty means the two parts joined by "__"
}

// String returns the one-piece name, for providers that have no namespaces. It is
// the two parts joined by "__", except that [SchemeCodex] trims the underscores
// where they meet and adds a hash if two tools would be alike.
func (n Name) String() string {
	switch {
	case n.flat != "":
		return n.flat
	case n.Namespace == "":
		return n.Name
	}
	return n.Namespace + separator + n.Name
}

// A Scheme is a set of naming rules. More may be added.
type Scheme string

const (
	// SchemeStable is the default. A name depends on its own ID alone. It
	// adds a short hash only to a part that lost something in spelling, could
	// be read two ways, or is too long.
	SchemeStable Scheme = "stable"
	// SchemeCodex gives the namespaces and names that Codex gives. These depend
	// on which other tools are present.
	SchemeCodex Scheme = "codex"
)

// A Normalizer turns IDs into Names. The zero value gives names of the form
// mcp__server__tool that match ^[A-Za-z][A-Za-z0-9_-]{0,63}$.
type Normalizer struct {
	// Scheme selects the rules. Empty means SchemeStable.
	Scheme Scheme
	// Prefix begins every namespace, exactly as given. Empty means "mcp__".
	Prefix string
	// NoPrefix leaves the prefix out.
	NoPrefix bool
	// MaxLength limits the one-piece name, in bytes. Zero means 64, or 128 with
	// SchemeCodex. It must be at least 26 more than the prefix's length.
	MaxLength int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Validate reports what is wrong with the settings, if anything.
func (n Normalizer) Validate() error {
	switch {
	case n.Scheme != "" && n.Scheme != SchemeStable && n.Scheme != SchemeCodex:
		return fmt.Errorf("toolnames: unknown scheme %q; use %q or %q", n.Scheme, SchemeStable, SchemeCodex)
	case n.NoPrefix && n.Prefix != "":
		return errors.New("toolnames: both Prefix and NoPrefix are set")
	case n.Prefix != "" && (!isLetter(n.Prefix[0]) || !allowed(n.Prefix)):
		return fmt.Errorf("toolnames: prefix %q must start with a letter and hold only ASCII letters, digits, _ and -", n.Prefix)
	}
	if least := len(n.prefix()) + 2*minHashed + len(separator); n.limit() < least {
		return fmt.Errorf("toolnames: MaxLength %d is too small for the prefix %q; it must be at least %d", n.limit(), n.prefix(), least)
	}
	return nil
}

// Names returns the name of each ID, in the same order. Equal IDs get equal
// names, distinct IDs get distinct one-piece names, and the order of ids does not
// matter. A Normalizer that fails [Normalizer.Validate] acts as the zero one.
func (n Normalizer) Names(ids []ID) []Name {
	if n.Validate() != nil {
		n = Normalizer{}
	}
	if n.Scheme == SchemeCodex {
		return codexNames(ids, n.prefix(), n.limit())
	}
	return stable{prefix: n.prefix(), limit: n.limit(), digest: digest}.names(ids)
}

func (n Normalizer) prefix() string {
	if n.NoPrefix {
		return ""
	}
	return cmp.Or(n.Prefix, defaultPrefix)
}

func (n Normalizer) limit() int {
	if n.Scheme == SchemeCodex {
		return cmp.Or(n.MaxLength, 128)
	}
	return cmp.Or(n.MaxLength, 64)
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func isAlnum(c byte) bool { return isLetter(c) || '0' <= c && c <= '9' }

// allowed reports whether every provider accepts the characters of s.
func allowed(s string) bool {
	for i := range len(s) {
		if c := s[i]; !isAlnum(c) && c != '_' && c != '-' {
			return false
		}
	}
	return true
}
