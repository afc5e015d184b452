package pool

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/proc"
)

// A host's processes and transports run on our goroutines, where a panic would
// end the program. These wrappers make it cost one connection.

const hostProcess, hostTransport = "the Launcher's Process", "the server's Transport"

// GuardProcess guards a host's process. It leaves files as they are: they cannot panic,
// and the transport has faster and surer ways with them.
func GuardProcess(guard callback.Guard, p proc.Process) *proc.Process {
	guarded := &proc.Process{
		Stdin: p.Stdin, Stdout: guardReader(guard, p.Stdout), Stderr: guardReader(guard, p.Stderr),
		Wait: func() error { return guard.Run(hostProcess, p.Wait) },
		Stop: func() { _ = guard.Run(hostProcess, func() error { p.Stop(); return nil }) },
	}
	if _, ok := p.Stdin.(*os.File); !ok {
		guarded.Stdin = guardedWriter{guard, p.Stdin}
	}
	return guarded
}

func guardReader(guard callback.Guard, r io.Reader) io.Reader {
	if _, ok := r.(*os.File); ok || r == nil {
		return r
	}
	return guardedReader{guard, r}
}

type guardedReader struct {
	guard callback.Guard
	r     io.Reader
}

func (g guardedReader) Read(p []byte) (int, error) {
	return callback.Value(g.guard, hostProcess, func() (int, error) { return g.r.Read(p) })
}

type guardedWriter struct {
	guard callback.Guard
	w     io.WriteCloser
}

func (g guardedWriter) Write(p []byte) (int, error) {
	return callback.Value(g.guard, hostProcess, func() (int, error) { return g.w.Write(p) })
}

func (g guardedWriter) Close() error { return g.guard.Run(hostProcess, g.w.Close) }

// GuardTransport gets a host's transport from open, and guards it. It leaves go-sdk's HTTP
// transport recognisable, since the client puts its own in that one's place.
func GuardTransport(ctx context.Context, guard callback.Guard, open func(context.Context) (mcp.Transport, error)) (mcp.Transport, error) {
	t, err := callback.Value(guard, "the server's Transport function", func() (mcp.Transport, error) { return open(ctx) })
	if err == nil && t == nil {
		err = errors.New("its Transport function returned nil")
	}
	if _, ok := t.(*mcp.StreamableClientTransport); ok || err != nil {
		return t, err
	}
	return guardedTransport{guard, t}, nil
}

type guardedTransport struct {
	guard callback.Guard
	t     mcp.Transport
}

func (g guardedTransport) Connect(ctx context.Context) (mcp.Connection, error) {
	conn, err := callback.Value(g.guard, hostTransport, func() (mcp.Connection, error) { return g.t.Connect(ctx) })
	return guardedConnection{conn, g.guard}, err
}

type guardedConnection struct {
	mcp.Connection
	guard callback.Guard
}

func (g guardedConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	return callback.Value(g.guard, hostTransport, func() (jsonrpc.Message, error) { return g.Connection.Read(ctx) })
}

func (g guardedConnection) Write(ctx context.Context, msg jsonrpc.Message) error {
	return g.guard.Run(hostTransport, func() error { return g.Connection.Write(ctx, msg) })
}

func (g guardedConnection) Close() error {
	return g.guard.Run(hostTransport, func() error { return g.Connection.Close() })
}
