package genkitmcp

import (
	"github.com/firebase/genkit/go/ai"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
)

func definition(tool bridge.Tool) *ai.ToolDefinition {
	schema, _ := bridge.Value(tool.Schema).(map[string]any)
	retypeChoices(schema)
	return &ai.ToolDefinition{Name: tool.Name, Description: tool.Description, InputSchema: schema}
}

// retypeChoices gives each anyOf the Go type in which the Google plugin looks for it.
// With any other it refuses the whole request.
func retypeChoices(schema map[string]any) {
	properties, _ := schema["properties"].(map[string]any)
	for _, property := range properties {
		inner, _ := property.(map[string]any)
		retypeChoices(inner)
	}
	if items, ok := schema["items"].(map[string]any); ok {
		retypeChoices(items)
	}
	choices, _ := schema["anyOf"].([]any)
	var retyped []map[string]any
	for _, choice := range choices {
		if inner, ok := choice.(map[string]any); ok {
			retypeChoices(inner)
			retyped = append(retyped, inner)
		}
	}
	if len(retyped) > 0 && len(retyped) == len(choices) {
		schema["anyOf"] = retyped
	}
}
