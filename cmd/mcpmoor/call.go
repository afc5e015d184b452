package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// callTool runs one call, whose questions go to answerer.
func (h *host) callTool(ctx context.Context, call *mcpruntime.Call, answerer elicitation.Reviewer) (*mcpruntime.Result, resultJSON, error) {
	call.ID = h.questions.begin(answerer)
	result, err := h.CallTool(ctx, call)
	asked := h.questions.end()
	if err != nil {
		return nil, resultJSON{}, err
	}
	answer := resultOf(result, asked)
	if answer.Error != nil {
		answer.Error.Message = h.flags.reword(answer.Error.Message)
	}
	return result, answer, nil
}

func (a *app) call(ctx context.Context, operands []string) error {
	arguments, err := a.arguments(ctx, operands[1:])
	if err != nil {
		return err
	}
	h, err := a.openNamed(ctx, a.server)
	if err != nil {
		return err
	}
	defer h.close()
	call := &mcpruntime.Call{Name: operands[0], Arguments: bytes.TrimPrefix(arguments, []byte(byteOrderMark))}
	if a.server != "" {
		call.Name, call.Server, call.Tool = "", a.server, operands[0]
	}
	if err := a.completeCall(ctx, h, call, operands[0], operands[1:]); err != nil {
		return err
	}
	if a.dryRun {
		return a.printDryRun(ctx, h, call)
	}

	if a.stderrTTY && !a.showWire && !a.showStderr { // Their lines would run into the bar.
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
	a.notef("%s", a.explain(result.Err))
	if errors.Is(result.Err, mcpruntime.ErrNotFound) {
		if catalog, err := h.Catalog(ctx); err == nil {
			a.notef("%s", a.nameHint(catalog, operands[0]))
		}
	}
	return errReported
}

// completeCall does what needs the catalog: it types pairs by the tool's schema,
// and lets a direct server be called by its own names.
func (a *app) completeCall(ctx context.Context, h *host, call *mcpruntime.Call, name string, operands []string) error {
	if !arePairs(operands) && a.direct == nil {
		return nil
	}
	tool, err := h.liveTool(ctx, a.server, name)
	if err != nil {
		return err
	}
	if a.direct != nil && a.server == "" && tool.Name != name {
		call.Name, call.Server, call.Tool = "", directName, name
	}
	if !arePairs(operands) {
		return nil
	}
	if call.Name == "" {
		tool.InputSchema = definitionOf(tool).InputSchema
	}
	call.Arguments, err = typedArguments(tool.InputSchema, operands)
	return err
}

// liveTool finds a tool as its server lists it now: a cached list may have an old
// schema for it, or none. It is zero if there is none, which the call will report.
func (h *host) liveTool(ctx context.Context, server, name string) (mcpruntime.Tool, error) {
	catalog, err := h.Catalog(ctx)
	if err != nil {
		return mcpruntime.Tool{}, err
	}
	tool, found := findTool(catalog, server, name)
	h.connect(ctx, func(s mcpruntime.Server) bool {
		return s.Name == tool.Server || !found && (!s.Lazy || s.Name == server)
	})
	if catalog, err = h.Catalog(ctx); err != nil {
		return mcpruntime.Tool{}, err
	}
	tool, _ = findTool(catalog, server, name)
	return tool, nil
}

// arguments returns the JSON operand, if there is one. The Session judges it.
func (a *app) arguments(ctx context.Context, operands []string) (json.RawMessage, error) {
	switch {
	case len(operands) == 0:
		return nil, nil
	case arePairs(operands): // They are read once the schema is known.
		return nil, nil
	case len(operands) > 1:
		return nil, usagef("too many arguments for call: it takes one JSON object, or KEY=VALUE pairs")
	case operands[0] != "-":
		return json.RawMessage(operands[0]), nil
	}
	data, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.stdin, maxInputBytes+1)) })
	if len(data) > maxInputBytes {
		return nil, errInputTooLong
	}
	return data, err
}
