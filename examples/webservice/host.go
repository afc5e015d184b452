package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/otelmcp"
	"github.com/mcpmoor/mcpmoor/oauth"
)

const (
	maxConversations = 1000
	maxIdle          = 30 * time.Minute
)

// A host has the process's one Manager, and a conversation for each active user.
type host struct {
	servers   []mcpruntime.Server
	stores    *stores
	telemetry *otelmcp.Telemetry
	logins    *oauth.Client
	manager   *mcpruntime.Manager
	log       *slog.Logger
	runner    *runner

	mu            sync.Mutex
	conversations map[string]*conversation // by tenant
}

func newHost(servers []mcpruntime.Server, stores *stores, log *slog.Logger) (*host, error) {
	telemetry, err := otelmcp.New(nil) // It is silent until the program sets OpenTelemetry's providers.
	if err != nil {
		return nil, err
	}
	h := &host{
		servers: servers, stores: stores, telemetry: telemetry, log: log,
		runner: &runner{log: log}, conversations: map[string]*conversation{},
	}
	h.logins = oauth.NewClient(&oauth.Options{Store: stores.tokens, ClientName: "mcpmoor web service", Logger: log})
	h.manager = mcpruntime.NewManager(telemetry.Manager(&mcpruntime.ManagerOptions{
		Cache:  stores.cache,
		OAuth:  h.logins,
		Admit:  h.admit,
		Limits: mcpruntime.Limits{Connections: 2 * maxConversations, TenantConnections: 8, MessageBytes: 4 << 20},
		Logger: log,
	}))
	return h, nil
}

// admit lets no process start, and only listed URLs be dialled. It matters from
// the day that users can declare servers of their own.
func (h *host) admit(_ context.Context, req *mcpruntime.AdmitRequest) error {
	listed := func(s mcpruntime.Server) bool { return s.HTTP.URL == req.Server.HTTP.URL }
	if req.Server.HTTP == nil || !slices.ContainsFunc(h.servers, listed) {
		return errors.New("this service does not allow that server")
	}
	return nil
}

// conversationOf finds or starts a user's conversation.
func (h *host) conversationOf(ctx context.Context, tenant string) (*conversation, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.conversations[tenant]
	if c == nil {
		if len(h.conversations) >= maxConversations {
			return nil, errFull
		}
		c = &conversation{calls: callLog{h.stores.calls, tenant}, runner: h.runner}
		// No server is Required, so this does not wait.
		session, err := h.manager.NewSession(ctx, h.telemetry.Session(&mcpruntime.SessionOptions{
			Tenant:    tenant,
			Servers:   h.servers,
			Approvals: h.stores.approvals,
			Pauses:    &mcpruntime.PauseOptions{Store: h.stores.pauses},
			Prompter:  elicitation.ReviewerFunc(c.calls.askLive),
			Sink:      mcpruntime.SinkFunc(h.logFailedServer),
		}))
		if err != nil {
			return nil, err
		}
		c.Session, h.conversations[tenant] = session, c
	}
	c.used = time.Now()
	return c, nil
}

// logFailedServer gives the operator the cause, which the page leaves out.
func (h *host) logFailedServer(e mcpruntime.Event) {
	if e.Kind == mcpruntime.EventServerState && e.Status.State == mcpruntime.StateFailed {
		h.log.Warn("a server failed", "server", e.Server, "error", e.Status.Err)
	}
}

// closeIdle ends the conversations whose page has gone. Their calls, logins and
// approvals stay in the stores.
func (h *host) closeIdle(now time.Time) {
	var idle []*conversation
	h.mu.Lock()
	for tenant, c := range h.conversations {
		if now.Sub(c.used) > maxIdle {
			idle = append(idle, c)
			delete(h.conversations, tenant)
		}
	}
	h.mu.Unlock()
	for _, c := range idle {
		if err := c.Close(); err != nil {
			h.log.Warn("closing an idle conversation", "error", err)
		}
	}
}

// shutdown waits for the calls that are running, and then for tokens to be saved.
// Paused calls hold nothing, and wait for another replica. Stop serving first.
func (h *host) shutdown(ctx context.Context) {
	cancelCalls := context.AfterFunc(ctx, func() {
		h.log.Warn("cancelling the calls that are still running")
		_ = h.manager.Close() // The second Close, below, reports.
	})
	h.runner.running.Wait()
	cancelCalls()
	if err := h.manager.Close(); err != nil {
		h.log.Warn("closing the servers", "error", err)
	}
	if err := h.logins.Close(); err != nil {
		h.log.Warn("closing the logins", "error", err)
	}
	stats := h.manager.Stats()
	h.log.Info("stopped", "calls", stats.Calls, "failed", stats.FailedCalls, "dials", stats.Dials)
}
