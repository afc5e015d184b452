package codemode

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strconv"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/workers"
)

// ToolName is the name of the tool that runs scripts.
const ToolName = "run_code"

// Options configures a [Runner]. Nil means the defaults, and a negative field counts as zero.
type Options struct {
	// MaxWorkers caps the worker processes, and so the scripts that compute at once.
	// Zero means twice GOMAXPROCS, and at least 4.
	MaxWorkers int
	// MaxWorkersPerTenant keeps the Sessions of one [mcpruntime.SessionOptions.Tenant] from
	// taking them all. Zero means three quarters of them, so a host with one tenant may want more.
	MaxWorkersPerTenant int
	// QueueTimeout bounds a script's wait for a worker, after which it fails. Zero means 10 minutes.
	QueueTimeout time.Duration
	// IdleTimeout is how long an unused worker is kept. Zero means 5 minutes.
	IdleTimeout time.Duration

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// ToolOptions configures the tool for one Session. Nil means the defaults.
type ToolOptions struct {
	// Exclusive shows the model this tool in place of the servers' tools, which its
	// scripts still reach. The host's own tools stay.
	Exclusive bool
	// DeclarationBytes is the budget for the TypeScript declarations in the tool's
	// description. Zero means 16 KiB, and a negative value none.
	DeclarationBytes int
	// Limits bounds each script.
	Limits Limits

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Limits bounds one script. A script that passes a limit fails, and the model is told
// which. A field that is not positive has its default.
type Limits struct {
	// ComputeTime is how long it may run by the wall clock, 30 s by default. The clock stops
	// while a tool, a person or a worker is awaited, but not for a timer alone.
	ComputeTime time.Duration
	// MemoryBytes is the engine's memory, 128 MiB by default.
	MemoryBytes int
	// Calls counts its tool calls, searches and requests for declarations, 1,000 by default.
	Calls int
	// ParallelCalls is how many of its calls run at once, 16 by default. More wait their turn.
	ParallelCalls int
	// CodeBytes is the size of its code, 256 KiB by default.
	CodeBytes int
	// ArgumentBytes is the size of the arguments of its unfinished calls, 16 MiB by default.
	ArgumentBytes int
	// OutputBytes is the text that it logs and returns, 1 MiB by default. The Session
	// then fits that to the model's budget, as it does any result.
	OutputBytes int
	// ImageBytes is the size of the images that it passes on, in base64, 16 MiB by default.
	ImageBytes int
	// RecordBytes is the size of the results that are kept for a replay, 16 MiB by
	// default. A script that has had more goes on, but fails if it has to pause. So
	// does one whose whole state is over 22 MiB.
	RecordBytes int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

func (l Limits) withDefaults() Limits {
	return Limits{
		ComputeTime: positiveOr(l.ComputeTime, 30*time.Second), MemoryBytes: positiveOr(l.MemoryBytes, 128<<20),
		Calls: positiveOr(l.Calls, 1000), ParallelCalls: positiveOr(l.ParallelCalls, 16),
		CodeBytes: positiveOr(l.CodeBytes, 256<<10), ArgumentBytes: positiveOr(l.ArgumentBytes, 16<<20),
		OutputBytes: positiveOr(l.OutputBytes, 1<<20), ImageBytes: positiveOr(l.ImageBytes, 16<<20),
		RecordBytes: positiveOr(l.RecordBytes, 16<<20),
	}
}

func positiveOr[T int | time.Duration](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}

// A Runner owns the worker processes, which any number of Sessions and tenants share.
// Make one with [NewRunner]. It is safe for concurrent use, and starts no worker until a
// script needs one.
type Runner struct {
	pool    *workers.Pool
	indexes indexCache
}

// NewRunner returns a Runner. Its workers end with [Runner.Close], or with the process.
func NewRunner(opts *Options) *Runner {
	if opts == nil {
		opts = &Options{}
	}
	total := positiveOr(opts.MaxWorkers, max(2*runtime.GOMAXPROCS(0), 4))
	return &Runner{pool: workers.NewPool(workers.Limits{
		Workers: total, WorkersPerTenant: positiveOr(opts.MaxWorkersPerTenant, max(total*3/4, 1)),
		QueueTimeout: positiveOr(opts.QueueTimeout, 10*time.Minute), IdleTimeout: positiveOr(opts.IdleTimeout, 5*time.Minute),
	})}
}

// Tool returns run_code, for [mcpruntime.SessionOptions.Tools]. It needs no approval of
// its own, since each call of a script is decided as if the model had made it. Any
// number of Sessions may share the value.
func (r *Runner) Tool(opts *ToolOptions) mcpruntime.HostTool {
	if opts == nil {
		opts = &ToolOptions{}
	}
	limits, budget := opts.Limits.withDefaults(), opts.DeclarationBytes
	if budget == 0 {
		budget = 16 << 10
	}
	return mcpruntime.HostTool{
		Name:        ToolName,
		Description: instructions,
		InputSchema: json.RawMessage(`{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}`),
		Settings:    mcpruntime.ToolSettings{Approval: mcpruntime.ApprovalApprove},
		Scripts: &mcpruntime.ScriptOptions{
			Exclusive:   opts.Exclusive,
			Describe:    func(tools []mcpruntime.Tool) string { return declareAll(tools, budget) },
			DescribeKey: strconv.Itoa(budget),
		},
		Executor: mcpruntime.ToolExecutorFunc(func(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			if call.Session() == nil {
				return nil, errors.New("codemode: the tool must be called through a Session")
			}
			return newScript(r, &limits, call).run(ctx)
		}),
	}
}

// Close stops the scripts that are running, whose calls return [mcpruntime.ErrClosed],
// and waits until every worker has gone. A second call is harmless.
func (r *Runner) Close() { r.pool.Close() }
