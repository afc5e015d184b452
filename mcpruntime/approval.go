package mcpruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// approval is one call's way through approval. It outlasts the call's starting over.
type approval struct {
	s    *Session
	call *Call

	granted  bool // this attempt needed approval, and has it
	accepted acceptance
	endTurn  func() // set while it holds the person's attention
}

// acceptance is a yes that was given to one call. It holds when the call starts
// over, as long as the question would be the same.
type acceptance struct {
	grantID string
	files   []namedFile
}

func (a acceptance) covers(grant Grant, files []namedFile) bool {
	return a.grantID == grant.ID && slices.Equal(a.files, files)
}

// mode takes the most specific setting. Server is nil for a host tool.
func (a *approval) mode(server *Server, e *entry) ApprovalMode {
	if server == nil {
		return cmp.Or(a.s.hostTool(e.tool.Tool).Settings.Approval, ApprovalAuto)
	}
	return cmp.Or(server.Tools[e.tool.Tool].Approval, e.rule.approval, server.Approval, ApprovalAuto)
}

// holds reports whether the call may still run, under the policy as it is now.
func (a *approval) holds(server *Server, e *entry) bool {
	return a.granted || !needsApproval(a.mode(server, e), e.def.Hints, a.s.policyFor(server))
}

// obtain returns nil if the call may run, and pool.ErrMoved if it must be decided again.
func (a *approval) obtain(ctx context.Context, server *Server, e *entry) error {
	s := a.s
	mode, policy := a.mode(server, e), s.policyFor(server)
	a.granted = false
	if !needsApproval(mode, e.def.Hints, policy) {
		return nil
	}
	grant, files := newGrant(s.tenant, server, e), namedFiles(e.files, a.call.Arguments)
	if a.accepted.covers(grant, files) || mode == ApprovalAuto && s.grants.has(ctx, grant.ID) {
		a.granted = true
		return nil
	}

	// The question is withdrawn if the policy changes under it.
	changed := func() bool {
		now := s.policyFor(s.currentOr(server))
		return now.FullAccess != policy.FullAccess || now.NeverAsk != policy.NeverAsk
	}
	asking, withdraw := context.WithCancel(ctx)
	watched := make(chan bool)
	go func() {
		sawChange := s.waitUntil(asking, changed) == nil
		withdraw()
		watched <- sawChange
	}()
	a.endTurn = func() {}
	remember, err := a.ask(asking, server, e, mode, policy)
	defer a.endTurn() // after the answer is remembered, for the next call in line
	withdraw()
	withdrawn := <-watched // The policy may have changed back since.

	var denied *DeniedError
	refused := errors.As(err, &denied) && denied.Denial != DeniedCancelled
	switch {
	case ctx.Err() != nil || s.life.closed.Load():
		return cmp.Or(stopReason(ctx), ErrClosed)
	case (withdrawn || changed()) && !refused: // A no that was given stands.
		return pool.ErrMoved
	case err != nil:
		return err
	}
	a.granted, a.accepted = true, acceptance{grant.ID, files}
	s.grants.add(ctx, grant, remember)
	return nil
}

// ask asks the permission hook, the automatic reviewer and the person,
// in that order, until one answers. Only the person can have it remembered.
func (a *approval) ask(ctx context.Context, server *Server, e *entry, mode ApprovalMode, policy Policy) (elicitation.Remember, error) {
	s := a.s
	req := a.request(e)
	prompter := a.call.run.approvalPrompter(req)
	q := newQuestion(s, req)
	var answer elicitation.Response
	var err error
	defer func() { q.end(ctx, answer.Action, err) }()

	if hook := s.opts.Permission; hook != nil {
		answer, err = elicitation.Ask(ctx, elicitation.ReviewerFunc(func(ctx context.Context, req *elicitation.Request) (r elicitation.Response, err error) {
			s.life.work.Add()
			defer s.life.work.Done()
			return callback.Value(s.guard, "the permission hook", func() (elicitation.Response, error) { return hook.Review(ctx, req) })
		}), req)
		if err != nil || answer.Action != "" {
			return "", a.verdict(answer, err, DeniedByHook)
		}
	}
	if policy.NeverAsk {
		return "", &DeniedError{Denial: DeniedByPolicy}
	}
	if s.opts.Reviewer != nil && server != nil && valueOr(e.rule.autoReview, server.AutoReview) {
		limited, cancel := context.WithTimeout(ctx, s.opts.ReviewTimeout)
		defer cancel()
		answer, err = elicitation.Ask(limited, q.via(s.opts.Reviewer, true), req)
		if errors.Is(err, context.DeadlineExceeded) {
			return "", &DeniedError{Denial: DeniedReviewTimeout}
		}
		if err != nil || answer.Action != "" {
			return "", a.verdict(answer, err, DeniedByReviewer)
		}
	}

	if prompter != nil {
		if ctx, a.endTurn, err = s.prompts.wait(ctx, s.events); err != nil {
			return "", a.verdict(answer, err, DeniedDeclined)
		}
		if s.prompts.queueing() && mode == ApprovalAuto && s.grants.has(ctx, newGrant(s.tenant, server, e).ID) {
			answer.Action = elicitation.Accept // The answer to an earlier call covers this one.
			return "", nil
		}
	}
	forPerson := *req
	if mode == ApprovalAuto {
		forPerson.Remember = []elicitation.Remember{elicitation.RememberSession}
		// A Transport with no Identity has no address that a lasting approval could be bound to.
		if s.opts.Approvals != nil && (server == nil || server.Transport == nil || server.Identity != "") {
			forPerson.Remember = append(forPerson.Remember, elicitation.RememberAlways)
		}
	}
	answer, err = elicitation.Ask(ctx, q.via(prompter, false), &forPerson)
	return answer.Remember, a.verdict(answer, err, DeniedDeclined)
}

// verdict reads an answer: nothing but a clean acceptance lets a call run.
func (a *approval) verdict(answer elicitation.Response, err error, declined Denial) error {
	switch {
	case errors.Is(err, errWaiting):
		return err
	case errors.Is(err, context.Canceled) || errors.Is(err, elicitation.ErrAbandoned):
		return &DeniedError{Denial: DeniedCancelled}
	case err != nil:
		a.s.m.logger.Warn("asking for approval failed", "error", err)
		return &DeniedError{Denial: DeniedReviewFailed}
	case answer.Action == elicitation.Accept:
		return nil
	case answer.Action == elicitation.Decline:
		return &DeniedError{Denial: declined, Reason: answer.Reason}
	case answer.Action == elicitation.Cancel:
		return &DeniedError{Denial: DeniedCancelled, Reason: answer.Reason}
	}
	return &DeniedError{Denial: DeniedNobodyToAsk}
}

func (a *approval) request(e *entry) *elicitation.Request {
	t := &e.tool
	approval := &elicitation.Approval{
		Name: t.Name, Tool: t.Tool, Title: t.Title, Description: e.def.Description,
		ConnectorID: t.Connector.ID, ConnectorName: t.Connector.Name, PluginID: t.Source.PluginID,
		Annotations: slices.Clone(e.def.Annotations),
	}
	for name, value := range rawjson.Members(a.call.Arguments) {
		approval.Arguments = append(approval.Arguments, elicitation.Argument{Name: name, Value: slices.Clone(value)})
	}
	slices.SortFunc(approval.Arguments, func(a, b elicitation.Argument) int { return cmp.Compare(a.Name, b.Name) })
	for _, f := range namedFiles(e.files, a.call.Arguments) {
		approval.Files = append(approval.Files, elicitation.File{Argument: f.argument, Path: f.path})
	}

	message := fmt.Sprintf("Allow %q to run?", t.Tool)
	if t.Server != "" {
		message = fmt.Sprintf("Allow %q to run %q?", cmp.Or(t.Connector.Name, t.Server), t.Tool)
	}
	return &elicitation.Request{
		Kind: elicitation.KindApproval, Message: message, Server: t.Server,
		CallID: a.call.ID, TurnID: a.call.TurnID, Approval: approval,
	}
}
