package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// fastAnswerer returns a modern server that does next to no work.
func fastAnswerer() func(b, request []byte) []byte {
	line := `a "quoted" line of text with a tab	and some non-ASCII, é and 世界, in it.` + "\n"
	large := ts.Text(strings.Repeat(line, 1<<20/len(line)))
	return func(b, request []byte) []byte {
		id, result := rawjson.Get(request, "id"), `{"content":[{"type":"text","text":"ok"}]}`
		switch {
		case id == nil:
			return b
		case bytes.Contains(request, []byte(methodDiscover)):
			result = `{"supportedVersions":["` + ts.Modern + `"],"capabilities":{"tools":{}}}`
		case bytes.Contains(request, []byte(`"large"`)):
			result = large
		}
		b = append(append(b, `{"jsonrpc":"2.0","id":`...), id...)
		return append(append(append(b, `,"result":`...), result...), "}\n"...)
	}
}

func serveFast(*ts.Server) {
	answer, in := fastAnswerer(), bufio.NewReaderSize(os.Stdin, 1<<16)
	for out := []byte{}; ; {
		line, err := in.ReadSlice('\n')
		if err != nil {
			os.Exit(0)
		}
		if out = answer(out, line); in.Buffered() == 0 {
			_, _ = os.Stdout.Write(out)
			out = out[:0]
		}
	}
}

// slotConn puts go-sdk's ClientSession over our stdio transport, and leaves each
// raw result in a slot that the call's context carries.
type slotConn struct {
	stdio   *transport.Stdio
	replies chan jsonrpc.Message
	slots   sync.Map
}

type slotKey struct{}

func (c *slotConn) Connect(context.Context) (mcp.Connection, error) { return c, nil }
func (c *slotConn) SessionID() string                               { return "" }
func (c *slotConn) Close() error                                    { c.stdio.Close(); return nil }
func (c *slotConn) Misframed(_, _ string)                           {}
func (c *slotConn) Stream(transport.StreamEvent)                    {}
func (c *slotConn) Ended(*Error)                                    { close(c.replies) }

func (c *slotConn) Receive(msg transport.Message, _ *transport.Outgoing) {
	n := transport.ParseID(msg.ID)
	if slot, ok := c.slots.LoadAndDelete(n); ok {
		*slot.(*json.RawMessage), msg.Result = msg.Result, []byte("{}")
	}
	id, _ := jsonrpc.MakeID(float64(n))
	c.replies <- &jsonrpc.Response{ID: id, Result: msg.Result}
}

func (c *slotConn) Read(context.Context) (jsonrpc.Message, error) {
	if msg, ok := <-c.replies; ok {
		return msg, nil
	}
	return nil, io.EOF
}

func (c *slotConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	req := msg.(*jsonrpc.Request)
	id := req.ID.Raw().(int64)
	if slot := ctx.Value(slotKey{}); slot != nil {
		c.slots.Store(id, slot)
	}
	data, err := new(dialect).encode(id, &Request{Method: req.Method, Params: req.Params})
	if err != nil {
		return err
	}
	return orNil(c.stdio.Send(ctx, &transport.Outgoing{ID: id, Data: data}))
}

type caller func(ctx context.Context, name string) error

const benchArguments = `{"city":"Paris","days":3}`

func sdkCaller(b *testing.B, t mcp.Transport, raw bool) caller {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(b.Context(), t, nil)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = session.Close() })
	return func(ctx context.Context, name string) error {
		if raw {
			ctx = context.WithValue(ctx, slotKey{}, new(json.RawMessage))
		}
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(benchArguments)})
		return err
	}
}

func ourCaller(b *testing.B, cfg *Config) caller {
	c := dial(b, cfg)
	requests := map[string]*Request{"small": tool("small", benchArguments), "large": tool("large", benchArguments)}
	return func(ctx context.Context, name string) error {
		_, err := c.Call(ctx, requests[name])
		return err
	}
}

// BenchmarkCall compares Call with bare go-sdk, which also decodes the result,
// and with go-sdk's session over our transport, which does not.
func BenchmarkCall(b *testing.B) {
	child, answer := ts.NewChild(b, "fast"), fastAnswerer()
	url := serve(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer(nil, request))
	}))
	rt := NewHTTPTransport()
	b.Cleanup(rt.CloseIdleConnections)
	bare, err := child.Launch(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(bare.Stop)
	slotted, err := child.Launch(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	conn := &slotConn{replies: make(chan jsonrpc.Message, 64)}
	conn.stdio = transport.NewStdio(slotted, transport.Options{Handler: conn, Logger: slog.New(slog.DiscardHandler)})

	clients := []struct {
		name string
		call caller
	}{
		{"stdio/go-sdk", sdkCaller(b, &mcp.IOTransport{Reader: bare.Stdout.(io.ReadCloser), Writer: bare.Stdin}, false)},
		{"stdio/sdk-session", sdkCaller(b, conn, true)},
		{"stdio/Call", ourCaller(b, &Config{Launch: child.Launch})},
		{"http/go-sdk", sdkCaller(b, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: rt}}, false)},
		{"http/Call", ourCaller(b, &Config{URL: url, RoundTripper: rt})},
	}
	for _, load := range []struct {
		name, tool string
		width      int
	}{{"small", "small", 1}, {"x32", "small", 32}, {"1MiB", "large", 1}} {
		for _, c := range clients {
			b.Run(load.name+"/"+c.name, func(b *testing.B) {
				b.ReportAllocs()
				var started atomic.Int64
				var wg sync.WaitGroup
				for range load.width {
					wg.Go(func() {
						for started.Add(1) <= int64(b.N) {
							if err := c.call(b.Context(), load.tool); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				wg.Wait()
			})
		}
	}
}
