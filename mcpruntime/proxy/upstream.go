package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// upstream is the servers of a conversation: their states, their names for the client,
// and the words for their failures. Until open returns, only report and changed work.
type upstream struct {
	ctx    context.Context // the conversation's
	opts   *Options
	logger *slog.Logger
	opened time.Time

	session        *mcpruntime.Session
	sessionOptions *mcpruntime.SessionOptions

	changed  wait.Broadcast // of the catalog, or a server's state
	reported stringSet
}

func newUpstream(ctx context.Context, opts *Options, of caller) *upstream {
	u := &upstream{ctx: ctx, opts: opts, logger: opts.Logger, opened: time.Now()}
	if of.id != "" {
		u.logger = u.logger.With("caller", of.id)
	}
	return u
}

// open starts the Session. A required server that only needs a login does not stop
// that, since it is through the Session that the client learns how to log in.
func (u *upstream) open(m *mcpruntime.Manager, o *mcpruntime.SessionOptions) (err error) {
	u.sessionOptions = o
	u.session, err = m.NewSession(u.ctx, o)
	failed, ok := errors.AsType[*mcpruntime.RequiredError](err)
	if !ok || slices.ContainsFunc(failed.Servers, func(s mcpruntime.ServerStatus) bool { return !needsLogin(s) }) {
		return err
	}
	for _, s := range failed.Servers {
		u.declaration(s.Name).Required = false
	}
	u.session, err = m.NewSession(u.ctx, o)
	return err
}

func needsLogin(s mcpruntime.ServerStatus) bool {
	return s.State == mcpruntime.StateAuthenticationRequired
}

// declaration returns nil if there is no such server.
func (u *upstream) declaration(server string) *mcpruntime.Server {
	for i := range u.sessionOptions.Servers {
		if s := &u.sessionOptions.Servers[i]; s.Name == server {
			return s
		}
	}
	return nil
}

// status returns a server's status, or the zero one.
func (u *upstream) status(server string) mcpruntime.ServerStatus {
	for _, status := range u.session.Status() {
		if status.Name == server {
			return status
		}
	}
	return mcpruntime.ServerStatus{}
}

// offering returns the servers that have a capability, or may turn out to.
func (u *upstream) offering(capability string) []mcpruntime.ServerStatus {
	return slices.DeleteFunc(u.session.Status(), func(s mcpruntime.ServerStatus) bool {
		return s.State == mcpruntime.StateDisabled || s.Capabilities != nil && rawjson.Get(s.Capabilities, capability) == nil
	})
}

// waitUntil waits for a condition on the catalog or the servers, until ctx or the
// conversation ends.
func (u *upstream) waitUntil(ctx context.Context, done func() bool) {
	for {
		changed := u.changed.Changed()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		case <-u.ctx.Done():
			return
		}
	}
}

// waitWhileYoung is waitUntil, for no longer than until the conversation has an age.
func (u *upstream) waitWhileYoung(ctx context.Context, age time.Duration, done func() bool) {
	ctx, cancel := context.WithDeadline(ctx, u.opened.Add(age))
	defer cancel()
	u.waitUntil(ctx, done)
}

func (u *upstream) rootsChanged() {
	if u.sessionOptions.Roots == nil {
		_ = u.session.SetRoots(nil) // It fails only once the Session has closed.
	}
}

// relaysRounds reports whether a server's rounds may go to the client whole. Under a
// policy that declines questions, the Session must see each.
func (u *upstream) relaysRounds(r *request, server string) bool {
	s := u.declaration(server)
	if !r.hasRounds() || s == nil || u.sessionOptions.Sampler != nil || u.sessionOptions.Roots != nil {
		return false
	}
	policy := u.session.Policy()
	return !*cmp.Or(s.Policy.NeverAsk, &policy.NeverAsk) && !*cmp.Or(s.Policy.NoElicitation, &policy.NoElicitation)
}

// qualify returns the name that a server's tool or prompt has for the client.
func (u *upstream) qualify(server, name string) toolnames.Name {
	return u.sessionOptions.Names.Names([]toolnames.ID{{Server: server, Tool: name}})[0]
}

// splitName returns the server with whose namespace a name begins, or "", and the rest.
func (u *upstream) splitName(name string) (server, rest string) {
	rest = name
	for _, s := range u.sessionOptions.Servers {
		for _, sample := range []string{"x", strings.Repeat("x", 128)} { // A long namespace is cut for a long name.
			if after, ok := strings.CutPrefix(name, u.qualify(s.Name, sample).Namespace+"__"); ok && len(after) < len(rest) {
				server, rest = s.Name, after
			}
		}
	}
	return server, rest
}

// report logs a problem once.
func (u *upstream) report(message, detail string) {
	if u.reported.add(detail) {
		u.logger.Warn(message, "detail", detail)
	}
}

// failure is the error of a request, other than a tool call, that a server did not answer well.
func (u *upstream) failure(ctx context.Context, r *request, server string, err error) error {
	if relayed := serverError(err, r.modern); relayed != nil {
		return relayed
	}
	if errors.Is(err, mcpruntime.ErrInvalidArguments) {
		return invalidParams("%v", err)
	}
	return errors.New(u.explain(ctx, server, "", err))
}

// explain words a failure, with what a person can do about it.
func (u *upstream) explain(ctx context.Context, server, tool string, err error) string {
	var advice string
	denied, _ := errors.AsType[*mcpruntime.DeniedError](err)
	switch {
	case errors.Is(err, mcpruntime.ErrLoginRequired):
		advice = "Log in to it where the proxy runs, and try again."
	case denied != nil && denied.Denial == mcpruntime.DeniedNobodyToAsk:
		advice = fmt.Sprintf(`This client cannot show a form. To allow the tool %q of %s, whoever runs the proxy must set its approval mode to "approve".`,
			termtext.Clip(tool, 256), cmp.Or(server, "the proxy"))
	default:
		return err.Error()
	}
	if u.opts.Advise != nil {
		own, _ := panics.GuardValue(u.logger, "the Advise function", func() (string, error) {
			return u.opts.Advise(ctx, &Refusal{Session: u.session, Server: server, Tool: tool, Err: err}), nil
		})
		advice = cmp.Or(own, advice)
	}
	return err.Error() + ". " + advice
}
