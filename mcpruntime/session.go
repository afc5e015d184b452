package mcpruntime

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// Session is one conversation's view of its servers: their tools under one set
// of names, its policy and approvals, its events and its history. It is safe
// for concurrent use, and holds no goroutine while idle.
type Session struct {
	// A Session has no lock. It is made of parts that each have their own, and its
	// methods, which are all in this file, hand their work to those.

	m          *Manager
	parent     *Session // nil unless it is a subagent's
	owner      pool.Owner
	id, tenant string
	nonce      string          // makes generated ids unlike those of an earlier run of the conversation
	opts       *SessionOptions // immutable
	narrowing  *narrowing      // nil for a root
	guard      callback.Guard  // for its hooks, reviewers and tools

	servers  *serverSet   // the root's, which its whole family shares
	prompts  *promptQueue // the root's too
	events   *eventQueue
	history  *history.Recorder
	life     lifecycle
	catalog  catalogCache
	grants   grantSet
	evidence evidenceLog
	pages    pageStore

	serversRead func() ([]string, bool) // for each ProposedCall

	policy        atomic.Pointer[Policy] // nil for a subagent that inherits it
	autoDeny      atomic.Bool
	openQuestions atomic.Int32
	lastID        atomic.Uint64
}

func newSession(m *Manager, opts *SessionOptions, parent *Session, n *narrowing) *Session {
	s := &Session{
		m: m, parent: parent, id: cmp.Or(opts.ID, rand.Text()), tenant: opts.Tenant, nonce: rand.Text()[:8],
		opts: opts, narrowing: n, guard: callback.NewGuard(m.logger),
	}
	s.owner.ID = m.lastSession.Add(1)
	s.owner.Root = s.owner.ID
	if parent != nil {
		s.owner.Root, s.servers, s.prompts = parent.owner.Root, parent.servers, parent.prompts
		s.history = parent.history.Subagent()
	} else {
		s.prompts = newPromptQueue(opts.Relay != nil)
		s.history = history.NewRecorder(opts.Tenant)
	}
	s.events = newEventQueue(m, s, opts.Sink)
	s.life.s, s.grants.s = s, s
	s.serversRead = func() ([]string, bool) { return serversRead(s) }
	s.catalog.init(s)
	return s
}

// ID returns the Session's id.
func (s *Session) ID() string { return s.id }

// Tenant returns the Session's tenant.
func (s *Session) Tenant() string { return s.tenant }

// Parent returns the Session that a subagent's was derived from, or nil.
func (s *Session) Parent() *Session { return s.parent }

// Subagent derives a Session that uses this one's connections, profile and
// approvals with a narrower view, and starts nothing. It follows the parent's
// reloads and closes with it. What it calls counts in the parent's attribution
// too. Events about servers go to the root Session alone.
func (s *Session) Subagent(opts *SubagentOptions) (*Session, error) {
	if opts == nil {
		opts = &SubagentOptions{}
	}
	inherited, err := opts.inherit(*s.catalog.currentSettings().opts)
	if err != nil {
		return nil, err
	}
	child := newSession(s.m, inherited, s, opts.narrow(s.narrowing))
	child.catalog.setOwn(inherited.Tools[len(inherited.Tools)-len(opts.Tools):], opts.Dialect)
	child.policy.Store(clonePointer(opts.Policy))
	if !s.life.addChild(child) {
		return nil, ErrClosed
	}
	return child, nil
}

func (s *Session) newID(kind string) string {
	number := strconv.AppendUint(make([]byte, 0, 20), s.lastID.Add(1), 10)
	return kind + "_" + s.nonce + "_" + string(number)
}

// Tools and calls.

// Catalog returns the current tools. It waits for each server that has no tool
// list yet, live or cached, until that server starts or fails.
//
// The caller chooses how long to wait with ctx's deadline. Reaching it is no
// error: the snapshot names the servers that are still starting. A cancelled
// ctx or a closed Session is an error.
//
// An unchanged catalog costs next to nothing, so take one before each request
// to the model.
func (s *Session) Catalog(ctx context.Context) (*Catalog, error) { return s.catalog.await(ctx) }

// PeekCatalog returns the tools that are known now. It never waits, and starts no server.
func (s *Session) PeekCatalog() *Catalog { return s.catalog.snapshot() }

// Search returns the tools that best match a query, best first, without showing
// them to the model. A limit that is not positive means 8. It waits for servers
// as [Session.Catalog] does.
func (s *Session) Search(ctx context.Context, query string, limit int) ([]Tool, error) {
	c, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	found, err := searchTool{s}.rank(ctx, c, query, positiveOr(limit, defaultSearchLimit))
	return copyTools(found), err
}

// CallTool runs one call:
//
//	resolve the name -> restore the arguments -> hooks( validate -> judge ->
//	approve -> upload files -> send, answering questions and following tasks ) -> shape
//
// Whatever the model should hear is a Result, with Err set if the call failed.
// A Go error means that the turn should stop: ctx ended, the Session closed, or
// a hook, a MetaFunc or a host tool failed. Even then there is a Result, which
// matches [ErrStopped] and says whether the call may have run. A call that may
// have run is never sent again.
func (s *Session) CallTool(ctx context.Context, call *Call) (*Result, error) {
	if call == nil {
		err := errors.New("mcpruntime: CallTool needs a Call")
		return stoppedResult(nil, err, false), err
	}
	r := &run{s: s, call: *call, began: time.Now(), byModel: call.Name != ""}
	if call.Pause || call.RelayRounds {
		if s.opts.Pauses == nil {
			return stoppedResult(call, errNoPauses, false), errNoPauses
		}
		r.pausing = newPausing(r)
	}
	return r.do(ctx)
}

// CallTools runs the calls of one reply of the model. Neighbours whose
// [Tool.Parallel] is set run together; any other call starts when all before it
// have ended, and runs alone. Meanwhile the Prompter gets one question at a time.
//
// It returns one Result for each call, in order, even with an error. The error is
// the first of [Session.CallTool], and means that the turn should stop. Calls that
// are running by then are waited for, and the rest do not start: their Results
// match [ErrStopped]. Give the model all the Results before acting on the error.
func (s *Session) CallTools(ctx context.Context, calls []*Call, opts *CallOptions) ([]*Result, error) {
	b := batch{s: s, calls: calls, results: make([]*Result, len(calls))}
	return b.run(ctx, cmp.Or(opts, &CallOptions{}))
}

// ShapeMessages fits a prompt, or a resource, to the model as if its messages were
// one result: they share the text budget, what is cut can be paged through, and
// media follows the Dialect. Package provider uses it to write them as messages.
func (s *Session) ShapeMessages(messages []*mcp.PromptMessage) []*mcp.PromptMessage {
	return shapeMessages(s, messages)
}

// SetTools replaces the host's tools. A call that is running finishes, and one
// that waits for approval is checked again against the new tool. Subagents follow,
// and keep their own. If a tool is invalid, nothing changes.
func (s *Session) SetTools(tools []HostTool) error {
	if s.parent != nil {
		return errors.New("mcpruntime: a subagent's host tools follow its parent's; call SetTools on the root Session")
	}
	if err := checkHostTools(tools); err != nil {
		return fmt.Errorf("mcpruntime: %w", err)
	}
	return s.catalog.change(func(own *ownSettings) { own.tools = cloneHostTools(tools) })
}

// Dialect returns the current dialect, or nil.
func (s *Session) Dialect() Dialect { return s.catalog.currentSettings().opts.Dialect }

// SetDialect fits later catalogs and results to another provider, and keeps all
// connections. Nil means none, or for a subagent its parent's. Call it between
// turns, since a call's arguments are read by the current dialect's schema.
func (s *Session) SetDialect(dialect Dialect) error {
	return s.catalog.change(func(own *ownSettings) { own.dialect = dialect })
}

// Resume goes on with a paused call, and returns as [Session.CallTool] does. The
// Session must have the call's tenant, and its ID if it had one. A subagent's call
// needs a subagent.
//
// Filters, policy and hooks apply as they are now, and the Session's attribution
// gains what the call's had. What is sent is what was approved, whatever hooks
// make of the arguments this time. A tool whose definition or address has changed
// is refused with [DeniedChanged].
//
// An ID works once, however many race for it: an unknown, used or expired one is
// [ErrNotFound]. If a resumption ended after sending the call, a later one gives
// [ErrOutcomeUnknown]. Telling those apart can take five seconds. A denial ends the
// call, and any other failure before sending leaves it paused. So does a look at a
// task that is still working.
func (s *Session) Resume(ctx context.Context, resumption *Resumption) (*Result, error) {
	return resumeCall(ctx, s, resumption)
}

// PausedCalls lists the paused calls that have not ended, oldest first: those of
// this conversation and its subagents, and those of no conversation. A Session
// that was given no ID sees all of its tenant's. If the store fails, it returns
// what it could read with the error.
func (s *Session) PausedCalls(ctx context.Context) ([]*PausedCall, error) {
	return listPaused(ctx, s)
}

// LookupPaused returns a call that [Session.PausedCalls] would list, or one that
// has ended since. An unknown or expired ID is [ErrNotFound]. With a Result, a Session
// that could have resumed the call gains its attribution, as if it had.
func (s *Session) LookupPaused(ctx context.Context, id string) (*PausedCall, error) {
	return lookupPaused(ctx, s, id)
}

// CancelPaused ends a call that [Session.PausedCalls] would list. It cancels its
// task, if this Session can reach that server. A process that is running the call
// stops it within a few seconds. One that has ended is [ErrNotFound]. Any of the
// tenant's Sessions can end one whose record is damaged.
func (s *Session) CancelPaused(ctx context.Context, id string) error {
	return cancelOwnPaused(ctx, s, id)
}

// Emit gives the sink an event of the host's own, in order with the Session's. Its
// kind must hold a slash, as in "acme/deployed", which the Session's never do. Data
// is JSON of at most 1 MiB, or nil. Within a host tool the event names that call.
// Like a new call, Emit waits while the sink is far behind.
func (s *Session) Emit(ctx context.Context, kind EventKind, data json.RawMessage) error {
	return emit(ctx, s, kind, data)
}

// Explain says what would happen to a call, and why, without making it. It starts
// the call's server, since the live definition decides, and runs no hook, asks
// nobody and leaves no trace in the history. A call that could not be judged, such
// as one of no tool or with invalid arguments, is an error.
func (s *Session) Explain(ctx context.Context, call *Call) (*Explanation, error) {
	if call == nil {
		return nil, errors.New("mcpruntime: Explain needs a Call")
	}
	return explainCall(ctx, s, call)
}

// Listings returns what each server offers now, by name, before any filter or
// guard. It waits for none, and a list may be from the cache.
func (s *Session) Listings() []Listing {
	return readBindings(s, func(bindings []*binding) (listings []Listing) {
		for _, b := range bindings {
			o := serverOffering(b, b.handle.State())
			listing := o.listing()
			for i, t := range listing.Tools {
				listing.Tools[i] = ListedTool{t.Name, slices.Clone(t.Definition), slices.Clone(t.InputSchema)}
			}
			listings = append(listings, listing)
		}
		return listings
	})
}

// hostTool returns the host's tool, or the Session's own, with a name.
func (s *Session) hostTool(name string) HostTool {
	switch name {
	case SearchToolName:
		return HostTool{Executor: searchTool{s}}
	case PageToolName:
		return HostTool{Executor: pageTool{s}}
	}
	tools := s.catalog.snapshot().settings.opts.Tools
	if i := slices.IndexFunc(tools, func(t HostTool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return HostTool{}
}

// Request sends a request, answers the questions that it brings, and returns the
// server's exact result. It starts the server if need be, and is timed like a
// call. Its errors match this package's sentinels. A result that needed input
// must not be cached, so its ttlMs becomes 0.
//
// A resource or prompt that is read counts in the conversation's attribution,
// and so does any request that a host tool makes with its context.
func (s *Session) Request(ctx context.Context, req *Request) (json.RawMessage, error) {
	if req == nil {
		return nil, errors.New("mcpruntime: Request needs a Request")
	}
	return hostRequest(ctx, s, req)
}

// ReadWidget reads the widget that an earlier call produced, and returns the
// resources/read result. That call alone authorizes the read: it must have
// produced exactly this URI, for an unambiguous account, and its tool must still
// be present and allowed. Otherwise the error is one of package history's.
func (s *Session) ReadWidget(ctx context.Context, callID, uri string) (json.RawMessage, error) {
	return readWidget(ctx, s, callID, uri)
}

// Subscribe asks for an EventResourceUpdated whenever a resource changes, until
// unsubscribe is called or the Session closes. The subscription is renewed after
// a reconnect or a reload.
func (s *Session) Subscribe(ctx context.Context, server, uri string) (unsubscribe func(), err error) {
	err = s.useServer(ctx, server, newWork, func(ctx context.Context, l lease) (err error) {
		unsubscribe, err = l.Subscribe(ctx, uri)
		return err
	})
	return unsubscribe, err
}

// Policy, approvals and questions.

// Policy returns the policy in force, before any server's override.
func (s *Session) Policy() Policy { return s.policyFor(nil) }

// SetPolicy changes the policy. Calls that are waiting for approval are decided
// again. A subagent's policy can only narrow its parent's.
func (s *Session) SetPolicy(p Policy) {
	s.policy.Store(&p)
	s.servers.changed.Notify()
}

// SetGuards replaces the guards of SessionOptions, and subagents follow. Those of
// the servers stay. Calls that have not been sent are decided again.
func (s *Session) SetGuards(guards []Guard) error {
	if s.parent != nil {
		return errors.New("mcpruntime: a subagent's guards are its parent's; call SetGuards on the root Session")
	}
	if err := checkGuards(guards); err != nil {
		return fmt.Errorf("mcpruntime: %w", err)
	}
	s.servers.replaceGuards(guards)
	return nil
}

// SetAutoDeny switches on or off the declining of every server's question, for
// this Session and its subagents.
func (s *Session) SetAutoDeny(on bool) { s.autoDeny.Store(on) }

// policyFor returns the policy in force for a server, or for host tools if it is nil.
func (s *Session) policyFor(server *Server) Policy {
	own := s.policy.Load()
	switch {
	case s.parent != nil && own == nil:
		return s.parent.policyFor(server)
	case s.parent != nil:
		return s.parent.policyFor(server).narrowedBy(*own)
	case server == nil:
		return *own
	}
	return own.overriddenBy(server.Policy)
}

// Grants lists the remembered approvals that this Session and its subagents
// hold, and the tenant's lasting ones, by server and tool. If the store fails,
// it returns what it could read with the error.
func (s *Session) Grants(ctx context.Context) (grants []Grant, err error) { return s.grants.list(ctx) }

// Revoke forgets a remembered approval, by its ID, in this Session, its
// subagents and the store.
func (s *Session) Revoke(ctx context.Context, id string) error { return s.grants.revoke(ctx, id) }

// Ask puts a question of the host's own to the person, by the route that
// servers' questions take. An accepted answer has been validated. Under
// NeverAsk, or with nobody there, the answer is Decline.
func (s *Session) Ask(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	if req == nil {
		return elicitation.Response{}, errors.New("mcpruntime: Ask needs a Request")
	}
	var a activity
	ctx, err := s.life.begin(ctx, &a, ongoingWork)
	if err != nil {
		return elicitation.Response{}, err
	}
	defer a.end()
	outcome := newQuestion(s, clonePointer(req)).askPerson(ctx, s.opts.Prompter, nil)
	if ctx.Err() != nil {
		return elicitation.Response{}, stopReason(ctx)
	}
	return outcome.Response, nil
}

// OpenQuestions counts the questions that are with a reviewer or the person, in
// this Session and its subagents.
func (s *Session) OpenQuestions() int { return int(s.openQuestions.Load()) }

// Servers.

// SetServers replaces the Session's servers, and returns without waiting for
// any. A server whose connection settings are unchanged keeps its connection.
// One that is removed or replaced finishes the calls it was sent, and its
// start-up is cancelled. Policy, approvals and open questions are kept, and
// subagents follow. If a declaration is invalid, nothing changes.
func (s *Session) SetServers(servers []Server) error {
	if s.parent != nil {
		return errors.New("mcpruntime: a subagent's servers are its parent's; call SetServers on the root Session")
	}
	if err := validateServers(servers); err != nil {
		return fmt.Errorf("mcpruntime: %w", err)
	}
	return s.servers.replace(servers)
}

// SetRoots replaces the directories that servers are told of. A server that only
// this Session uses keeps its connection, and is told that they have changed. A
// shared one is left for a connection that has the new roots. Going to or from nil,
// which advertises no roots, connects to every server anew.
func (s *Session) SetRoots(roots []Root) error {
	if s.parent != nil {
		return errors.New("mcpruntime: a subagent's roots are its parent's; call SetRoots on the root Session")
	}
	return s.servers.setRoots(roots)
}

// Status returns the state of each server, by name. It never blocks or connects.
func (s *Session) Status() []ServerStatus {
	return readBindings(s, func(bindings []*binding) []ServerStatus {
		statuses := make([]ServerStatus, len(bindings))
		for i, b := range bindings {
			statuses[i] = b.status(b.handle.State())
		}
		return statuses
	})
}

// CancelStartup gives up on the servers that are still starting. They show as
// cancelled until a call, WaitForServer or Reconnect starts them again. A shared
// server goes on starting while another Session wants it. On a subagent's
// Session it does nothing.
func (s *Session) CancelStartup() {
	if s.parent == nil {
		for _, b := range s.bindings() {
			b.handle.CancelStart()
		}
	}
}

// WaitForServer starts a server if need be, and waits until it is connected.
// Otherwise it returns the reason that it is not.
func (s *Session) WaitForServer(ctx context.Context, server string) error {
	if b, err := s.lookUpServer(server); err == nil {
		b.handle.FollowLogin(ctx)
	}
	return s.useServer(ctx, server, ongoingWork, func(context.Context, lease) error { return nil })
}

// Reconnect ends a server's connection, and its calls in flight, then connects
// again at once, whatever the backoff, and waits for the outcome. A tenant
// cannot restart a Global server, unless it is the tenant "".
func (s *Session) Reconnect(ctx context.Context, server string) error {
	b, err := s.lookUpServer(server)
	if err == nil {
		err = b.handle.Restart()
	}
	if err != nil {
		return err
	}
	return s.WaitForServer(ctx, server)
}

// RefreshTools lists a server's tools again, and waits for the outcome. The
// catalog and the cache change only on success.
func (s *Session) RefreshTools(ctx context.Context, server string) error {
	return s.useServer(ctx, server, ongoingWork, func(ctx context.Context, l lease) error { return l.Refresh(ctx) })
}

// useServer runs one operation of the pool on a connected server, as work that Close cancels.
func (s *Session) useServer(ctx context.Context, server string, kind workKind, use func(context.Context, lease) error) error {
	var a activity
	ctx, err := s.life.begin(ctx, &a, kind)
	if err != nil {
		return err
	}
	defer a.end()
	if err := withLease(ctx, s, server, func(l lease) error { return publicError(use(ctx, l)) }); err != nil {
		return cmp.Or(stopReason(ctx), err)
	}
	return nil
}

// bindings returns the Session's servers, by name. Do not change the slice.
func (s *Session) bindings() []*binding { return s.narrowing.filter(*s.servers.bindings.Load()) }

// binding returns the current binding of a server, or nil.
func (s *Session) binding(name string) *binding {
	if !s.narrowing.allowsServer(name) {
		return nil
	}
	return findBinding(*s.servers.bindings.Load(), name)
}

// lookUpServer is binding, with an error in place of nil.
func (s *Session) lookUpServer(name string) (*binding, error) {
	switch b := s.binding(name); {
	case s.life.closed.Load():
		return nil, ErrClosed
	case b == nil:
		return nil, errkind.Errorf(ErrNotFound, "there is no server %q", termtext.Clip(name, 256))
	default:
		return b, nil
	}
}

// currentOr returns a server's declaration after any reload, or the old one if
// it is gone. Nil stays nil.
func (s *Session) currentOr(server *Server) *Server {
	if server != nil {
		if b := s.binding(server.Name); b != nil {
			return b.server
		}
	}
	return server
}

// waitUntil waits for a condition on the family's servers or policy. It returns
// ErrClosed or ctx's error if that comes first.
func (s *Session) waitUntil(ctx context.Context, done func() bool) error {
	for {
		changed := s.servers.changed.Changed()
		switch {
		case s.life.closed.Load():
			return ErrClosed
		case done():
			return nil
		case wait.For(ctx, changed) != nil:
			return stopReason(ctx)
		}
	}
}

// Logins.

// Login signs in to a server on a desktop, and connects to it again with the
// new login. No call ever does this by itself, unless the host opted in through
// oauth.Options. Every login ends with an EventLoginEnd.
func (s *Session) Login(ctx context.Context, server string, opts *oauth.LoginOptions) error {
	login := func(ctx context.Context, c *oauth.Client, t oauth.Target) error { return c.Login(ctx, t, opts) }
	return s.changeLogin(ctx, server, pool.LoginChange{Run: login, Reconnect: true})
}

// BeginLogin starts a login for a web service, and returns the URL to send the
// person to. CompleteLogin may run on another replica with the same token store.
func (s *Session) BeginLogin(ctx context.Context, server string, opts *oauth.LoginOptions) (authorizationURL string, err error) {
	err = s.changeLogin(ctx, server, pool.LoginChange{Run: func(ctx context.Context, c *oauth.Client, t oauth.Target) (err error) {
		authorizationURL, err = c.Begin(ctx, t, opts)
		return err
	}})
	return authorizationURL, err
}

// CompleteLogin finishes a login with the URL at which the browser came back.
// Pick the Session by the browser's own session, never by anything in that URL.
func (s *Session) CompleteLogin(ctx context.Context, server, callbackURL string) error {
	complete := func(ctx context.Context, c *oauth.Client, t oauth.Target) error {
		return c.Complete(ctx, t, callbackURL)
	}
	return s.changeLogin(ctx, server, pool.LoginChange{Run: complete, Reconnect: true})
}

// Logout forgets the tenant's login to a server, revokes it where it can, and
// drops the tools that came with it. It works for a server that is disabled or
// has Err set too, as long as its URL is known.
func (s *Session) Logout(ctx context.Context, server string) error {
	logout := func(ctx context.Context, c *oauth.Client, t oauth.Target) error { return c.Logout(ctx, t) }
	return s.changeLogin(ctx, server, pool.LoginChange{Run: logout, Reconnect: true, EvenIfUnusable: true})
}

func (s *Session) changeLogin(ctx context.Context, server string, change pool.LoginChange) error {
	b, err := s.lookUpServer(server)
	if err != nil {
		return err
	}
	var a activity
	if ctx, err = s.life.begin(ctx, &a, newWork); err != nil {
		return err
	}
	defer a.end()
	return b.handle.ChangeLogin(ctx, change)
}

// History.

// History returns the conversation's record, for its attribution, and to begin,
// roll back or fork turns. To resume from a checkpoint use [Session.Restore],
// which updates the catalog too.
func (s *Session) History() *history.Recorder { return s.history }

// Checkpoint returns what must survive compaction, a restart or a fork:
// attribution, widgets' origins and the tools found by search. The format is
// versioned, and later releases read it. A subagent's has its ancestors' sources
// too, since what they read may have shaped its task.
func (s *Session) Checkpoint() ([]byte, error) { return s.history.Checkpoint() }

// Restore resumes from a checkpoint. One that is invalid, oversized, newer or
// another tenant's is refused whole: the Session stays usable, and its
// attribution records that its past is unknown. Pass nil for a resumed
// conversation that has no checkpoint.
//
// A subagent's ancestors gain its restored attribution, so restore them first.
func (s *Session) Restore(checkpoint []byte) error { return restore(s, checkpoint) }

// Closing.

// Close cancels the Session's calls and questions, closes its subagents, and
// ends the servers that only it uses. It waits for all that, and for the sink
// to get the last event, for at most 5 seconds; it returns an error if
// something was still running then. A second call is harmless.
//
// A sink, hook, reviewer or host tool of this Session, or of one of its
// subagents, may call Close, which then does not wait for callbacks. That works
// only on the callback's own goroutine. Elsewhere, and while holding a lock that
// the sink takes, use [Session.BeginClose].
func (s *Session) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	c := s.life.close()
	if s.life.isCaller(callback.Active()) {
		return closeError(wait.For(ctx, c.serversEnded))
	}
	return closeError(wait.For(ctx, c.done))
}

// BeginClose closes the Session as Close does, and waits for nothing, so it is
// safe from any goroutine. The channel is closed once the Session's servers have
// ended, its callbacks have returned, and the sink has had the last event. A
// callback of the Session must not wait for it.
func (s *Session) BeginClose() <-chan struct{} { return s.life.close().done }
