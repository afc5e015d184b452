package main

import (
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// resultJSON is the answer to a call in the batch protocol.
type resultJSON struct {
	Text      string         `json:"text"`
	Content   []mcp.Content  `json:"content"`
	Questions []questionJSON `json:"questions"`
	Error     *callErrorJSON `json:"error,omitempty"`
	Paused    *pausedJSON    `json:"paused,omitempty"`
}

type questionJSON struct {
	Kind    elicitation.Kind `json:"kind"`
	Message string           `json:"message"`
}

func questionOf(req *elicitation.Request) questionJSON { return questionJSON{req.Kind, req.Message} }

type errorJSON struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// callErrorJSON adds the code and data of a server's JSON-RPC error.
type callErrorJSON struct {
	errorJSON
	Code *int64          `json:"code,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
}

func newCallErrorJSON(err error) *callErrorJSON {
	e := &callErrorJSON{errorJSON: errorJSON{mcpruntime.ErrorKind(err), err.Error()}}
	if rpc, ok := errors.AsType[*jsonrpc.Error](err); ok {
		e.Code, e.Data = &rpc.Code, rpc.Data
	}
	return e
}

func resultOf(result *mcpruntime.Result, asked []questionJSON) resultJSON {
	answer := resultJSON{Text: result.Text(), Content: orEmpty(result.Content), Questions: orEmpty(asked), Paused: pausedOf(result.Paused)}
	if result.Err != nil {
		answer.Error = newCallErrorJSON(result.Err)
	}
	return answer
}

// printResult writes the whole result, since a person has no way to page through
// the rest. With --provider it writes what that model would get.
func (a *app) printResult(result *mcpruntime.Result) {
	if a.dialect != nil {
		a.printContent(result.Content)
		return
	}
	a.printContent(result.Full)
}

// printContent writes text as it is, and a line about each other block.
func (a *app) printContent(blocks []mcp.Content) {
	for _, block := range blocks {
		switch b := block.(type) {
		case *mcp.TextContent:
			a.printText(b.Text)
		case *mcp.ImageContent:
			a.printf("[image: %s, %d bytes]", b.MIMEType, len(b.Data))
		case *mcp.AudioContent:
			a.printf("[audio: %s, %d bytes]", b.MIMEType, len(b.Data))
		case *mcp.ResourceLink:
			a.printf("[link: %s]", b.URI)
		case *mcp.EmbeddedResource:
			if b.Resource != nil {
				a.printResource(b.Resource)
			}
		default:
			a.printf("[other content; --json shows it]")
		}
	}
}

func (a *app) printResource(r *mcp.ResourceContents) {
	if len(r.Blob) > 0 {
		a.printf("[resource %s: %s, %d bytes]", r.URI, r.MIMEType, len(r.Blob))
	}
	a.printText(r.Text)
}
