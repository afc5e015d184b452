package rules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A Lock holds each tool's definition and each server's instructions, as somebody
// reviewed them. As a [mcpruntime.Guard] it withholds whatever is new or changed.
// It says nothing of the host's own tools. It never changes, and any number of
// Sessions can share it.
type Lock struct {
	id      string
	servers map[string]lockedServer
}

type lockedServer struct {
	instructions string
	// tools holds the definitions by name, each as stableJSON spells it.
	tools map[string]string
}

func newLock(servers map[string]lockedServer) *Lock {
	var id digest.Builder
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server := servers[name]
		id.Add(name, server.instructions)
		id.AddInt(uint64(len(server.tools)))
		for _, tool := range slices.Sorted(maps.Keys(server.tools)) {
			id.Add(tool, server.tools[tool])
		}
	}
	return &Lock{id: "lock/" + id.Sum().String(), servers: servers}
}

// LiveLock asks each of the Session's servers for its tools, and returns a lock
// of all that they list, whatever filters and guards make of it. It never uses
// the cache, and fails if a server that is not disabled cannot give its whole list.
func LiveLock(ctx context.Context, s *mcpruntime.Session) (*Lock, error) {
	wanted := slices.DeleteFunc(s.Status(), func(st mcpruntime.ServerStatus) bool { return st.State == mcpruntime.StateDisabled })
	errs := make([]error, len(wanted))
	var wg sync.WaitGroup
	for i, st := range wanted {
		wg.Go(func() { errs[i] = s.RefreshTools(ctx, st.Name) })
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("a lock needs every server's tools: %w", err)
	}

	listings, servers := s.Listings(), map[string]lockedServer{}
	for _, st := range wanted {
		i := slices.IndexFunc(listings, func(l mcpruntime.Listing) bool { return l.Server == st.Name })
		if i < 0 || !listings[i].Complete {
			return nil, fmt.Errorf("a lock needs every server's tools: server %q gave only some of its own", st.Name)
		}
		servers[st.Name] = lockedFrom(&listings[i])
	}
	return newLock(servers), nil
}

func lockedFrom(listing *mcpruntime.Listing) lockedServer {
	server := lockedServer{instructions: listing.Instructions, tools: make(map[string]string, len(listing.Tools))}
	for _, tool := range listing.Tools {
		server.tools[tool.Name] = stableJSON(tool.Definition)
	}
	return server
}

// ID digests the lock's content.
func (l *Lock) ID() string { return l.id }

// Screen withholds the tools and the instructions that are not in the lock as they are.
func (l *Lock) Screen(listing *mcpruntime.Listing) mcpruntime.Screening {
	screening := mcpruntime.Screening{Withheld: map[string]mcpruntime.Ruling{}}
	for _, c := range l.withheld(listing) {
		if c.Tool == "" {
			screening.WithholdInstructions = true
			continue
		}
		reason := "the tool has changed since the lock was written"
		if c.Locked == "" {
			reason = "the tool is new since the lock was written"
		}
		screening.Withheld[c.Tool] = mcpruntime.Ruling{Decision: Deny, Rule: "the lock", Reason: reason}
	}
	return screening
}

// Problems names what is withheld, and quotes none of it.
func (l *Lock) Problems(listings []mcpruntime.Listing) []mcpruntime.Problem {
	var problems []mcpruntime.Problem
	for i := range listings {
		for _, c := range l.withheld(&listings[i]) {
			problems = append(problems, mcpruntime.Problem{Server: c.Server, Err: fmt.Errorf("%s; withheld until the lock is updated", c.headline())})
		}
	}
	return problems
}

// withheld leaves out what a server no longer has, since that cannot reach the model.
func (l *Lock) withheld(listing *mcpruntime.Listing) []Change {
	if listing.Server == "" {
		return nil
	}
	changes := l.servers[listing.Server].diff(listing.Server, lockedFrom(listing))
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Live == "" })
}
