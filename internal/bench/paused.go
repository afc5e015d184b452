package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/cache/redisstore"
	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// pausedCalls leaves 100,000 calls waiting for approval in Redis. Their Sessions,
// one for each of 100 tenants, stay open.
func pausedCalls(ctx context.Context, r *report) error {
	const tenants, each = 100, 1000
	client, stop, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer stop()
	shared, err := redisstore.New(client, &redisstore.Options{Timeout: time.Minute})
	if err != nil {
		return err
	}
	store, err := shared.Pauses([]byte(rand.Text() + rand.Text())[:32])
	if err != nil {
		return err
	}
	e, err := newEndpoint("stdio", 0)
	if err != nil {
		return err
	}
	server := e.declare("s")
	server.Sharing, server.Approval = mcpruntime.Global, mcpruntime.ApprovalPrompt
	m := mcpruntime.NewManager(nil)
	defer m.Close()

	sessions := make([]*mcpruntime.Session, tenants)
	for i := range sessions {
		if sessions[i], err = m.NewSession(ctx, &mcpruntime.SessionOptions{
			Tenant: fmt.Sprint("tenant", i), Servers: []mcpruntime.Server{server}, Pauses: &mcpruntime.PauseOptions{Store: store, MaxPerTenant: each + 1},
		}); err != nil {
			return err
		}
	}
	var last *mcpruntime.PausedCall
	pauseInEach := func(calls int) error {
		for _, s := range sessions {
			for range calls {
				res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__s__forecast", Arguments: []byte(smallArguments), Pause: true})
				if err != nil {
					return err
				}
				if last = res.Paused; last == nil {
					return fmt.Errorf("a call did not pause: %s", res.Text())
				}
			}
		}
		return nil
	}
	if err := pauseInEach(1); err != nil { // It connects, and builds the catalogs.
		return err
	}
	before, goroutines, began := memory(), runtime.NumGoroutine(), time.Now()
	if err := pauseInEach(each); err != nil {
		return err
	}
	took := time.Since(began) / (tenants * each)
	grown, started := (int64(memory().HeapAlloc)-int64(before.HeapAlloc))>>10, runtime.NumGoroutine()-goroutines

	s := sessions[tenants-1]
	waiting, err := s.PausedCalls(ctx)
	if err != nil || len(waiting) != each+1 {
		return errors.Join(fmt.Errorf("a tenant has %d paused calls", len(waiting)), err)
	}
	res, err := s.Resume(ctx, &mcpruntime.Resumption{ID: last.ID, Answers: map[string]elicitation.Response{last.Questions[0].ID: {Action: elicitation.Accept}}})
	if err != nil {
		return err
	}
	fmt.Printf("paused calls: 100,000 in Redis change the heap by %+d KiB and the goroutines by %+d; %v to pause each\n", grown, started, took)
	r.expect(grown <= 256 && started <= 0, "paused calls: the heap grew by %d KiB and the goroutines by %d, and the target is 256 KiB and none", grown, started)
	return res.Err
}

// startRedis runs a redis-server that keeps nothing on disk, on a socket of its own.
func startRedis(ctx context.Context) (client *redis.Client, stop func(), err error) {
	dir, err := os.MkdirTemp("", "redis")
	if err != nil {
		return nil, nil, err
	}
	socket := filepath.Join(dir, "socket")
	cmd := exec.CommandContext(ctx, "redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("this case needs redis-server on PATH: %w", err), os.Remove(dir))
	}
	client = redis.NewClient(&redis.Options{Network: "unix", Addr: socket, ContextTimeoutEnabled: true})
	stop = func() {
		_ = errors.Join(client.Close(), cmd.Process.Kill(), cmd.Wait(), os.RemoveAll(dir))
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(strings.ToLower(lines.Text()), "ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, out) }()
			return client, stop, nil
		}
	}
	stop()
	return nil, nil, errors.New("redis-server exited before it was ready")
}
