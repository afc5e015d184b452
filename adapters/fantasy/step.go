package fantasymcp

import (
	"context"
	"errors"
	"slices"

	"charm.land/fantasy"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// PrepareStep returns a function for [fantasy.WithPrepareStep] that offers the
// Session's current tools in each step. They replace those of [fantasy.WithTools],
// so pass the agent's own tools here. It may serve several runs at once.
//
// A function of your own can call it and change the result, and must return the
// context that it gets back.
func PrepareStep(session *mcpruntime.Session, own ...fantasy.AgentTool) fantasy.PrepareStepFunction {
	return func(ctx context.Context, opts fantasy.PrepareStepFunctionOptions) (context.Context, fantasy.PrepareStepResult, error) {
		if last := stepOf(ctx); last != nil && opts.StepNumber > 0 {
			if err := last.err(); err != nil {
				return ctx, fantasy.PrepareStepResult{}, err
			}
		}
		catalog, err := session.Catalog(ctx)
		if err != nil {
			return ctx, fantasy.PrepareStepResult{}, err
		}
		s := &step{catalog: catalog, reply: bridge.NewReply(session)}
		tools, names := []fantasy.AgentTool{}, map[string]bool{}
		for _, t := range own {
			tools, names[t.Info().Name] = append(tools, t), true
		}
		for _, t := range bridge.Tools(catalog) {
			tools = append(tools, newTool(s, t))
		}
		prepared := fantasy.PrepareStepResult{Model: Model(opts.Model), Tools: tools}
		return context.WithValue(ctx, stepKey{}, s), prepared, bridge.CheckNames(catalog, names)
	}
}

// step is one request to the model, and the calls of its reply.
type step struct {
	catalog *mcpruntime.Catalog
	reply   *bridge.Reply
	// said is set by the model, before any call runs.
	said *response
}

// response is what a tool needs to know of the model's reply. Fantasy runs calls
// whatever the finish reason, and completes arguments that were cut off.
type response struct {
	provider string
	finish   fantasy.FinishReason
	calls    []fantasy.ToolCall
}

type stepKey struct{}

func stepOf(ctx context.Context) *step {
	s, _ := ctx.Value(stepKey{}).(*step)
	return s
}

var errUnwrappedModel = errors.New("fantasymcp: the step used another model; wrap it with fantasymcp.Model")

func (s *step) err() error {
	if s.said == nil {
		return errUnwrappedModel
	}
	return s.reply.Err()
}

// incomplete returns why a call must not run, or "".
func (s *step) incomplete(call fantasy.ToolCall) string {
	if i := slices.IndexFunc(s.said.calls, func(c fantasy.ToolCall) bool { return c.ID == call.ID }); i >= 0 {
		call = s.said.calls[i]
	}
	return bridge.Incomplete(string(s.said.finish), []byte(call.Input))
}

// parallel reports whether all of the reply's calls may run together. Fantasy
// starts any other call while earlier parallel ones still run, so a reply that has
// both kinds runs in order.
func (s *step) parallel() bool {
	return s.said != nil && !slices.ContainsFunc(s.said.calls, func(call fantasy.ToolCall) bool {
		tool, _ := s.catalog.Lookup(call.Name)
		return !tool.Parallel
	})
}
