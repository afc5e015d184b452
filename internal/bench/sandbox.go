package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox"
)

// sandboxCost starts and calls the same server with and without a sandbox, in
// turns. The confined one may write to this repository, so its guards count too.
func sandboxCost(ctx context.Context, r *report) error {
	const starts, callsPerStart = 41, 5
	e, err := newEndpoint("stdio", 0)
	if err != nil {
		return err
	}
	homes, err := os.MkdirTemp("", "mcpmoor-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(homes)
	m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Sandbox: sandbox.Launcher(&sandbox.Options{Dir: homes})})
	defer m.Close()

	policies := [2]*mcpruntime.SandboxPolicy{nil, {Workspace: "../..", AllowWrite: []string{"."}}}
	var startTimes, callTimes [2][]time.Duration
	for round := range starts {
		var sessions [2]*mcpruntime.Session
		for turn := range policies {
			i, server := (round+turn)%2, e.declare("s")
			server.Required, server.Stdio.Sandbox = true, policies[i]
			began := time.Now()
			sessions[i], err = m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}})
			if errors.Is(err, confine.ErrUnavailable) {
				r.expect(false, "the sandbox was not measured: %v", err)
				return nil
			} else if err != nil {
				return err
			}
			startTimes[i] = append(startTimes[i], time.Since(began))
		}
		for turn := range 2 * callsPerStart {
			i := (round + turn) % 2
			took, err := timeSmallCalls(ctx, sessions[i])
			if err != nil {
				return err
			}
			callTimes[i] = append(callTimes[i], took)
		}
		if err := errors.Join(sessions[0].Close(), sessions[1].Close()); err != nil {
			return err
		}
	}
	added, slower := median(startTimes[1])-median(startTimes[0]), 100*(medianRatio(callTimes[1], callTimes[0])-1)
	fmt.Printf("The sandbox adds %v to a start of %v (at most 30ms), and %.1f%% to a call of %v (at most 5%%)\n",
		rounded(added), rounded(median(startTimes[0])), slower, rounded(median(callTimes[0])))
	r.expect(added <= 30*time.Millisecond, "the sandbox adds %v to a start", added)
	r.expect(slower <= 5, "the sandbox adds %.1f%% to a call", slower)
	return nil
}

// timeSmallCalls returns the mean time of a few calls.
func timeSmallCalls(ctx context.Context, s *mcpruntime.Session) (time.Duration, error) {
	const calls = 100
	began := time.Now()
	for range calls {
		res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__s__forecast", Arguments: json.RawMessage(smallArguments)})
		if err != nil {
			return 0, err
		}
		if got := firstText(res.Full); got != smallText {
			return 0, fmt.Errorf("wrong result: %.80q", got)
		}
	}
	return time.Since(began) / calls, nil
}
