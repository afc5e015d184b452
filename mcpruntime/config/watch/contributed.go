package watch

import (
	"context"
	"maps"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// settingsOf leaves out the files that a Config keeps for contributed servers,
// which cannot be compared. restrictAlike compares their effect.
func settingsOf(c *config.Config) config.Config {
	return config.Config{HostGuards: c.HostGuards, Problems: c.Problems, OAuth: c.OAuth, Gateway: c.Gateway}
}

// restrictAlike reports whether two readings do the same to the contributed
// servers among those in force. It does not call the host's contributors.
func restrictAlike(ctx context.Context, a, b *config.Config, inForce []mcpruntime.Server) bool {
	var plain config.Contribution
	for _, s := range inForce {
		if s.Source.Contributor != "" {
			plain.Set = append(plain.Set, mcpruntime.Server{Name: s.Name, Stdio: s.Stdio, HTTP: s.HTTP})
		}
	}
	restrict := func(c *config.Config) servers {
		contribute := func(context.Context) (config.Contribution, error) { return plain, nil }
		with, _ := c.WithServers(nil, nil).With(ctx, config.Contributor{ID: "watch", Contribute: contribute}) // It cannot fail.
		return byName(with.Servers)
	}
	return maps.EqualFunc(restrict(a), restrict(b), same)
}
