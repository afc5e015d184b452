package proxy_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A modern client that drops a question tells nobody.
func TestAScriptsUnansweredApprovalHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := mcpruntime.HostTool{Name: "script", ReadOnly: true, Scripts: &mcpruntime.ScriptOptions{}, Executor: mcpruntime.ToolExecutorFunc(func(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			return call.Session().CallTool(ctx, &mcpruntime.Call{Server: "s", Tool: "act"})
		})}
		opts := &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{inMemory(t, "s", &testserver.Server{})}, Tools: []mcpruntime.HostTool{script}}
		c := newFront(t, opts, nil).stdio(modern, answersAll)
		contains(t, c.once("tools/call", `{"name":"script"}`), `Allow \"s\" to run \"act\"?`)
		began := time.Now()
		contains(t, c.call("script", `{}`), "done")
		equal(t, "the delay", time.Since(began), 0)
	})
}
