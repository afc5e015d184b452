package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

// idleSessions opens 10,000 Sessions over 20 shared servers with 1,000 tools in
// all. Each has a sink, has taken its catalog and has made a call.
func idleSessions(ctx context.Context, r *report) error {
	const sessions, servers = 10_000, 20
	e, err := newEndpoint("stdio", listTools/servers-fixedTools)
	if err != nil {
		return err
	}
	var launches atomic.Int64
	m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{
		Launcher: func(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
			launches.Add(1)
			return mcpruntime.LaunchLocal(ctx, req)
		},
	})
	defer m.Close()
	open := func(i int) error {
		opts := &mcpruntime.SessionOptions{Tenant: fmt.Sprint("tenant", i), Sink: mcpruntime.SinkFunc(func(mcpruntime.Event) {})}
		for j := range servers {
			server := e.declare(fmt.Sprint("s", j))
			server.Sharing = mcpruntime.Global
			opts.Servers = append(opts.Servers, server)
		}
		s, err := m.NewSession(ctx, opts)
		if err != nil {
			return err
		}
		catalog, err := s.Catalog(ctx)
		if err != nil {
			return err
		}
		if i%1000 == 0 && len(catalog.All()) != listTools {
			return fmt.Errorf("the catalog has %d tools: %v", len(catalog.All()), catalog.Problems())
		}
		res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__s0__forecast", Arguments: []byte(smallArguments)})
		if err != nil {
			return err
		}
		return res.Err
	}

	if err := open(0); err != nil {
		return err
	}
	before, goroutines := memory(), runtime.NumGoroutine()
	for i := range sessions {
		if err := open(i + 1); err != nil {
			return err
		}
	}
	each := float64(memory().HeapAlloc-before.HeapAlloc) / sessions / 1024
	goroutines = runtime.NumGoroutine() - goroutines
	fmt.Printf("10,000 idle Sessions: %.1f KiB of heap each (at most 20), %d more goroutines, %d processes\n", each, goroutines, launches.Load())
	r.expect(each <= 20 && goroutines < servers && launches.Load() == servers, "idle Sessions: %.1f KiB each, %d goroutines, %d processes", each, goroutines, launches.Load())
	return nil
}

// catalogSize times a changed list from request to first search, with strict
// OpenAI schemas, and then an unchanged catalog.
func catalogSize(ctx context.Context, r *report) error {
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	dialect, err := provider.Named("openai-strict")
	if err != nil {
		return err
	}
	var sessions [2]*mcpruntime.Session
	for i, tools := range []int{1000, 10_000} {
		e, err := newEndpoint("stdio", tools-fixedTools)
		if err != nil {
			return err
		}
		if sessions[i], err = m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{e.declare("s")}, Dialect: dialect}); err != nil {
			return err
		}
	}

	var changed, unchanged [2][]time.Duration
	for range 7 {
		for i, s := range sessions {
			took, err := timeOp(1, func() error {
				if err := s.RefreshTools(ctx, "s"); err != nil {
					return err
				}
				found, err := s.Search(ctx, "archive an invoice", 8)
				if err == nil && len(found) != 8 {
					err = fmt.Errorf("search found %d tools", len(found))
				}
				return err
			})
			again, errAgain := timeOp(1, func() error { _, err := s.Catalog(ctx); return err })
			if err := errors.Join(err, errAgain); err != nil {
				return err
			}
			changed[i], unchanged[i] = append(changed[i], took), append(unchanged[i], again)
		}
	}
	growth, still := medianRatio(changed[1], changed[0]), medianRatio(unchanged[1], unchanged[0])
	fmt.Printf("Listing, naming, adapting and indexing: %v for 1,000 tools, %v for 10,000: %.1fx (at most 15)\n", rounded(median(changed[0])), rounded(median(changed[1])), growth)
	fmt.Printf("An unchanged catalog: %v for 1,000 tools, %v for 10,000\n", rounded(median(unchanged[0])), rounded(median(unchanged[1])))
	r.expect(growth <= 15, "10,000 tools take %.1fx the time of 1,000", growth)
	r.expect(still <= 2, "an unchanged catalog of 10,000 tools takes %.1fx the time of 1,000", still)
	return nil
}

func resultSize(ctx context.Context, r *report) error {
	e, err := newEndpoint("stdio", 0)
	if err != nil {
		return err
	}
	c, err := dialMcpmoor(ctx, e)
	if err != nil {
		return err
	}
	defer c.close()

	ops := [2]func(context.Context, *contender) error{calling("read", `{"mib":1}`, bigText(1)), calling("read", `{"mib":10}`, bigText(10))}
	var times [2][]time.Duration
	var allocated [2][]float64
	for range rounds {
		for i, op := range ops {
			calls, before := 0, memory()
			took, err := timeOp(1, func() error { calls++; return op(ctx, c) })
			if err != nil {
				return err
			}
			times[i], allocated[i] = append(times[i], took), append(allocated[i], float64(memory().TotalAlloc-before.TotalAlloc)/float64(calls)/(1<<20))
		}
	}
	slower, bigger := medianRatio(times[1], times[0]), median(allocated[1])/median(allocated[0])
	fmt.Printf("A 10 MiB result: %v and %.0f MiB allocated: %.1fx the time and %.1fx the memory of 1 MiB (at most 12)\n", rounded(median(times[1])), median(allocated[1]), slower, bigger)
	r.expect(slower <= 12 && bigger <= 12, "a 10 MiB result takes %.1fx the time and %.1fx the memory of 1 MiB", slower, bigger)
	return nil
}
