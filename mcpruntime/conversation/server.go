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

	// Store keeps the conversations. Nil means memory, where they end with the
	// Server. Processes may share a Store, but one that is asked about a
	// conversation takes it over, and fails the turns that another is running in it.
	Store Store

	// MaxConversations bounds each caller's conversations. Zero means 256.
	MaxConversations int
	// MaxBytes bounds the messages and events of each conversation. Zero means 64 MiB.
	MaxBytes int

	// Heartbeat is how often an open stream sends a notification with no event.
	// That resets a client's timeout, and ends the stream of a client that has
	// gone without cancelling. Zero means 15 seconds.
	Heartbeat time.Duration

	// Logger hears why a turn or the Store failed, or a caller was refused.
	// Nil logs nothing.
	Logger *slog.Logger
}

// A Server holds conversations and runs an Agent in them. It is safe for
// concurrent use. Make one with [NewServer]: the zero value is not usable.
type Server struct {
	agent Agent
	opts  Options
	work  sync.WaitGroup // turns, and messages that are being accepted

	// mu guards what follows, and is taken before a conversation's mu.
	mu     sync.Mutex
	copies map[key]heldCopy // nil once closed
	swept  time.Time
	serial int64
}

// maxIdle is how long a conversation stays in memory after its last request.
const maxIdle = 10 * time.Minute

type heldCopy struct {
	*conversation
	used time.Time
}

// NewServer returns a Server for agent. Nil options mean the defaults.
func NewServer(agent Agent, opts *Options) (*Server, error) {
	s := &Server{agent: agent, copies: map[key]heldCopy{}}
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
	if o.Store == nil {
		o.Store = NewMemoryStore()
	}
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
	// Running says that a turn is running or waiting in line, in this process.
	Running bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// List describes every caller's conversations, those with no message too, by
// caller and then oldest first. With [Server.Delete] it lets a host expire them.
// A failure of the Store goes to the logger.
func (s *Server) List() []Info {
	ctx, cancel := storeContext()
	defer cancel()
	if s.closedError() != nil {
		return nil
	}
	stored, err := s.opts.Store.ListAll(ctx)
	if err != nil {
		s.opts.Logger.Error("the conversations could not be listed", "error", err)
	}
	var list []Info
	for _, c := range s.decodeSummaries(stored) {
		here := s.update(&c)
		list = append(list, Info{Caller: c.Caller, ID: c.ConversationID, Created: c.CreatedAt, Updated: c.Updated, Running: here && c.Running})
	}
	return list
}

// decodeSummaries sorts by caller and then oldest first. It leaves out those that it cannot read.
func (s *Server) decodeSummaries(stored [][]byte) (list []storedSummary) {
	for _, data := range stored {
		if summary, err := decodeVersioned[storedSummary](data); err == nil {
			list = append(list, summary)
		} else {
			s.opts.Logger.Warn("a conversation is left out of a listing", "error", err)
		}
	}
	slices.SortFunc(list, func(a, b storedSummary) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Serial, b.Serial))
	})
	return list
}

// update brings a stored summary up to date from this process's copy, if that is current.
func (s *Server) update(summary *storedSummary) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.copies[key{summary.Caller, summary.ConversationID}]
	return held.conversation != nil && held.update(summary)
}

// Delete removes one of caller's conversations, and reports whether it did. Its
// turns are cancelled, and its stream ends after the last of them. A failure of
// the Store goes to the logger. Nothing expires by itself: see [Server.List].
func (s *Server) Delete(caller string, id ID) bool {
	err := s.delete(key{caller, id})
	if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, errClosed) {
		s.opts.Logger.Error("a conversation could not be deleted", "conversation", id, "error", err)
	}
	return err == nil
}

func (s *Server) delete(k key) error {
	c, err := s.copyOf(k)
	if err != nil {
		return err
	}
	return c.delete()
}

// Close cancels every turn and waits for the Agent to return, so an Agent must
// not call it. Open streams deliver what is left and end, and further requests
// are refused. Close may be called again, and returns nil.
func (s *Server) Close() error {
	s.mu.Lock()
	copies := s.copies
	s.copies = nil
	s.mu.Unlock()
	for _, held := range copies {
		held.stop(endClosed)
	}
	s.work.Wait()
	return nil
}

func (s *Server) closedError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies == nil {
		return errClosed
	}
	return nil
}

// beginWork makes Close wait for work.Done.
func (s *Server) beginWork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies == nil {
		return errClosed
	}
	s.work.Add(1)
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
	var first *draft
	var err error
	if content != nil {
		if first, err = newMessage(nil, content, settings); err != nil {
			return "", "", err
		}
		if first.size() > s.opts.MaxBytes {
			return "", "", errFull
		}
	}
	c, err := s.copyOf(key{caller, ID("conv_" + rand.Text())})
	if err != nil {
		return "", "", err
	}
	now := time.Now().UTC()
	if err := c.create(header{Version: formatVersion, Serial: s.nextSerial(now), Created: now, Settings: settings}); err != nil {
		c.stop(endInterrupted)
		return "", "", s.storeFailure(c.id, err)
	}
	if first == nil {
		return c.id, "", nil
	}
	return c.id, first.ID, c.enqueue(first)
}

// nextSerial follows the clock, so that the order holds across restarts.
func (s *Server) nextSerial(now time.Time) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial = max(s.serial+1, now.UnixMicro())
	return s.serial
}

// find returns a conversation as the Store has it. Another caller's looks like none.
func (s *Server) find(caller string, id ID) (*conversation, error) {
	for again := true; ; again = false {
		c, err := s.copyOf(key{caller, id})
		if err != nil {
			return nil, err
		}
		switch err := c.refresh(); {
		case err == nil:
			return c, nil
		case !again || !errors.Is(err, ErrConflict) && !errors.Is(err, errInterrupted):
			return nil, s.storeFailure(id, err)
		}
	}
}

// storeFailure words an error for the client, who is not told of the Store.
func (s *Server) storeFailure(id ID, err error) error {
	switch _, worded := errors.AsType[*failure](err); {
	case err == nil || worded:
		return err
	case errors.Is(err, ErrNotFound):
		return errNoConversation
	case errors.Is(err, ErrTooMany):
		return &failure{"limitExceeded", fmt.Sprintf("a caller may have at most %d conversations; delete one with conversationDelete", s.opts.MaxConversations)}
	}
	s.opts.Logger.Error("a conversation could not be read or stored", "conversation", id, "error", err)
	return errInterrupted
}

// copyOf returns this process's copy of a conversation, which may be new and unread.
func (s *Server) copyOf(k key) (*conversation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies == nil {
		return nil, errClosed
	}
	now := time.Now()
	if now.Sub(s.swept) > maxIdle {
		s.swept = now
		maps.DeleteFunc(s.copies, func(_ key, held heldCopy) bool { return now.Sub(held.used) > maxIdle && held.idle() })
	}
	c := s.copies[k].conversation
	if c == nil {
		c = newConversation(s, k)
	}
	s.copies[k] = heldCopy{c, now}
	return c, nil
}

func (s *Server) forget(c *conversation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies[c.key].conversation == c {
		delete(s.copies, c.key)
	}
}
