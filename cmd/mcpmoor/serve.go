package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
)

// serveFlags are the flags of serve.
type serveFlags struct {
	address, tokenEnv  string
	hosts, origins     []string
	plainNames, search bool
	idleTimeout        time.Duration
}

func (f *flags) forServe(set *flag.FlagSet) {
	s := &f.serving
	set.StringVar(&s.address, "http", "", "Serve streamable HTTP at /mcp on `ADDRESS`, such as 127.0.0.1:8080, in place of stdio")
	set.StringVar(&s.tokenEnv, "token-env", "", "Demand the value of `VARIABLE` as a bearer token. An address beyond loopback needs it")
	repeated(set, &s.hosts, "allow-host", "Also serve requests for the host `NAME`, as behind a reverse proxy. Repeatable")
	repeated(set, &s.origins, "allow-origin", "Let the pages of `ORIGIN` call, such as https://app.example. Repeatable")
	set.DurationVar(&s.idleTimeout, "idle-timeout", 0, "End an HTTP client's servers after `DURATION` without a request (default 10m)")
	set.BoolVar(&s.plainNames, "plain-names", false, "Leave tools and prompts their own names; of two alike, the first server's wins")
	set.BoolVar(&s.search, "search", false, "List search_tools and call_tool in place of the servers' tools")
}

// proxyOptions returns what the flags say of the proxy itself.
func (a *app) proxyOptions() (*proxy.Options, error) {
	s := &a.serving
	token := strings.TrimSpace(os.Getenv(s.tokenEnv))
	switch {
	case s.address == "" && (s.tokenEnv != "" || s.hosts != nil || s.origins != nil || s.idleTimeout != 0):
		return nil, usagef("--token-env, --allow-host, --allow-origin and --idle-timeout need --http")
	case s.tokenEnv != "" && token == "":
		return nil, usagef("the variable that --token-env names is unset or empty")
	case s.search && a.codeMode:
		return nil, usagef("use --search or --code-mode, not both: a script can search")
	case s.idleTimeout < 0:
		return nil, usagef("--idle-timeout is negative")
	}
	return &proxy.Options{
		Version: version(), PlainNames: s.plainNames || a.direct != nil, Search: s.search, Advise: a.adviseClient,
		Token: token, Hosts: s.hosts, Origins: s.origins, IdleTimeout: s.idleTimeout,
		Logger: slog.New(slog.NewTextHandler(a.stderr, nil)),
	}, nil
}

func (a *app) serve(ctx context.Context, _ []string) error {
	opts, err := a.proxyOptions()
	if err != nil {
		return err
	}
	cfg, err := a.loadForServing(ctx)
	if err != nil {
		return err
	}
	base, err := a.setUp(cfg, true)
	if err != nil {
		return err
	}
	defer base.close()
	base.options.Sink = mcpruntime.SinkFunc(a.noteRefusal)
	opts.Session = func(context.Context, *proxy.Caller) (*mcpruntime.SessionOptions, error) { return base.options, nil }
	p, err := proxy.New(base.manager, opts)
	if err != nil {
		return usageError{err} // It refuses only options that came from flags.
	}
	defer p.Close()
	if a.serving.address != "" {
		return a.serveHTTP(ctx, p, opts.Token != "")
	}
	if a.stdinTTY {
		a.notef("serving MCP on standard input, for a client that runs this command; see --http")
	}
	return p.ServeStdio(ctx, a.stdin, a.stdout)
}

// loadForServing asks the person nothing where standard input is the client's.
func (a *app) loadForServing(ctx context.Context) (cfg *config.Config, err error) {
	if a.serving.address != "" {
		cfg, err = a.loadForUse(ctx)
	} else if cfg, err = a.load(ctx, nil); err == nil {
		a.suggestServers(cfg)
	}
	return cfg, err
}

// serveHTTP serves until it is interrupted.
func (a *app) serveHTTP(ctx context.Context, p *proxy.Proxy, hasToken bool) error {
	address, err := net.ResolveTCPAddr("tcp", a.serving.address)
	if err != nil {
		return usagef("--http takes HOST:PORT, such as 127.0.0.1:8080: %w", err)
	}
	if !address.IP.IsLoopback() && !hasToken {
		return usagef("other machines could reach %s; use a loopback address such as 127.0.0.1:%d, or pass --token-env", a.serving.address, address.Port)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", p)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	a.notef("serving at http://%s/mcp", reachableAt(listener))
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// reachableAt names loopback for a listener on every address, since no Host may be 0.0.0.0.
func reachableAt(listener *net.TCPListener) string {
	address := listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return fmt.Sprint("localhost:", address.Port)
	}
	return address.String()
}

// adviseClient tells the person behind a client what to run or change here.
func (a *app) adviseClient(_ context.Context, r *proxy.Refusal) string {
	if errors.Is(r.Err, mcpruntime.ErrDenied) {
		if r.Server == "" || a.direct != nil {
			return `This client cannot show a form. To allow the call, give "mcpmoor serve" the flag --yes.`
		}
		return fmt.Sprintf(`This client cannot show a form. To allow the tool, set approval_mode to "approve" under tools.%s of the server %q in mcpmoor's config, `+
			`or give "mcpmoor serve" the flag --yes. A rule that asks always needs a form.`, r.Tool, r.Server)
	}
	advice := a.advise(r.Err)
	if strings.HasPrefix(advice, "run: ") {
		return "To log in, " + advice
	}
	return advice
}
