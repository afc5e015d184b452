package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// guards returns the Session's own guards. Each server carries the rules that are about it.
func (a *app) guards(cfg *config.Config) ([]mcpruntime.Guard, error) {
	if a.lockFile == "" {
		return cfg.HostGuards, nil
	}
	lock, err := rules.ReadLock(a.lockFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, configError{errors.Join(err, errors.New("to write it, run: "+a.commandLine("lock", "--lock", a.lockFile)))}
	}
	if err != nil {
		return nil, configError{err}
	}
	return append(slices.Clip(cfg.HostGuards), lock), nil
}

// dryRunJSON is what would happen to a call.
type dryRunJSON struct {
	Decision  mcpruntime.Decision `json:"decision"`
	Why       string              `json:"why"`
	Rule      string              `json:"rule,omitempty"`
	Reason    string              `json:"reason,omitempty"`
	Arguments json.RawMessage     `json:"arguments,omitempty"`
}

func (a *app) printDryRun(ctx context.Context, h *host, call *mcpruntime.Call) error {
	x, err := h.Explain(ctx, call)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(dryRunJSON{x.Decision, x.Why, x.Ruling.Rule, x.Ruling.Reason, x.Arguments})
	}
	a.printf("%s: %s", x.Decision, x.Why)
	return nil
}

// noteWithheld says which rule keeps each tool out of the catalog. The lock's are among the problems.
func (a *app) noteWithheld(h *host) {
	for _, listing := range h.Listings() {
		i := slices.IndexFunc(h.config.Servers, func(s mcpruntime.Server) bool { return s.Name == listing.Server })
		for _, guard := range h.config.Servers[i].Guards {
			withheld := guard.Screen(&listing).Withheld
			for _, tool := range slices.Sorted(maps.Keys(withheld)) {
				a.notef("server %q: tool %q is left out by %s", listing.Server, tool, withheld[tool].Rule)
			}
		}
	}
}

// ruleProblems returns what can be told of the rules without starting a server.
func ruleProblems(cfg *config.Config) (problems []string) {
	var listings []mcpruntime.Listing
	guards := map[string]mcpruntime.Guard{}
	for _, server := range cfg.Servers {
		listings = append(listings, mcpruntime.Listing{Server: server.Name})
		for _, guard := range server.Guards {
			guards[guard.ID()] = guard
		}
	}
	for _, id := range slices.Sorted(maps.Keys(guards)) {
		for _, p := range guards[id].Problems(listings) {
			problems = append(problems, p.Err.Error())
		}
	}
	return problems
}
