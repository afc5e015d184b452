// Package bedrockmcp connects a Session to the Converse API of AWS's
// bedrockruntime, whose types can neither be read from JSON nor written as it.
//
// Give the Session [provider.Bedrock] as its dialect. [Ask] or [AskStream] then
// completes a [provider.Loop]. For a loop of your own, [ToolConfig] and [Messages]
// turn the dialect's JSON into the SDK's types, and [Body] turns a reply back.
package bedrockmcp
