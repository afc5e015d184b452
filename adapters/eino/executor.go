package einomcp

import (
	"context"
	"encoding/json"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Paused is the Info of the interrupt of a paused call. Resume the run with that
// interrupt as a target, and [Answers] as its data, or nil for a call that waits for a
// task. A call that is no target stays paused.
type Paused struct {
	// ID is for [mcpruntime.Session.LookupPaused], which gives the call's questions.
	ID string
}

// Answers holds the answers to a paused call's questions, by their ID.
type Answers = map[string]elicitation.Response

func init() { schema.RegisterName[Paused]("mcpmoor.Paused.v1") } // for checkpoints

// executor runs the calls of one tool. The model never sees its ToolInfo.
type executor struct {
	run  *run
	name func() string
}

var _ tool.EnhancedInvokableTool = (*executor)(nil)

func (e *executor) Info(context.Context) (*schema.ToolInfo, error) { return namedInfo(e.name()), nil }

func (e *executor) InvokableRun(ctx context.Context, arguments *schema.ToolArgument, _ ...tool.Option) (*schema.ToolResult, error) {
	out, err := e.output(ctx, json.RawMessage(arguments.Text))
	if err != nil {
		return nil, err
	}
	if out.Paused == nil {
		return toolResult(out), nil
	}
	if err := e.run.reply.Err(); err != nil { // An interrupt would hide it.
		return nil, err
	}
	paused := Paused{ID: out.Paused.ID}
	return nil, tool.StatefulInterrupt(ctx, paused, paused)
}

// output starts the call, or resumes it if it has paused.
func (e *executor) output(ctx context.Context, arguments json.RawMessage) (bridge.Output, error) {
	if _, wasPaused, paused := tool.GetInterruptState[Paused](ctx); wasPaused {
		isTarget, _, answers := tool.GetResumeContext[Answers](ctx)
		return e.run.reply.Resume(ctx, paused.ID, func(string) (Answers, bool) { return answers, isTarget }), nil
	}
	open, err := loadOpenCalls(ctx)
	if err != nil {
		return bridge.Output{}, err
	}
	return e.run.reply.Run(ctx, &mcpruntime.Call{
		ID: compose.GetToolCallID(ctx), Name: e.name(), Arguments: arguments,
		Incomplete: bridge.Incomplete(open.FinishReason, arguments), Pause: e.run.pause,
	}), nil
}
