package fantasymcp

import (
	"context"
	"encoding/json"

	"charm.land/fantasy"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// tool is one of the Session's tools, for one step.
type tool struct {
	step    *step
	info    fantasy.ToolInfo
	options fantasy.ProviderOptions
}

func newTool(s *step, t bridge.Tool) *tool {
	// Neither may be nil, which would be sent as null.
	info := fantasy.ToolInfo{Name: t.Name, Description: t.Description, Parameters: map[string]any{}, Required: []string{}}
	for name, property := range rawjson.Members(rawjson.Get(t.Schema, "properties")) {
		info.Parameters[name] = bridge.Value(property)
	}
	for required := range rawjson.Elements(rawjson.Get(t.Schema, "required")) {
		name, _ := rawjson.String(required)
		info.Required = append(info.Required, name)
	}
	return &tool{step: s, info: info}
}

func (t *tool) Info() fantasy.ToolInfo {
	info := t.info
	info.Parallel = t.step.parallel()
	return info
}

func (t *tool) ProviderOptions() fantasy.ProviderOptions { return t.options }

func (t *tool) SetProviderOptions(options fantasy.ProviderOptions) { t.options = options }

func (t *tool) Run(ctx context.Context, call fantasy.ToolCall) (fantasy.ToolResponse, error) {
	if t.step.said == nil {
		return fantasy.NewTextErrorResponse(errUnwrappedModel.Error()), nil
	}
	request := &mcpruntime.Call{ID: call.ID, Name: t.info.Name, Arguments: json.RawMessage(call.Input), Incomplete: t.step.incomplete(call)}
	return toolResponse(t.step.reply.Run(ctx, request), t.step.said.provider), nil
}
