package history

import (
	"maps"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

// The bounds on a Recorder. Together they keep every checkpoint under
// maxCheckpointBytes, even if JSON needs six bytes for each byte of text.
const (
	maxItemBytes   = 1024 // the text of one origin, turn id or found tool
	maxOrigins     = 64
	maxTurns       = 64
	maxSources     = 4096
	maxSourceBytes = 256 << 10 // all sources together
	maxFound       = 1024
	maxFoundBytes  = 128 << 10 // all found tools together
)

// A Recorder is the record of one conversation. It is safe for concurrent use.
type Recorder struct {
	tenant string
	parent *Recorder // set for a subagent's

	mu          sync.Mutex
	attribution sourceLog
	turns       []string // oldest first
	removed     []string // turns lately rolled back, whose calls may still be running
	origins     []Origin // oldest first
	found       []toolnames.ID
}

// NewRecorder returns the record of a new conversation. It will restore only
// checkpoints that were made for the same tenant.
func NewRecorder(tenant string) *Recorder { return &Recorder{tenant: tenant} }

// Subagent returns the record of a conversation that this one starts. Its forks
// and checkpoints hold this one's sources too, since those may have shaped its task.
func (r *Recorder) Subagent() *Recorder { return &Recorder{tenant: r.tenant, parent: r} }

// inherited returns the sources of all the Recorder's ancestors.
func (r *Recorder) inherited() (l sourceLog) {
	for p := r.parent; p != nil; p = p.parent {
		p.mu.Lock()
		l.include(&p.attribution)
		p.mu.Unlock()
	}
	return l
}

// ForkOptions say what a fork keeps. A nil *ForkOptions keeps everything.
type ForkOptions struct {
	// KeepTurns is how many of the latest turns the fork keeps, with their
	// origins. Zero or less keeps all.
	KeepTurns int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Fork returns an independent copy, for a conversation that branches from this
// one. Attribution is always copied whole, because the turns that are kept may
// repeat what earlier ones took in.
func (r *Recorder) Fork(opts *ForkOptions) *Recorder {
	inherited := r.inherited()
	r.mu.Lock()
	defer r.mu.Unlock()
	f := &Recorder{
		tenant:      r.tenant,
		attribution: r.attribution,
		turns:       slices.Clone(r.turns),
		origins:     slices.Clone(r.origins),
		found:       slices.Clone(r.found),
	}
	f.attribution.sources, f.attribution.index = slices.Clone(r.attribution.sources), maps.Clone(r.attribution.index)
	f.attribution.include(&inherited)
	if opts != nil && opts.KeepTurns > 0 {
		f.turns = f.turns[max(0, len(f.turns)-opts.KeepTurns):]
		f.origins = slices.DeleteFunc(f.origins, func(o Origin) bool { return !slices.Contains(f.turns, o.TurnID) })
	}
	return f
}

// AddFound notes tools that search has found. A repeat keeps its place. Past
// 1,024 tools or 128 KiB the oldest are dropped, and an ID of more than 1,024
// bytes, or not in UTF-8, is ignored.
func (r *Recorder) AddFound(ids ...toolnames.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		if !storable(idText(id)) || slices.Contains(r.found, id) {
			continue
		}
		r.found = appendBounded(r.found, id, maxFound)
	}
	bytes, drop := foundBytes(r.found), 0
	for ; bytes > maxFoundBytes; drop++ {
		bytes -= foundBytes(r.found[drop : drop+1])
	}
	r.found = slices.Delete(r.found, 0, drop)
}

// RemoveFound forgets tools that search has found, so that finding them again
// puts them last.
func (r *Recorder) RemoveFound(ids ...toolnames.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.found = slices.DeleteFunc(r.found, func(id toolnames.ID) bool { return slices.Contains(ids, id) })
}

// Found returns the tools that search has found, in the order of finding.
func (r *Recorder) Found() []toolnames.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.found)
}

func idText(id toolnames.ID) (int, bool) {
	return measure(id.Server, id.Tool, id.ConnectorID, id.ConnectorName)
}

func foundBytes(ids []toolnames.ID) (total int) {
	for _, id := range ids {
		total += len(id.Server) + len(id.Tool) + len(id.ConnectorID) + len(id.ConnectorName)
	}
	return total
}

// measure returns the total size of fields, and whether JSON can hold them unchanged.
func measure(fields ...string) (size int, valid bool) {
	valid = true
	for _, field := range fields {
		size += len(field)
		valid = valid && utf8.ValidString(field)
	}
	return size, valid
}

func storable(size int, valid bool) bool { return valid && size <= maxItemBytes }

// appendBounded appends v, first dropping the oldest element if s is full.
func appendBounded[T any](s []T, v T, limit int) []T {
	if len(s) >= limit {
		s = slices.Delete(s, 0, 1)
	}
	return append(s, v)
}
