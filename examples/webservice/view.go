package main

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// These types are all that the page is told. JSON values travel as text, because
// JavaScript would round a large integer, and a person must see what will be sent.
type (
	stateView struct {
		Version, User string
		Servers       []serverView
		Questions     []questionView
		Approvals     []approvalView
	}
	serverView struct {
		Name, Problem string
		State         mcpruntime.State
		Login         mcpruntime.LoginState
		Tools         []toolView
	}
	toolView struct {
		Name, Title, Description string
		Fields                   []fieldView
	}
	questionView struct {
		ID, Server, Tool, Message, URL string
		Kind                           elicitation.Kind
		Arguments                      []namedValue
		Fields                         []fieldView
		Remember                       []elicitation.Remember
		Extents                        []elicitation.ExtentOffer
		Rule, Reason                   string
	}
	approvalView struct {
		ID, Server, Tool, Label string
		Scope                   elicitation.Remember
	}
	fieldView struct {
		Name, Title, Description, Default string
		Type                              elicitation.FieldType
		Required                          bool
		Options                           []namedValue
	}
	namedValue struct{ Name, JSON string }
	resultView struct{ Text, Failure string }
)

func viewOf(ctx context.Context, c *conversation) (*stateView, error) {
	version, _ := c.watch() // Read first, so that no change is missed.
	now, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	catalog, err := c.Catalog(now) // With no time to wait, it has the servers that are ready.
	if err != nil {
		return nil, err
	}
	tools := map[string][]toolView{}
	for _, tool := range catalog.All() {
		tools[tool.Server] = append(tools[tool.Server], toolView{tool.Name, cmp.Or(tool.Title, tool.Tool), tool.Description, inputsOf(tool)})
	}

	view := &stateView{Version: version, User: c.Tenant()[:6]}
	for _, status := range c.Status() {
		server := serverView{Name: status.Name, State: status.State, Login: status.Login, Tools: tools[status.Name]}
		if status.Err != nil && status.State != mcpruntime.StateAuthenticationRequired {
			server.Problem = status.Err.Error()
		}
		view.Servers = append(view.Servers, server)
	}
	for _, req := range c.questions.Open(c.owner()) {
		q := questionView{ID: req.ID, Kind: req.Kind, Server: req.Server, Message: req.Message, URL: req.URL, Fields: fieldsOf(req), Remember: req.Remember, Extents: req.Extents}
		if req.Approval != nil {
			q.Tool, q.Rule, q.Reason = req.Approval.Tool, req.Approval.Rule, req.Approval.Reason
			for _, argument := range req.Approval.Arguments {
				q.Arguments = append(q.Arguments, namedValue{argument.Name, string(argument.Value)})
			}
		}
		view.Questions = append(view.Questions, q)
	}
	grants, _ := c.Grants(ctx) // While the store is down, the page has those of this conversation.
	for _, g := range grants {
		view.Approvals = append(view.Approvals, approvalView{g.ID, g.Server, g.Tool, g.Label, g.Scope})
	}
	return view, nil
}

// inputsOf reads a tool's schema as a form, so that the page has one way to draw both.
func inputsOf(tool mcpruntime.Tool) []fieldView {
	params, _ := json.Marshal(map[string]json.RawMessage{"requestedSchema": tool.InputSchema})
	form, err := elicitation.Parse(params)
	if err != nil {
		return nil // The call's own validation then says what is missing.
	}
	return fieldsOf(form)
}

func fieldsOf(form *elicitation.Request) (fields []fieldView) {
	for _, f := range form.Fields {
		field := fieldView{Name: f.Name, Title: cmp.Or(f.Title, f.Name), Description: f.Description, Default: string(f.Default), Type: f.Type, Required: f.Required}
		for _, option := range f.Options {
			field.Options = append(field.Options, namedValue{option.Title, string(option.Value)})
		}
		fields = append(fields, field)
	}
	return fields
}
