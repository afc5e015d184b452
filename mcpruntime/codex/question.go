package codex

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	maxQuestionBytes = 1 << 20 // as for a standard form

	keyPersist = "persist"
	keyStrict  = "codex_strict_auto_review"
)

// readQuestion returns nil for a request that was not advertised.
func (e *Extensions) readQuestion(q *mcpruntime.ServerQuestion) (req *elicitation.Request, err error) {
	switch q.Method {
	case "elicitation/create":
		req, err = elicitation.Parse(q.Params)
	case "openai/form":
		if e.Form {
			req, err = readOpaqueForm(q.Params)
		}
	case "openai/elicitation/create":
		switch mode := parseObject(q.Params).text("mode"); {
		case mode == modeVerification:
			return readVerification(q.Params) // The Session cancels it unless it is enabled.
		case e.Elicitation && mode == "form":
			if req, err = readOpaqueForm(q.Params); err == nil {
				req.OpaqueInput = len(parseObject(req.Schema).child("properties")) > 0
			}
		case e.Elicitation:
			err = invalidParams("the mode of openai/elicitation/create is not supported")
		}
	}
	if req == nil || err != nil {
		return nil, err
	}
	if err := readMarks(req, q.Gateway); err != nil {
		req.Malformed = err.Error()
	}
	return req, nil
}

func invalidParams(message string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
}

func readOpaqueForm(data json.RawMessage) (*elicitation.Request, error) {
	if len(data) > maxQuestionBytes {
		return nil, invalidParams("the form is larger than 1 MiB")
	}
	params := parseObject(data)
	if !params.has("requestedSchema") {
		return nil, invalidParams("the form has no requestedSchema")
	}
	return &elicitation.Request{
		Kind: elicitation.KindForm, Opaque: true, Message: params.text("message"),
		Params: data, Meta: params.child("_meta"), Schema: params["requestedSchema"],
	}, nil
}

// readMarks applies the keys of a question's _meta. An error declines it.
func readMarks(req *elicitation.Request, gateway bool) error {
	meta := object(req.Meta)
	if _, marked := meta[keyStrict]; marked && member[bool](meta, keyStrict) == nil {
		req.Strict = true
		return errors.New(keyStrict + " is not a boolean")
	}
	if req.Strict = meta.isTrue(keyStrict); !req.Strict { // Strict review is of each request.
		req.Remember = offered(meta)
	}

	switch kind := meta.text("codex_approval_kind"); {
	case kind == "tool_suggestion":
		req.Suggestion = true
	case meta.text("codex_request_type") == "approval_request":
		if meta.has("codex_approval_kind") && kind != "mcp_tool_call" {
			return errors.New("a request for approval must have the codex_approval_kind mcp_tool_call")
		}
		req.Nested, req.CallID = true, meta.text(keyCallID)
		return readApproval(req, meta, gateway)
	case meta.has("codex_approval_kind") && req.Kind == elicitation.KindForm:
		return readApproval(req, meta, gateway) // An approval is never form input.
	}
	return nil
}

func offered(meta object) (choices []elicitation.Remember) {
	named := []string{meta.text(keyPersist)}
	if list := member[[]string](meta, keyPersist); list != nil {
		named = *list
	}
	for _, choice := range []elicitation.Remember{elicitation.RememberSession, elicitation.RememberAlways} {
		if slices.Contains(named, string(choice)) {
			choices = append(choices, choice)
		}
	}
	return choices
}

// readApproval reads what a server says of the action that it wants approved.
func readApproval(req *elicitation.Request, meta object, gateway bool) error {
	arguments := meta.child("tool_params")
	if arguments == nil && meta.has("tool_params") {
		return errors.New("tool_params is not an object")
	}
	approval := &elicitation.Approval{
		Tool: strings.TrimSpace(meta.text("tool_name")), Title: meta.text("tool_title"), Description: meta.text("tool_description"),
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		approval.Arguments = append(approval.Arguments, elicitation.Argument{Name: name, Value: arguments[name]})
	}
	if gateway {
		if meta.has("connector_id") && member[string](meta, "connector_id") == nil {
			return errors.New("connector_id is not a string")
		}
		approval.ConnectorID, approval.ConnectorName = meta.text("connector_id"), meta.text("connector_name")
	}
	req.Approval = approval
	return nil
}
