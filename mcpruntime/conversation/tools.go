package conversation

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/validate"
)

// A failure is an error that the client is told.
type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

func invalid(message string) error { return &failure{"invalidArguments", message} }

var (
	errClosed         = &failure{"closed", "the server is shutting down"}
	errNoConversation = &failure{"notFound", "conversationId: there is no such conversation"}
	errInterrupted    = &failure{"unavailable", "the conversation could not be read or stored; try again"}
)

// A toolCall is a request from a known caller.
type toolCall struct {
	*mcp.CallToolRequest
	caller string
}

// Register adds the conversation tools to server. Several servers, such as one
// for each transport, may share a Server.
func (s *Server) Register(server *mcp.Server) {
	addTool(s, server, createTool(), s.create)
	addTool(s, server, listTool(), s.list)
	addTool(s, server, sendTool(), s.send)
	addTool(s, server, streamTool(), s.stream)
	addTool(s, server, deleteTool(), s.remove)
}

// addTool stands in for mcp.AddTool, which rounds the large numbers in a config
// and gives an error no structured content.
func addTool[In, Out any](s *Server, server *mcp.Server, def definition, handle func(context.Context, toolCall, *In) (*Out, error)) {
	schema := validate.Compile(def.input)
	run := func(ctx context.Context, req *mcp.CallToolRequest) (*Out, error) {
		caller, err := s.identify(ctx, req)
		if err != nil {
			return nil, err
		}
		var in In
		if err := decodeArguments(req.Params.Arguments, schema, &in); err != nil {
			return nil, invalid(err.Error())
		}
		return handle(ctx, toolCall{req, caller}, &in)
	}
	server.AddTool(def.tool(), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		out, err := panics.GuardValue(s.opts.Logger, "a host function", func() (*Out, error) { return run(ctx, req) })
		if err == nil {
			return result(out, "")
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		f, ok := errors.AsType[*failure](err)
		if !ok {
			s.opts.Logger.ErrorContext(ctx, "a call failed", "tool", def.name, "error", err)
			f = &failure{"internal", "the server could not complete the call"}
		}
		return result(map[string]*failure{"error": f}, f.Message)
	})
}

func decodeArguments[In any](args json.RawMessage, schema *validate.Schema, in *In) error {
	if rawjson.IsNull(args) {
		args = json.RawMessage("{}")
	}
	if len(args) > 2*maxEventBytes {
		return fmt.Errorf("the arguments are larger than %d bytes", 2*maxEventBytes)
	}
	if err := rawjson.Check(args, maxDepth); err != nil {
		return err
	}
	// The schema would see one of the two, and the decoder would merge them.
	if key, ok := rawjson.DuplicateKey(args); ok {
		return fmt.Errorf("%.80q is given twice", key)
	}
	if err := schema.Enforce(args); err != nil {
		return err
	}
	err := json.Unmarshal(args, in)
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return errors.New("content: a file's data is not padded, standard base64")
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: write it as a plain %s", wrong.Field, wrong.Type.Kind())
	}
	return err
}

// result is an error result if problem is not empty.
func result[T any](structured T, problem string) (*mcp.CallToolResult, error) {
	encoded, err := json.Marshal(structured)
	if err != nil {
		return nil, err
	}
	return &mcp.CallToolResult{
		Content:           []mcp.Content{&mcp.TextContent{Text: cmp.Or(problem, string(encoded))}},
		StructuredContent: json.RawMessage(encoded),
		IsError:           problem != "",
	}, nil
}

type createArgs struct {
	overrides
	Prompt string `json:"prompt"`
}

type createResult struct {
	ConversationID ID        `json:"conversationId"`
	MessageID      MessageID `json:"messageId,omitempty"`
}

func (s *Server) create(ctx context.Context, call toolCall, args *createArgs) (*createResult, error) {
	settings := args.apply(s.opts.Defaults)
	if err := s.permit(ctx, &Proposal{Caller: call.caller, Settings: settings}); err != nil {
		return nil, err
	}
	var content []Part
	if args.Prompt != "" {
		content = []Part{{Type: PartText, Text: args.Prompt}}
	}
	id, first, err := s.add(call.caller, settings, content)
	return &createResult{id, first}, err
}

type sendArgs struct {
	overrides
	ConversationID ID        `json:"conversationId"`
	ParentID       MessageID `json:"parentMessageId"`
	Content        []Part    `json:"content"`
}

type sendResult struct {
	MessageID MessageID `json:"messageId"`
	ParentID  MessageID `json:"parentMessageId,omitempty"`
}

func (s *Server) send(ctx context.Context, call toolCall, args *sendArgs) (*sendResult, error) {
	for i := range args.Content {
		if err := args.Content[i].check(); err != nil {
			return nil, invalid(fmt.Sprintf("content[%d]: %v", i, err))
		}
	}
	c, err := s.find(call.caller, args.ConversationID)
	if err != nil {
		return nil, err
	}
	select {
	case c.sending <- struct{}{}:
		defer func() { <-c.sending }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	parent, err := c.parent(args.ParentID)
	if err != nil {
		return nil, err
	}
	settings := c.header.Settings
	if parent != nil {
		settings = parent.Settings
	}
	settings = args.apply(settings)
	if err := s.permit(ctx, &Proposal{call.caller, c.id, settings}); err != nil {
		return nil, err
	}
	m, err := newMessage(parent, args.Content, settings)
	if err != nil {
		return nil, err
	}
	return &sendResult{m.ID, m.ParentID}, c.enqueue(m)
}

type listArgs struct {
	Limit  int    `json:"limit"`
	Cursor string `json:"cursor"`
}

type listResult struct {
	Conversations []summary `json:"conversations"`
	NextCursor    string    `json:"nextCursor,omitempty"`
}

type summary struct {
	ConversationID ID        `json:"conversationId"`
	CreatedAt      time.Time `json:"createdAt"`
	Title          string    `json:"title,omitempty"`
	LastMessageID  MessageID `json:"lastMessageId,omitempty"`
	LastSeq        int       `json:"lastSeq"`
	Running        bool      `json:"running"`
}

// list pages by serial number, so creating and deleting shift no page.
func (s *Server) list(ctx context.Context, call toolCall, args *listArgs) (*listResult, error) {
	before, err := strconv.ParseInt(args.Cursor, 10, 64)
	if args.Cursor != "" && (err != nil || before < 1) {
		return nil, invalid("cursor: it is not a nextCursor from this server")
	}
	if err := s.closedError(); err != nil {
		return nil, err
	}
	stored, err := s.opts.Store.List(ctx, call.caller)
	if err = s.storeFailure("", err); err != nil && len(stored) == 0 {
		return nil, err
	}
	out, all := &listResult{Conversations: []summary{}}, s.decodeSummaries(stored)
	for i, c := range slices.Backward(all) {
		if args.Cursor != "" && c.Serial >= before {
			continue
		}
		if len(out.Conversations) == cmp.Or(args.Limit, defaultPageSize) {
			out.NextCursor = strconv.FormatInt(all[i+1].Serial, 10)
			break
		}
		if !s.update(&c) && c.Running { // It was cut short, and reading it ends its turns.
			if read, err := s.find(call.caller, c.ConversationID); err == nil {
				read.update(&c)
			}
		}
		out.Conversations = append(out.Conversations, c.summary)
	}
	return out, nil
}

// idArgs are also the result of a deletion.
type idArgs struct {
	ConversationID ID `json:"conversationId"`
}

func (s *Server) remove(_ context.Context, call toolCall, args *idArgs) (*idArgs, error) {
	return args, s.storeFailure(args.ConversationID, s.delete(key{call.caller, args.ConversationID}))
}
