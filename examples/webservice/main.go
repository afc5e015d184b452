// Webservice is a small MCP host for many users. Its page shows each server's
// state, calls tools, renders approvals and forms, and signs in with OAuth. A call
// pauses where it needs the person, so any replica can serve any request.
//
//	go run ./examples/webservice
//
// That runs alone, on embedded demo servers. Replicas share a Redis, a key and
// the first one's demo servers:
//
//	export WEBSERVICE_KEYS=$(openssl rand -hex 32)
//	go run ./examples/webservice -redis redis://127.0.0.1:6379 -demo-addr 127.0.0.1:8090
//	go run ./examples/webservice -redis redis://127.0.0.1:6379 -demo-url http://127.0.0.1:8090 -addr 127.0.0.1:8081
//
// Its user sign-in is a demo: every browser is let in as a new, anonymous user.
// Replace users.go with your own authentication before anyone else can reach it.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/webservice/internal/demo"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

type settings struct {
	addr, url, redis, callsRedis, keys, demoAddr, demoURL string
}

func main() {
	set := settings{keys: os.Getenv("WEBSERVICE_KEYS")}
	flag.StringVar(&set.addr, "addr", "127.0.0.1:8080", "address to listen on")
	flag.StringVar(&set.url, "url", "", "the service's `URL` as browsers see it (default: that of -addr)")
	flag.StringVar(&set.redis, "redis", "", "`URL` of the Redis that replicas share; needs WEBSERVICE_KEYS (default: keep everything in memory)")
	flag.StringVar(&set.callsRedis, "calls-redis", "", "`URL` of another Redis for calls and their results, so that they cannot crowd out logins (default: that of -redis)")
	flag.StringVar(&set.demoAddr, "demo-addr", "127.0.0.1:0", "address for the embedded demo servers")
	flag.StringVar(&set.demoURL, "demo-url", "", "use the demo servers at this `URL`, and embed none")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := run(ctx, set, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
		fmt.Fprintln(os.Stderr, "webservice:", err)
		os.Exit(1)
	}
}

// declare returns every user's servers. They keep no state between calls, so a
// user's conversations can share connections. The public ones need no login, so
// all users can.
func declare(demoURL string) []mcpruntime.Server {
	return []mcpruntime.Server{
		{Name: "account", HTTP: &mcpruntime.HTTP{URL: demoURL + "/account"}, Sharing: mcpruntime.PerTenant},
		{Name: "bistro", HTTP: &mcpruntime.HTTP{URL: demoURL + "/bistro"}, Sharing: mcpruntime.Global},
		{Name: "notebook", HTTP: &mcpruntime.HTTP{URL: demoURL + "/notebook"}, Sharing: mcpruntime.Global},
		{Name: "prankster", HTTP: &mcpruntime.HTTP{URL: demoURL + "/prankster"}, Sharing: mcpruntime.Global},
	}
}

func run(ctx context.Context, set settings, log *slog.Logger) error {
	stores, err := openStores(set, log)
	if err != nil {
		return err
	}
	defer stores.close()

	if set.demoURL == "" {
		listener, err := net.Listen("tcp", set.demoAddr)
		if err != nil {
			return err
		}
		set.demoURL = "http://" + listener.Addr().String()
		servers, _ := serve(listener, demo.New(set.demoURL))
		defer servers.Close()
	}
	listener, err := net.Listen("tcp", set.addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	public, err := url.Parse(cmp.Or(set.url, "http://"+listener.Addr().String()))
	if err != nil || public.Scheme != "http" && public.Scheme != "https" || public.Host == "" || len(public.Path) > 1 {
		return errors.New("-url must be an http or https URL without a path, such as https://app.example.com")
	}

	h, err := newHost(declare(set.demoURL), stores, log)
	if err != nil {
		return err
	}
	web, failed := serve(listener, newSite(h, public))
	log.Info("listening", "url", public, "addr", listener.Addr(), "demo", set.demoURL)
	log.Warn("user sign-in is a demo: every browser is let in")

	sweep := time.NewTicker(time.Minute)
	defer sweep.Stop()
	for err == nil && ctx.Err() == nil {
		select {
		case now := <-sweep.C:
			h.closeIdle(now)
		case err = <-failed:
		case <-ctx.Done():
		}
	}

	drain, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if web.Shutdown(drain) != nil {
		web.Close()
	}
	h.shutdown(drain)
	return err
}

func serve(listener net.Listener, handler http.Handler) (*http.Server, <-chan error) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	return server, failed
}
