package mcpruntime

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/proc"
)

// A host's processes and transports run on our goroutines, where a panic would
// end the program. These wrappers make it cost one connection.

// fromHost is callHost for a function that returns a value.
func fromHost[T any](logger *slog.Logger, what string, f func() (T, error)) (value T, err error) {
	err = callHost(logger, what, func() (err error) {
		value, err = f()
		return err
	})
	return value, err
}

const hostProcess, hostTransport = "the Launcher's Process", "the server's Transport"

// guardProcess leaves files as they are: they cannot panic, and the transport
// has faster and surer ways with them.
func guardProcess(logger *slog.Logger, p *Process) *proc.Process {
	wait, stop := p.Wait, p.Stop
	guarded := &proc.Process{
		Stdin: p.Stdin, Stdout: guardReader(logger, p.Stdout), Stderr: guardReader(logger, p.Stderr),
		Wait: func() error { return callHost(logger, hostProcess, wait) },
		Stop: func() { _ = callHost(logger, hostProcess, func() error { stop(); return nil }) },
	}
	if _, ok := p.Stdin.(*os.File); !ok {
		guarded.Stdin = guardedWriter{logger, p.Stdin}
	}
	return guarded
}

func guardReader(logger *slog.Logger, r io.Reader) io.Reader {
	if _, ok := r.(*os.File); ok || r == nil {
		return r
	}
	return guardedReader{logger, r}
}

type guardedReader struct {
	logger *slog.Logger
	r      io.Reader
}

func (g guardedReader) Read(p []byte) (int, error) {
	return fromHost(g.logger, hostProcess, func() (int, error) { return g.r.Read(p) })
}

type guardedWriter struct {
	logger *slog.Logger
	w      io.WriteCloser
}

func (g guardedWriter) Write(p []byte) (int, error) {
	return fromHost(g.logger, hostProcess, func() (int, error) { return g.w.Write(p) })
}

func (g guardedWriter) Close() error { return callHost(g.logger, hostProcess, g.w.Close) }

// guardTransport leaves go-sdk's HTTP transport recognisable, since the client
// puts its own in that one's place.
func guardTransport(logger *slog.Logger, t mcp.Transport) mcp.Transport {
	if _, ok := t.(*mcp.StreamableClientTransport); ok {
		return t
	}
	return guardedTransport{logger, t}
}

type guardedTransport struct {
	logger *slog.Logger
	t      mcp.Transport
}

func (g guardedTransport) Connect(ctx context.Context) (mcp.Connection, error) {
	conn, err := fromHost(g.logger, hostTransport, func() (mcp.Connection, error) { return g.t.Connect(ctx) })
	return guardedConnection{conn, g.logger}, err
}

type guardedConnection struct {
	mcp.Connection
	logger *slog.Logger
}

func (g guardedConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	return fromHost(g.logger, hostTransport, func() (jsonrpc.Message, error) { return g.Connection.Read(ctx) })
}

func (g guardedConnection) Write(ctx context.Context, msg jsonrpc.Message) error {
	return callHost(g.logger, hostTransport, func() error { return g.Connection.Write(ctx, msg) })
}

func (g guardedConnection) Close() error {
	return callHost(g.logger, hostTransport, func() error { return g.Connection.Close() })
}

// guardedRoundTripper is for one that runs a host's code, or reads its token store.
type guardedRoundTripper struct {
	logger *slog.Logger
	what   string
	next   http.RoundTripper
}

func (g guardedRoundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	return fromHost(g.logger, g.what, func() (*http.Response, error) { return g.next.RoundTrip(req) })
}
