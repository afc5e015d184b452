package genkitmcp

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/core/api"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// placeholder is the name of the tool that stands for all of the Session's.
const placeholder = "mcpmoor_session_tools"

var errHalfGiven = errors.New("genkitmcp: give Generate both ai.WithTools(tools) and ai.WithMiddleware(tools.Middleware)")

// Options configures [Tools]. Nil means the defaults.
type Options struct {
	// Pause turns a call that would wait, for a person or a task, into an interrupt:
	// see [Toolset.Resume]. The Session needs [mcpruntime.SessionOptions.Pauses]. False waits.
	Pause bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Toolset is a Session's tools. Give it to [ai.WithTools], beside any tools of your
// own, and give [Toolset.Middleware] to [ai.WithMiddleware]. It serves one Generate
// at a time.
type Toolset struct {
	// Tool is a placeholder, which Middleware replaces in each request.
	ai.Tool
	session *mcpruntime.Session
	pause   bool
	// resumed names the tools whose responses the next Generate will be given.
	resumed []string
	run     *run
}

// run is one Generate. It changes only while none of its calls is running.
type run struct {
	session    *mcpruntime.Session
	pause      bool
	registry   api.Registry
	registered map[string]bool
	step       *step
}

// Tools returns a Session's tools. It is cheap, and starts nothing.
func Tools(session *mcpruntime.Session, opts *Options) *Toolset {
	unused := func(*ai.ToolContext, struct{}) (string, error) { return "", errHalfGiven }
	return &Toolset{Tool: ai.NewTool(placeholder, "Stands for the tools of MCP servers.", unused), session: session, pause: opts != nil && opts.Pause}
}

// Register is called by Generate, with a registry that lasts as long as it does.
// Genkit fixes the tools that it offers, but looks up each call there by its name.
func (t *Toolset) Register(registry api.Registry) {
	t.Tool.Register(registry)
	t.run = &run{session: t.session, pause: t.pause, registry: registry, registered: map[string]bool{}}
	for _, name := range t.resumed {
		t.run.register(name)
	}
	t.resumed = nil
}

// Middleware offers the Session's current tools in each request, and prepares for
// the reply's calls.
func (t *Toolset) Middleware(next ai.ModelFunc) ai.ModelFunc {
	return func(ctx context.Context, request *ai.ModelRequest, stream ai.ModelStreamCallback) (*ai.ModelResponse, error) {
		sent := *request
		sent.Tools = slices.DeleteFunc(slices.Clone(request.Tools), func(d *ai.ToolDefinition) bool { return d.Name == placeholder })
		if t.run == nil || len(sent.Tools) == len(request.Tools) {
			return nil, errHalfGiven
		}
		sortResults(request.Messages)
		if last := t.run.step; last != nil {
			if err := last.finish(request.Messages); err != nil {
				return nil, err
			}
		}
		catalog, err := t.session.Catalog(ctx)
		if err != nil {
			return nil, err
		}
		own, tools := map[string]bool{}, bridge.Tools(catalog)
		for _, d := range sent.Tools {
			own[d.Name] = true
		}
		if err := bridge.CheckNames(catalog, own); err != nil {
			return nil, err
		}
		// Genkit lists them in a map's order, which would defeat a prompt cache.
		slices.SortFunc(sent.Tools, func(a, b *ai.ToolDefinition) int { return strings.Compare(a.Name, b.Name) })
		for _, tool := range tools {
			sent.Tools = append(sent.Tools, definition(tool))
		}
		sent.Messages = withImagesMoved(request.Messages, own)

		reply, err := next(ctx, &sent, stream)
		if err != nil {
			return nil, err
		}
		// The reply's History is made from this, and must hold each image once.
		reply.Request = new(sent)
		reply.Request.Messages = request.Messages
		t.run.expect(catalog, tools, reply, own)
		return reply, nil
	}
}

// expect prepares for a reply's calls. Every name that is not one of the agent's own
// goes to the Session, since an unknown one would end Generate.
func (r *run) expect(catalog *mcpruntime.Catalog, tools []bridge.Tool, reply *ai.ModelResponse, own map[string]bool) {
	requests := slices.DeleteFunc(reply.ToolRequests(), func(request *ai.ToolRequest) bool {
		return own[request.Name] || request.Name == placeholder || request.Name == ""
	})
	r.step = newStep(r.session, catalog, tools, reply.FinishReason, requests)
	r.step.pause = r.pause
	for _, request := range requests {
		r.register(request.Name)
	}
}

// register makes a name known to Genkit. The tool has no schema, so bad arguments reach
// the Session and the model hears why.
func (r *run) register(name string) {
	if r.registered[name] {
		return
	}
	r.registered[name] = true
	ai.NewMultipartTool(name, "", func(ctx *ai.ToolContext, input any) (*ai.MultipartToolResponse, error) {
		if r.step == nil {
			return nil, errors.New("genkitmcp: a paused call cannot be restarted; pass what Resume gave to ai.WithToolResponses")
		}
		return r.step.run(ctx, name, input)
	}).Register(r.registry)
}
