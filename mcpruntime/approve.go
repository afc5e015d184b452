package mcpruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// needsApproval is the table of approval modes.
func needsApproval(mode ApprovalMode, h hints, p Policy) bool {
	switch {
	case p.FullAccess || mode == ApprovalApprove:
		return false
	case mode == ApprovalPrompt:
		return true
	case mode == ApprovalWrites:
		return !h.onlyReads()
	case h.destructive == hintTrue:
		return true
	case h.readOnly == hintTrue:
		return false
	}
	return h.destructive != hintFalse || h.openWorld != hintFalse
}

// approvalMode takes the most specific setting. Server is nil for a host tool.
func (s *Session) approvalMode(server *Server, e *entry) ApprovalMode {
	if server == nil {
		return cmp.Or(s.hostTool(e.tool.Tool).Settings.Approval, ApprovalAuto)
	}
	return cmp.Or(server.Tools[e.tool.Tool].Approval, e.rule.approval, server.Approval, ApprovalAuto)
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

// approve returns nil if the call may run, and errMoved if it must be decided again.
func (x *execution) approve(ctx context.Context, server *Server, e *entry) error {
	s := x.s
	mode, policy := s.approvalMode(server, e), s.policyFor(server)
	if x.approved = false; !needsApproval(mode, e.def.hints, policy) {
		return nil
	}
	grant, files := s.grantFor(server, e), namedFiles(e.files, x.call.Arguments)
	if x.accepted.covers(grant, files) || mode == ApprovalAuto && s.remembers(ctx, grant) {
		x.approved = true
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
	remember, err := x.askApproval(asking, server, e, mode, policy)
	withdraw()
	withdrawn := <-watched // The policy may have changed back since.

	var denied *DeniedError
	refused := errors.As(err, &denied) && denied.Denial != DeniedCancelled
	switch {
	case ctx.Err() != nil || s.closed.Load():
		return cmp.Or(stopReason(ctx), ErrClosed)
	case (withdrawn || changed()) && !refused: // A no that was given stands.
		return errMoved
	case err != nil:
		return err
	}
	x.approved, x.accepted = true, acceptance{grant.ID, files}
	s.remember(ctx, grant, remember)
	return nil
}

// askApproval asks the permission hook, the automatic reviewer and the person,
// in that order, until one answers. Only the person can have it remembered.
func (x *execution) askApproval(ctx context.Context, server *Server, e *entry, mode ApprovalMode, policy Policy) (elicitation.Remember, error) {
	s := x.s
	req := x.approvalRequest(e)
	q := s.newQuestion(req)
	var answer elicitation.Response
	var err error
	defer func() { q.end(ctx, answer.Action, err) }()

	if hook := s.opts.Permission; hook != nil {
		answer, err = elicitation.Ask(ctx, elicitation.ReviewerFunc(func(ctx context.Context, req *elicitation.Request) (r elicitation.Response, err error) {
			s.work.add()
			defer s.work.done()
			return fromHost(s.m.logger, "the permission hook", func() (elicitation.Response, error) { return hook.Review(ctx, req) })
		}), req)
		if err != nil || answer.Action != "" {
			return "", s.verdict(answer, err, DeniedByHook)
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
			return "", s.verdict(answer, err, DeniedByReviewer)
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
	answer, err = elicitation.Ask(ctx, q.via(s.opts.Prompter, false), &forPerson)
	return answer.Remember, s.verdict(answer, err, DeniedDeclined)
}

// verdict reads an answer: nothing but a clean acceptance lets a call run.
func (s *Session) verdict(answer elicitation.Response, err error, declined Denial) error {
	switch {
	case errors.Is(err, context.Canceled) || errors.Is(err, elicitation.ErrAbandoned):
		return &DeniedError{Denial: DeniedCancelled}
	case err != nil:
		s.m.logger.Warn("asking for approval failed", "error", err)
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

func (x *execution) approvalRequest(e *entry) *elicitation.Request {
	t := &e.tool
	approval := &elicitation.Approval{
		Name: t.Name, Tool: t.Tool, Title: t.Title, Description: e.def.description,
		ConnectorID: t.Connector.ID, ConnectorName: t.Connector.Name, PluginID: t.Source.PluginID,
		Annotations: slices.Clone(e.def.annotations),
	}
	for name, value := range rawjson.Members(x.call.Arguments) {
		approval.Arguments = append(approval.Arguments, elicitation.Argument{Name: name, Value: slices.Clone(value)})
	}
	slices.SortFunc(approval.Arguments, func(a, b elicitation.Argument) int { return cmp.Compare(a.Name, b.Name) })
	for _, f := range namedFiles(e.files, x.call.Arguments) {
		approval.Files = append(approval.Files, elicitation.File{Argument: f.argument, Path: f.path})
	}

	message := fmt.Sprintf("Allow %q to run?", t.Tool)
	if t.Server != "" {
		message = fmt.Sprintf("Allow %q to run %q?", cmp.Or(t.Connector.Name, t.Server), t.Tool)
	}
	return &elicitation.Request{
		Kind: elicitation.KindApproval, Message: message, Server: t.Server,
		CallID: x.call.ID, TurnID: x.call.TurnID, Approval: approval,
	}
}
