package mcpruntime_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func TestClientIdentityReachesTheServer(t *testing.T) {
	backend := &testserver.Server{}
	m := newManager(t, &mcpruntime.ManagerOptions{ClientName: "my-agent", ClientVersion: "7.1"})
	newSession(t, m, trusting(asRequired(remote(t, backend))))
	if hello := backend.Noted("handshakes")[0]; !strings.Contains(hello, `"my-agent"`) || !strings.Contains(hello, `"7.1"`) {
		t.Errorf("initialize = %s", hello)
	}
}

func TestLauncherWrapsLaunching(t *testing.T) {
	server, _ := child(t, "legacy")
	server.Stdio.Environment = "sandbox"
	errorSays(t, open(t, server).WaitForServer(soon(t), "srv"), `"sandbox"`, "Launcher")

	m := newManager(t, &mcpruntime.ManagerOptions{Launcher: func(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
		if req.Tenant == "" {
			return &mcpruntime.Process{}, nil
		}
		req.Args, req.Environment = append(req.Args, req.Tenant, req.Server, req.Environment), ""
		p, err := mcpruntime.LaunchLocal(ctx, req)
		if err == nil { // A remote environment's streams are not files.
			p.Stdin, p.Stdout, p.Stderr = struct{ io.WriteCloser }{p.Stdin}, io.MultiReader(p.Stdout), nil
		}
		return p, err
	}})
	s, _ := openAs(t, m, "acme", server)
	noError(t, s.Reconnect(soon(t), "srv"))
	sameList(t, "arguments", infoOf(t, s, "srv").Args, "acme", "srv", "sandbox")
	errorSays(t, newSession(t, m, trusting(server)).WaitForServer(soon(t), "srv"), "without Stdin")
}

func TestAdmitVetoesLaunchesDialsAndLogins(t *testing.T) {
	local, c := child(t, "legacy")
	backend, forbidden := &testserver.Server{}, errors.New("not on this plan")
	web := named("web", remote(t, backend))
	m := newManager(t, &mcpruntime.ManagerOptions{Admit: func(_ context.Context, req *mcpruntime.AdmitRequest) error {
		if req.Tenant == "paying" && req.Server.Name == "srv" {
			return nil
		}
		return forbidden
	}})
	s, _ := openAs(t, m, "trial", local, web)
	failWith(t, forbidden, s, "echo", "")
	for _, err := range []error{s.WaitForServer(soon(t), "web"), s.Login(soon(t), "web", nil)} {
		if !errors.Is(err, forbidden) || !errors.Is(err, mcpruntime.ErrUnavailable) {
			t.Errorf("error = %v", err)
		}
	}
	notedTimes(t, c.Notes, "pids", 0)
	notedTimes(t, backend.Notes, "http", 0)
	s, _ = openAs(t, m, "paying", local)
	echoes(t, s, "srv")
}

// panicPoint panics at one place, until it is disabled.
type panicPoint struct {
	at       string
	disabled atomic.Bool
	panicked atomic.Bool
}

func (m *panicPoint) reach(place string) {
	if place == m.at && !m.disabled.Load() {
		m.panicked.Store(true)
		panic("a bug in the host's " + place)
	}
}

type panickingCache struct {
	cache.Store
	*panicPoint
}

func (c panickingCache) Get(ctx context.Context, key string) ([]byte, error) {
	c.reach("cache read")
	return c.Store.Get(ctx, key)
}

func (c panickingCache) Put(ctx context.Context, key string, value []byte) error {
	c.reach("cache write")
	return c.Store.Put(ctx, key, value)
}

type panickingTokens struct {
	oauth.Store
	*panicPoint
}

func (s panickingTokens) Load(ctx context.Context, key string) ([]byte, error) {
	s.reach("token store")
	return s.Store.Load(ctx, key)
}

type panickingNetwork struct {
	*http.Transport
	*panicPoint
}

func (n panickingNetwork) RoundTrip(req *http.Request) (*http.Response, error) {
	n.reach("RoundTripper")
	return n.Transport.RoundTrip(req)
}

type panickingTransport struct {
	mcp.Transport
	mcp.Connection
	*panicPoint
}

func (c panickingTransport) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	c.reach("Connect")
	c.Connection, err = c.Transport.Connect(ctx)
	return c, err
}

func (c panickingTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	c.reach("Read")
	return c.Connection.Read(ctx)
}

func (c panickingTransport) Write(ctx context.Context, msg jsonrpc.Message) error {
	c.reach("Write")
	return c.Connection.Write(ctx, msg)
}

type panickingStreams struct {
	io.Reader
	io.WriteCloser
	*panicPoint
}

func (s panickingStreams) Read(p []byte) (int, error) { s.reach("Stdout"); return s.Reader.Read(p) }
func (s panickingStreams) Write(p []byte) (int, error) {
	s.reach("Stdin")
	return s.WriteCloser.Write(p)
}

func (m *panicPoint) launch(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
	m.reach("Launcher")
	p, err := mcpruntime.LaunchLocal(ctx, req)
	if err != nil {
		return nil, err
	}
	streams := panickingStreams{p.Stdout, p.Stdin, m}
	return &mcpruntime.Process{
		Stdin: streams, Stdout: streams,
		Wait: func() error { m.reach("Wait"); return p.Wait() },
		Stop: func() { p.Stop(); m.reach("Stop") },
	}, nil
}

func (m *panicPoint) server(t *testing.T, kind string) mcpruntime.Server {
	switch kind {
	case "stdio":
		server, _ := child(t, "legacy")
		return server
	case "http":
		server := remote(t, &testserver.Server{})
		server.HTTP.HeaderFunc = func(context.Context) (http.Header, error) { m.reach("HeaderFunc"); return nil, nil }
		if m.at == "Token" {
			server.HTTP.Token = func(context.Context) (string, error) { m.reach("Token"); return "t", nil }
		}
		return server
	}
	backend, _ := inMemory()
	server := backend.Declare("srv")
	dial := server.Transport
	server.Transport = func(ctx context.Context) (mcp.Transport, error) {
		m.reach("Transport")
		transport, err := dial(ctx)
		t.Cleanup(backend.Drop)
		return panickingTransport{Transport: transport, panicPoint: m}, err
	}
	return server
}

func TestPanicInHostCodeLeavesTheManagerUsable(t *testing.T) {
	for kind, places := range map[string][]string{
		"stdio":  {"Launcher", "Stdin", "Stdout", "Wait", "Stop"},
		"http":   {"RoundTripper", "Token", "HeaderFunc", "token store"},
		"custom": {"Transport", "Connect", "Read", "Write", "Admit", "cache read", "cache write", "sink", "Manager's sink"},
	} {
		for _, place := range places {
			t.Run(place, func(t *testing.T) {
				t.Parallel()
				bug, network := &panicPoint{at: place}, new(http.Transport)
				logins := oauth.NewClient(&oauth.Options{Store: panickingTokens{oauth.NewMemoryStore(), bug}})
				t.Cleanup(func() { logins.Close(); network.CloseIdleConnections() })
				opts := trusting(bug.server(t, kind))
				opts.Sink = mcpruntime.SinkFunc(func(mcpruntime.Event) { bug.reach("sink") })
				s := newSession(t, newManager(t, &mcpruntime.ManagerOptions{
					Launcher: bug.launch, RoundTripper: panickingNetwork{network, bug}, Cache: panickingCache{cache.NewMemory(nil), bug}, OAuth: logins,
					Admit: func(context.Context, *mcpruntime.AdmitRequest) error { bug.reach("Admit"); return nil },
					Sink:  mcpruntime.SinkFunc(func(mcpruntime.Event) { bug.reach("Manager's sink") }),
				}), opts)
				if res := callTool(t, s, "srv", "echo", ""); res.Err == nil && place == "Stop" {
					noError(t, s.Reconnect(soon(t), "srv"))
				}
				until(t, "it has panicked", bug.panicked.Load)
				bug.disabled.Store(true)
				noError(t, s.Reconnect(soon(t), "srv"))
				echoes(t, s, "srv")
			})
		}
	}
}
