package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"weak"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// tenantSessions opens a Session for each of 200 tenants, with a Global server of
// 1,000 tools and the tenant's own of 12. Each has searched once.
func tenantSessions(ctx context.Context, r *report) error {
	const sessions, ownTools = 200, 12
	big, err := newEndpoint("stdio", listTools-fixedTools)
	if err != nil {
		return err
	}
	small, err := newEndpoint("http", ownTools-fixedTools)
	if err != nil {
		return err
	}
	defer small.stop()
	dialect, err := provider.Named("openai-strict")
	if err != nil {
		return err
	}
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	global, own := big.declare("global"), small.declare("own")
	global.Sharing, own.Sharing = mcpruntime.Global, mcpruntime.PerTenant
	open := func(i int) error {
		s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
			Tenant: fmt.Sprint("tenant", i), Servers: []mcpruntime.Server{global, own}, Dialect: dialect, Sink: mcpruntime.SinkFunc(func(mcpruntime.Event) {}),
		})
		if err != nil {
			return err
		}
		found, err := s.Search(ctx, "archive an invoice", 8)
		if status := s.Status(); err == nil && (len(found) != 8 || status[0].Tools != listTools || status[1].Tools != ownTools) {
			err = fmt.Errorf("search found %d tools, of servers %+v", len(found), status)
		}
		return err
	}

	if err := open(0); err != nil {
		return err
	}
	before := memory()
	for i := range sessions {
		if err := open(i + 1); err != nil {
			return err
		}
	}
	each := float64(memory().HeapAlloc-before.HeapAlloc) / sessions / 1024
	fmt.Printf("A tenant's idle Session, with 1,000 Global tools and 12 of its own: %.1f KiB of heap (at most 64)\n", each)
	r.expect(each <= 64, "a tenant's idle Session holds %.1f KiB", each)
	return nil
}

// closedSessions counts the closed Sessions that stay reachable. Each was the
// first to call a shared connection, which is still open.
func closedSessions(ctx context.Context, r *report) error {
	const sessions = 400
	e, err := newEndpoint("http", 0)
	if err != nil {
		return err
	}
	defer e.stop()
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	server := e.declare("s")
	server.Sharing = mcpruntime.PerTenant
	var closed []weak.Pointer[mcpruntime.Session]
	for i := range sessions {
		s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Tenant: fmt.Sprint("tenant", i), Servers: []mcpruntime.Server{server}})
		if err != nil {
			return err
		}
		res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__s__forecast", Arguments: []byte(smallArguments)})
		if err != nil {
			return err
		}
		if err := errors.Join(res.Err, s.Close()); err != nil {
			return err
		}
		closed = append(closed, weak.Make(s))
	}
	runtime.GC()
	runtime.GC()
	reachable := 0
	for _, s := range closed {
		if s.Value() != nil {
			reachable++
		}
	}
	open := m.Stats().Connections
	fmt.Printf("Closed Sessions that %d shared connections keep reachable: %d of %d\n", open, reachable, sessions)
	r.expect(reachable == 0 && open == sessions, "%d closed Sessions are reachable, with %d connections open", reachable, open)
	return nil
}
