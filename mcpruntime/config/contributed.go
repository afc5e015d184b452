package config

import (
	"maps"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// fileRestrictions keeps the files that were read, to apply what they say
// outside their entries to the servers that contributors set.
type fileRestrictions struct {
	mu     sync.Mutex // Reading a file can add to its answers.
	loader loader
}

// apply returns a contributed server as the files restrict it, and notes in c what
// they did. One that has the name of an entry is restricted as that entry's file would be.
func (r *fileRestrictions) apply(server mcpruntime.Server, c *Config) mcpruntime.Server {
	if r == nil {
		return server
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.loader
	l.config = &Config{}
	server.Guards, server.BlockTools, server.Tools = slices.Clip(server.Guards), slices.Clip(server.BlockTools), maps.Clone(server.Tools)
	e := &entry{loader: &l, src: &source{origin: server.Source, contributed: true}, server: server}
	if d := l.winners[server.Name]; d != nil {
		e.src, e.line, e.local = d.src, d.Line, d.local
	}
	e.applyFileRestrictions()

	c.disabledBy[server.Name] = e.disabledBy
	for _, p := range l.config.Problems {
		if !slices.Contains(c.Problems, p) {
			c.Problems = append(c.Problems, p)
		}
	}
	return e.server
}
