package einomcp

import (
	"context"
	"fmt"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Options configures [Configure]. Nil means the defaults.
type Options struct {
	// Pause turns a call that would wait, for a person or a task, into an interrupt:
	// see [Paused]. The Session needs [mcpruntime.SessionOptions.Pauses]. False waits.
	Pause bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Configure adds a Session's tools to the configuration of an agent, and returns
// it. Call it once, after setting the rest. The agent keeps its own tools, and its
// handlers and middlewares see the Session's tools like any other. It may have
// several runs at once.
func Configure(config *adk.ChatModelAgentConfig, session *mcpruntime.Session, opts *Options) *adk.ChatModelAgentConfig {
	h := &handler{session: session, pause: opts != nil && opts.Pause}
	config.Handlers = slices.Concat([]adk.ChatModelAgentMiddleware{h}, config.Handlers)
	tools := &config.ToolsConfig
	// It comes first, so that it sees the calls that another middleware answers.
	tools.ToolCallMiddlewares = slices.Concat([]compose.ToolMiddleware{{EnhancedInvokable: h.inOrder}}, tools.ToolCallMiddlewares)
	unknown := tools.UnknownToolsHandler
	if unknown == nil {
		unknown = answerUnknown
	}
	// A call also ends here if a later handler has taken its tool out of the run.
	tools.UnknownToolsHandler = func(ctx context.Context, name, input string) (text string, err error) {
		err = h.run(ctx).inOrder(ctx, compose.GetToolCallID(ctx), name, func() error {
			text, err = unknown(ctx, name, input)
			return err
		})
		return text, err
	}
	return config
}

// handler is the agent's middleware. It is also the key of its run in a context.
type handler struct {
	adk.BaseChatModelAgentMiddleware
	session *mcpruntime.Session
	pause   bool
}

func (h *handler) run(ctx context.Context) *run { return ctx.Value(h).(*run) }

// BeforeAgent registers every tool that the model may come to call. It also begins
// a run that resumes from a checkpoint.
func (h *handler) BeforeAgent(ctx context.Context, agent *adk.ChatModelAgentContext) (context.Context, *adk.ChatModelAgentContext, error) {
	catalog, err := h.session.Catalog(ctx)
	if err != nil {
		return ctx, nil, err
	}
	r := newRun(h.session, catalog, h.pause)
	agent.Tools = slices.Concat(r.executors(), agent.Tools)
	return context.WithValue(ctx, h, r), agent, nil
}

// BeforeModelRewriteState offers the current tools in place of the registered ones.
func (h *handler) BeforeModelRewriteState(ctx context.Context, state *adk.ChatModelAgentState, _ *adk.ModelContext) (context.Context, *adk.ChatModelAgentState, error) {
	r := h.run(ctx)
	err := r.reply.Err()
	if err == nil {
		r.catalog, err = h.session.Catalog(ctx)
	}
	if err != nil {
		return ctx, nil, err
	}
	state.ToolInfos = slices.DeleteFunc(slices.Clone(state.ToolInfos), fromSession)
	own := map[string]bool{}
	for _, info := range state.ToolInfos {
		own[info.Name] = true
	}
	for _, t := range bridge.Tools(r.catalog) {
		state.ToolInfos = append(state.ToolInfos, toolInfo(t))
	}
	state.Messages = withMediaMoved(state.Messages, own)
	return ctx, state, bridge.CheckNames(r.catalog, own)
}

// AfterModelRewriteState prepares for the reply's calls.
func (h *handler) AfterModelRewriteState(ctx context.Context, state *adk.ChatModelAgentState, _ *adk.ModelContext) (context.Context, *adk.ChatModelAgentState, error) {
	reply, reason := state.Messages[len(state.Messages)-1], ""
	if reply.ResponseMeta != nil {
		reason = reply.ResponseMeta.FinishReason
	}
	return ctx, state, h.run(ctx).expect(ctx, reply.ToolCalls, reason)
}

// AfterAgent reports what stopped a call whose result is returned directly.
func (h *handler) AfterAgent(ctx context.Context, _ *adk.ChatModelAgentState) (context.Context, error) {
	return ctx, h.run(ctx).reply.Err()
}

// inOrder holds back a call of the Session's until it may run. Eino starts all of a
// reply's calls at once.
func (h *handler) inOrder(next compose.EnhancedInvokableToolEndpoint) compose.EnhancedInvokableToolEndpoint {
	return func(ctx context.Context, input *compose.ToolInput) (output *compose.EnhancedInvokableToolOutput, err error) {
		err = h.run(ctx).inOrder(ctx, input.CallID, input.Name, func() error {
			output, err = next(ctx, input)
			return err
		})
		return output, err
	}
}

// answerUnknown tells the model of a name that is not registered, which would
// otherwise end the run. Eino sends no event for such a call, and a transcript made
// from the events would leave it unanswered.
func answerUnknown(ctx context.Context, name, _ string) (string, error) {
	text := fmt.Sprintf("The call failed.\nThere is no tool named %q at the moment.", name)
	message := schema.ToolMessage(text, compose.GetToolCallID(ctx), schema.WithToolName(name))
	return text, adk.SendEvent(ctx, adk.EventFromMessage(message, nil, schema.Tool, name))
}
