package conversation

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Options configures a [Server]. A negative limit or heartbeat is an error.
type Options struct {
	// Identify names the caller of a request, who sees only its own
	// conversations. An error or an empty name refuses the request.
	//
	// If it is nil, the caller is the UserID that go-sdk's bearer-token
	// middleware verified, and an HTTP request without one is refused.
	// Other transports, such as stdio, have the one caller "".
	Identify func(context.Context, *mcp.CallToolRequest) (string, error)

	// Defaults are the settings of a conversation that names none. An empty
	// ApprovalPolicy means ApprovalOnRequest, and an empty Sandbox SandboxReadOnly.
	Defaults Settings

	// Permit may veto the settings of each new conversation and message, with an
	// error whose text the client gets. If it is nil, an approval policy or
	// sandbox looser than that of Defaults is vetoed, and the rest is left to the Agent.
	Permit func(context.Context, *Proposal) error

	// MaxConversations bounds each caller's conversations. Zero means 256.
	MaxConversations int
	// MaxBytes bounds the messages and events of each conversation. Zero means 64 MiB.
	MaxBytes int

	// Heartbeat is how often an open stream sends a notification with no event.
	// That resets a client's timeout, and ends the stream of a client that has
	// gone without cancelling. Zero means 15 seconds.
	Heartbeat time.Duration

	// Logger hears why a turn failed or a caller was refused. Nil logs nothing.
	Logger *slog.Logger
}

// A Server holds conversations and runs an Agent in them. It is safe for
// concurrent use. Make one with [NewServer]: the zero value is not usable.
type Server struct {
	agent Agent
	opts  Options
	turns sync.WaitGroup // once a conversation has stopped, only its running turn adds to it

	// mu guards what follows, and is taken before a conversation's lock.
	mu      sync.Mutex
	callers map[string]*owned
	closed  bool
}

// owned holds one caller's conversations, oldest first.
type owned struct {
	list   []*conversation
	serial int
}

// NewServer returns a Server for agent. Nil options mean the defaults.
func NewServer(agent Agent, opts *Options) (*Server, error) {
	s := &Server{agent: agent, callers: map[string]*owned{}}
	if opts != nil {
		s.opts = *opts
	}
	o, defaults := &s.opts, &s.opts.Defaults
	defaults.ApprovalPolicy = cmp.Or(defaults.ApprovalPolicy, ApprovalOnRequest)
	defaults.Sandbox = cmp.Or(defaults.Sandbox, SandboxReadOnly)
	switch {
	case agent == nil:
		return nil, errors.New("conversation: the agent is nil")
	case !slices.Contains(approvalPolicies, defaults.ApprovalPolicy):
		return nil, fmt.Errorf("conversation: the default approval policy %q is not one of %v", defaults.ApprovalPolicy, approvalPolicies)
	case !slices.Contains(sandboxes, defaults.Sandbox):
		return nil, fmt.Errorf("conversation: the default sandbox %q is not one of %v", defaults.Sandbox, sandboxes)
	case len(defaults.Config) > 0 && (rawjson.Check(defaults.Config, maxDepth) != nil || !rawjson.IsObject(defaults.Config)):
		return nil, errors.New("conversation: the default config is not a JSON object")
	case o.MaxConversations < 0 || o.MaxBytes < 0 || o.Heartbeat < 0:
		return nil, errors.New("conversation: a limit or the heartbeat is negative")
	}
	o.MaxConversations, o.MaxBytes = cmp.Or(o.MaxConversations, 256), cmp.Or(o.MaxBytes, 64<<20)
	o.Heartbeat = cmp.Or(o.Heartbeat, 15*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Permit == nil {
		o.Permit = noLooserThan(*defaults)
	}
	return s, nil
}

// Info describes a conversation to the host.
type Info struct {
	// Caller and ID name it, as [Server.Delete] takes them.
	Caller string
	ID     ID
	// Created is when it was made, and Updated the time of its latest event.
	// They are equal until it has a message.
	Created, Updated time.Time
	// Running says that a turn is running or waiting in line.
	Running bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// List describes every caller's conversations, those with no message too, by
// caller and then oldest first. With [Server.Delete] it lets a host expire them.
func (s *Server) List() []Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Info
	for _, caller := range slices.Sorted(maps.Keys(s.callers)) {
		for _, c := range s.callers[caller].list {
			list = append(list, c.info())
		}
	}
	return list
}

func (c *conversation) info() Info {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Info{Caller: c.caller, ID: c.id, Created: c.created, Updated: cmp.Or(c.updated, c.created), Running: len(c.queue) > 0}
}

// Delete forgets one of caller's conversations, and reports whether it
// existed. Its turns are cancelled, and its stream ends after the last of them.
// Nothing else ever removes a conversation: see [Server.List].
func (s *Server) Delete(caller string, id ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.findLocked(caller, id)
	if c == nil {
		return false
	}
	own := s.callers[caller]
	if own.list = slices.DeleteFunc(own.list, func(other *conversation) bool { return other == c }); len(own.list) == 0 {
		delete(s.callers, caller)
	}
	c.stop(endDeleted)
	return true
}

// Close cancels every turn and waits for the Agent to return, so an Agent must
// not call it. Open streams deliver what is left and end, and further requests
// are refused. Close may be called again, and returns nil.
func (s *Server) Close() error {
	s.mu.Lock()
	for _, own := range s.callers {
		for _, c := range own.list {
			c.stop(endClosed)
		}
	}
	s.callers, s.closed = nil, true
	s.mu.Unlock()
	s.turns.Wait()
	return nil
}

func (s *Server) identify(ctx context.Context, req *mcp.CallToolRequest) (caller string, err error) {
	switch {
	case s.opts.Identify != nil:
		caller, err = s.opts.Identify(ctx, req)
	case req.Extra != nil && req.Extra.TokenInfo != nil:
		caller = req.Extra.TokenInfo.UserID
	case req.Extra == nil && ctx.Value(http.ServerContextKey) == nil: // The old SSE transport sets no Extra.
		return "", nil
	}
	if err != nil || caller == "" {
		s.opts.Logger.InfoContext(ctx, "the caller could not be identified", "error", err)
		return "", &failure{"unauthorized", "the caller could not be identified"}
	}
	return caller, nil
}

func (s *Server) permit(ctx context.Context, p *Proposal) error {
	if err := s.opts.Permit(ctx, p); err != nil {
		return &failure{"forbidden", "the host refuses these settings: " + err.Error()}
	}
	return nil
}

// add makes a conversation, with its first message if content is not nil.
func (s *Server) add(caller string, settings Settings, content []Part) (ID, MessageID, error) {
	c := &conversation{
		server: s, id: ID("conv_" + rand.Text()), caller: caller, created: time.Now().UTC(), settings: settings,
		sending: make(chan struct{}, 1), messages: map[MessageID]*message{},
	}
	var first *message
	if content != nil {
		var err error
		if first, err = newMessage(nil, content, settings); err != nil {
			return "", "", err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	own := cmp.Or(s.callers[caller], &owned{})
	switch {
	case s.closed:
		return "", "", errClosed
	case len(own.list) >= s.opts.MaxConversations:
		return "", "", &failure{"limitExceeded", fmt.Sprintf("a caller may have at most %d conversations", s.opts.MaxConversations)}
	}
	var firstID MessageID
	if first != nil {
		if err := c.enqueue(first); err != nil {
			return "", "", err
		}
		firstID = first.ID
	}
	own.serial++
	c.serial, own.list, s.callers[caller] = own.serial, append(own.list, c), own
	return c.id, firstID, nil
}

// find gives the same error for another caller's conversation as for none.
func (s *Server) find(caller string, id ID) (*conversation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if c := s.findLocked(caller, id); c != nil {
		return c, nil
	}
	return nil, errNoConversation
}

func (s *Server) findLocked(caller string, id ID) *conversation {
	if own := s.callers[caller]; own != nil {
		for _, c := range own.list {
			if c.id == id {
				return c
			}
		}
	}
	return nil
}

// newestFirst returns a caller's conversations.
func (s *Server) newestFirst(caller string) (list []*conversation, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if own := s.callers[caller]; own != nil {
		list = slices.Clone(own.list)
	}
	slices.Reverse(list)
	return list, nil
}
