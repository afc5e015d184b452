package main

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// These types are all that the page is told. JSON values travel as text, because
// JavaScript would round a large integer, and a person must see what will be sent.
type (
	stateView struct {
		User, Notice string
		Servers      []serverView
		Calls        []callView
		Approvals    []approvalView
	}
	serverView struct {
		Name  string
		State mcpruntime.State
		Login mcpruntime.LoginState
		Tools []toolView
	}
	toolView struct {
		Name, Title, Description string
		Fields                   []fieldView
	}
	// A call with neither Questions nor an Outcome is running.
	callView struct {
		ID, Server, Title, Problem string
		Number                     int
		Started                    time.Time
		Arguments                  []namedValue
		Questions                  []questionView
		Outcome                    *outcome
	}
	questionView struct {
		ID, Server, Tool, Message, URL, Rule, Reason, Problem string
		Kind                                                  elicitation.Kind
		Arguments                                             []namedValue
		Fields                                                []fieldView
		// Always lists the lasting approvals on offer, from the narrowest to the whole tool.
		Always []extentView
	}
	extentView struct {
		Extent elicitation.Extent
		Label  string
	}
	approvalView struct{ ID, Server, Tool, Label string }
	fieldView    struct {
		Name, Title, Description, Default string
		Type                              elicitation.FieldType
		Required                          bool
		MinLength                         int
		Options                           []namedValue
	}
	namedValue struct{ Name, JSON string }
)

const anyArguments = "with any arguments"

func viewOf(ctx context.Context, c *conversation) (view *stateView, err error) {
	view = &stateView{User: c.Tenant()[:6]}
	if view.Servers, err = serversOf(ctx, c); err != nil {
		return nil, err
	}
	if view.Calls, err = c.activity(ctx); err != nil {
		return nil, err
	}
	grants, err := c.Grants(ctx)
	if err != nil {
		view.Notice = "Your lasting approvals cannot be read at the moment, so you may be asked again."
	}
	for _, g := range grants {
		view.Approvals = append(view.Approvals, approvalView{g.ID, g.Server, g.Tool, cmp.Or(g.Label, anyArguments)})
	}
	return view, nil
}

func serversOf(ctx context.Context, c *conversation) (servers []serverView, err error) {
	all, err := c.tools(ctx)
	if err != nil {
		return nil, err
	}
	tools := map[string][]toolView{}
	for _, tool := range all {
		tools[tool.Server] = append(tools[tool.Server], toolView{tool.Name, cmp.Or(tool.Title, tool.Tool), tool.Description, inputsOf(tool)})
	}
	for _, s := range c.Status() {
		servers = append(servers, serverView{s.Name, s.State, s.Login, tools[s.Name]})
	}
	return servers, nil
}

func callViewOf(r *callRecord, at status) callView {
	view := callView{ID: r.ID, Server: r.Server, Title: r.Title, Number: r.Number, Started: r.Started, Outcome: at.outcome}
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal([]byte(r.Arguments), &arguments) // The call itself refuses what is no object.
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		view.Arguments = append(view.Arguments, namedValue{name, string(arguments[name])})
	}
	switch {
	case at.waiting != nil:
		view.Problem = r.Problem
		for _, req := range at.waiting.Questions {
			view.Questions = append(view.Questions, questionViewOf(req))
		}
	case at.outcome == nil:
		for _, live := range r.Live {
			if live.Answer == nil {
				view.Questions = append(view.Questions, live.Question)
			}
		}
	}
	return view
}

func questionViewOf(req *elicitation.Request) questionView {
	q := questionView{ID: req.ID, Kind: req.Kind, Server: req.Server, Message: req.Message, URL: req.URL, Fields: fieldsOf(req)}
	if req.Problem != "" {
		q.Problem = invalidAnswer(req.Problem)
	}
	if req.Approval != nil {
		q.Tool, q.Rule, q.Reason = req.Approval.Tool, req.Approval.Rule, req.Approval.Reason
		for _, argument := range req.Approval.Arguments {
			q.Arguments = append(q.Arguments, namedValue{argument.Name, string(argument.Value)})
		}
	}
	for _, offer := range slices.Concat(req.Extents, []elicitation.ExtentOffer{{Label: anyArguments, Remember: req.Remember}}) {
		if req.Kind == elicitation.KindApproval && slices.Contains(offer.Remember, elicitation.RememberAlways) {
			q.Always = append(q.Always, extentView{offer.Extent, offer.Label})
		}
	}
	return q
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
		field := fieldView{Name: f.Name, Title: cmp.Or(f.Title, f.Name), Description: f.Description, Default: string(f.Default), Type: f.Type, Required: f.Required, MinLength: f.MinLength}
		for _, option := range f.Options {
			field.Options = append(field.Options, namedValue{option.Title, string(option.Value)})
		}
		fields = append(fields, field)
	}
	return fields
}
