package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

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

// callTool runs one call, whose questions go to answerer.
func (h *host) callTool(ctx context.Context, call *mcpruntime.Call, answerer elicitation.Reviewer) (*mcpruntime.Result, resultJSON, error) {
	call.ID = h.questions.begin(answerer)
	result, err := h.CallTool(ctx, call)
	asked := h.questions.end()
	if err != nil {
		return nil, resultJSON{}, err
	}
	return result, resultOf(result, asked), nil
}

func resultOf(result *mcpruntime.Result, asked []questionJSON) resultJSON {
	answer := resultJSON{Text: result.Text(), Content: orEmpty(result.Content), Questions: orEmpty(asked), Paused: pausedOf(result.Paused)}
	if result.Err != nil {
		answer.Error = newCallErrorJSON(result.Err)
	}
	return answer
}

func (a *app) call(ctx context.Context, operands []string) error {
	arguments, err := a.arguments(ctx, operands[1:])
	if err != nil {
		return err
	}
	call := &mcpruntime.Call{Arguments: bytes.TrimPrefix(arguments, []byte(byteOrderMark))}
	var h *host
	if a.server != "" {
		call.Server, call.Tool = a.server, operands[0]
		h, err = a.openOne(ctx, a.server)
	} else {
		call.Name = operands[0]
		h, err = a.openAll(ctx)
	}
	if err != nil {
		return err
	}
	defer h.close()
	if err := a.completeCall(ctx, h, call, operands[0], operands[1:]); err != nil {
		return err
	}
	if a.dryRun {
		return a.printDryRun(ctx, h, call)
	}

	if a.stderrTTY {
		h.progress.start()
	}
	result, answer, err := h.callTool(ctx, call, a.person())
	h.progress.stop()
	if err != nil {
		return err
	}
	switch {
	case a.json:
		if err := a.printJSON(answer); err != nil || result.Err == nil {
			return err
		}
		return errReported
	case result.Err == nil:
		a.printResult(result)
		return nil
	case errors.Is(result.Err, mcpruntime.ErrTool):
		a.printResult(result)
		return fmt.Errorf("%s: %w", operands[0], mcpruntime.ErrTool)
	}
	a.notef("%s", explain(result.Err))
	if errors.Is(result.Err, mcpruntime.ErrNotFound) {
		a.notef("%s", h.nameHint(ctx, operands[0]))
	}
	return errReported
}

// nameHint helps with a name that was not found, such as a catalog name given with --server.
func (h *host) nameHint(ctx context.Context, name string) string {
	if catalog, err := h.Catalog(ctx); err == nil {
		if tool, ok := catalog.Lookup(name); ok {
			return fmt.Sprintf("with --server, the name is %s", tool.Tool)
		}
	}
	return `"mcpmoor tools" lists the names, and the servers that failed`
}

// arguments returns the JSON operand, if there is one. The Session judges it.
func (a *app) arguments(ctx context.Context, operands []string) (json.RawMessage, error) {
	switch {
	case len(operands) == 0:
		return nil, nil
	case arePairs(operands): // They are read once the schema is known.
		if slices.ContainsFunc(operands, func(pair string) bool { return !arePairs([]string{pair}) }) {
			return nil, usagef("too many arguments for call: it takes one JSON object, or KEY=VALUE pairs")
		}
		return nil, nil
	case operands[0] != "-":
		return json.RawMessage(operands[0]), nil
	}
	data, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.stdin, maxInputBytes+1)) })
	if len(data) > maxInputBytes {
		return nil, errInputTooLong
	}
	return data, err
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
