package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// warmCache times a new Manager to a full catalog of 10 npm servers, with an
// empty cache and with a full one. The servers start in both cases.
func warmCache(ctx context.Context, r *report) error {
	modules, err := filepath.Abs(filepath.Join("..", "e2e", "interop", "node_modules"))
	if err == nil {
		_, err = os.Stat(modules)
	}
	if err != nil {
		r.expect(false, "the warm cache was not measured; run 'npm install --no-package-lock' in internal/e2e/interop (%v)", err)
		return nil
	}
	dir, err := os.MkdirTemp("", "mcpmoor-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var servers []mcpruntime.Server
	for i := range 10 {
		kind := []string{"filesystem", "memory", "everything"}[i%3]
		args := []string{filepath.Join(modules, "@modelcontextprotocol", "server-"+kind, "dist", "index.js")}
		if kind == "filesystem" {
			args = append(args, dir)
		}
		servers = append(servers, mcpruntime.Server{Name: fmt.Sprint(kind, i), Stdio: &mcpruntime.Stdio{Command: filepath.Join(modules, ".bin", "node"), Args: args}})
	}

	var cold, warm []time.Duration
	for round := range 3 {
		store := cache.NewDir(filepath.Join(dir, fmt.Sprint("cache", round)), nil)
		for _, times := range []*[]time.Duration{&cold, &warm} {
			took, err := timeToCatalog(ctx, store, servers)
			if err != nil {
				return err
			}
			*times = append(*times, took)
		}
	}
	ratio := medianRatio(cold, warm)
	fmt.Printf("A full catalog of 10 npm servers: %v cold, %v with a warm cache: %.0fx (at least 50)\n", rounded(median(cold)), rounded(median(warm)), ratio)
	r.expect(ratio >= 50, "a warm cache is %.0fx faster than a cold start", ratio)
	return nil
}

func timeToCatalog(ctx context.Context, store cache.Store, servers []mcpruntime.Server) (time.Duration, error) {
	began := time.Now()
	m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Cache: store})
	defer m.Close()
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: servers})
	if err != nil {
		return 0, err
	}
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return 0, err
	}
	listed := map[string]bool{}
	for _, tool := range catalog.All() {
		listed[tool.Server] = true
	}
	if len(listed) != len(servers) {
		return 0, fmt.Errorf("only %d servers have tools: %v", len(listed), catalog.Problems())
	}
	return time.Since(began), nil
}
