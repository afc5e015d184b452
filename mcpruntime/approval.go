package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
)

// approval is one call's way through approval. It outlasts the call's starting over.
type approval struct {
	s    *Session
	call *Call

	// These are the latest attempt's.
	view    *view
	ruling  Ruling
	narrow  narrowGrants // if they were looked for
	granted bool         // it needed approval, and has it
	// waited says that there has been time since for a path to become a link, or for
	// the conversation to read from another server.
	waited bool

	accepted acceptance
	endTurn  func() // set while it holds the person's attention
}

// acceptance is a yes that was given to one call. It holds when the call starts
// over, as long as the question would be the same.
type acceptance struct {
	grantID string
	files   []namedFile
	rule    string // the one that asked, if any
}

func (a acceptance) covers(next acceptance) bool {
	return a.grantID == next.grantID && slices.Equal(a.files, next.files) && (next.rule == "" || a.rule == next.rule)
}

// mode takes the most specific setting. Server is nil for a host tool.
func (a *approval) mode(server *Server, e *entry) ApprovalMode {
	if server == nil {
		return cmp.Or(a.s.hostTool(e.tool.Tool).Settings.Approval, ApprovalAuto)
	}
	return cmp.Or(server.Tools[e.tool.Tool].Approval, e.rule.approval, server.Approval, ApprovalAuto)
}

// judge asks the guards of a view about one of its own entries. They know no other view's.
func (a *approval) judge(v *view, e *entry) Ruling {
	judges := v.judges[e]
	if judges == nil {
		return Ruling{}
	}
	s := a.s
	call := &ProposedCall{Arguments: a.call.Arguments, ServersRead: s.serversRead}
	for _, f := range e.files {
		call.FileArguments, call.FileRoot = append(call.FileArguments, f.name), s.opts.Files.Root
	}
	return judges.strictest(s.m.logger, call)
}

// judgeByName is judge for a tool that may be from an earlier view.
func (a *approval) judgeByName(v *view, t *Tool) Ruling {
	if ruling, withheld := v.screens[t.Server].withholds(t.Tool); withheld {
		return ruling
	}
	return a.judge(v, v.tool(t.Server, t.Tool))
}

// askedBy returns the ruling if it is what demands approval, and else none.
func (a *approval) askedBy() Ruling {
	if a.ruling.Decision != DecisionAsk {
		return Ruling{}
	}
	return a.ruling
}

// holds reports whether the call may still run, under the policy and the rules as they are now.
func (a *approval) holds(v *view, server *Server, e *entry) bool {
	ruling := a.ruling
	if a.waited || v != a.view {
		ruling = a.judgeByName(v, &e.tool)
	}
	switch clearanceOf(ruling.Decision, a.mode(server, e), e.def.Hints, a.s.policyFor(server)) {
	case cleared, clearedByRule:
		return true
	case neverCleared:
		return false
	default:
		return a.granted && (ruling == a.ruling || ruling.Decision != DecisionAsk)
	}
}

// remembered looks for an approval of the whole tool, and then for a narrower one.
func (a *approval) remembered(ctx context.Context, whole Grant, server *Server, e *entry) bool {
	if script := a.call.script(); script != nil && slices.Contains(script.allowed.list(), whole.ID) {
		return true
	}
	return a.s.grants.has(ctx, whole.ID, func() []string {
		place := placeOf(server)
		a.narrow = narrowGrantsOf(whole, a.call.Arguments, func(key string) toolargs.Place {
			if slices.ContainsFunc(e.files, func(f fileParam) bool { return f.name == key }) {
				return toolargs.LocalPlace(a.s.opts.Files.Root)
			}
			return place
		})
		return a.narrow.ids
	})
}

// obtain returns nil if the call may run, and pool.ErrMoved if it must be decided again.
func (a *approval) obtain(ctx context.Context, v *view, server *Server, e *entry) error {
	s := a.s
	policy := s.policyFor(server)
	a.view, a.narrow, a.granted = v, narrowGrants{}, false
	a.ruling, a.waited = a.judge(v, e), len(e.files) > 0
	need := clearanceOf(a.ruling.Decision, a.mode(server, e), e.def.Hints, policy)
	switch need {
	case cleared, clearedByRule:
		return nil
	case neverCleared:
		return a.ruling.refusal()
	default:
	}
	a.waited = true
	grant := newGrant(s.tenant, server, e)
	wanted := acceptance{grant.ID, namedFiles(e.files, a.call.Arguments), a.askedBy().String()}
	if a.granted = a.accepted.covers(wanted); !a.granted && need == needsGrantOrYes {
		a.granted = a.remembered(ctx, grant, server, e)
	}
	if a.granted {
		return nil
	}

	// The question is withdrawn if the policy or the rules change under it. The
	// goroutine that watches for that has a copy, and so shares nothing.
	watching := approval{s: s, call: a.call, ruling: a.ruling}
	changed := func() bool {
		now := s.policyFor(s.currentOr(server))
		if now.FullAccess != policy.FullAccess || now.NeverAsk != policy.NeverAsk {
			return true
		}
		current := s.catalog.snapshot().view
		return current != v && watching.judgeByName(current, &e.tool) != watching.ruling
	}
	asking, withdraw := context.WithCancel(ctx)
	watched := make(chan bool)
	go func() {
		sawChange := s.waitUntil(asking, changed) == nil
		withdraw()
		watched <- sawChange
	}()
	a.endTurn = func() {}
	answer, err := a.ask(asking, server, e, policy, a.offer(need, server))
	defer a.endTurn() // after the answer is remembered, for the next call in line
	withdraw()
	withdrawn := <-watched // The policy may have changed back since.

	var denied *DeniedError
	refused := errors.As(err, &denied) && denied.Denial != DeniedCancelled
	if denied != nil {
		denied.Ruling = a.askedBy()
	}
	switch {
	case ctx.Err() != nil || s.life.closed.Load():
		return cmp.Or(stopReason(ctx), ErrClosed)
	case (withdrawn || changed()) && !refused: // A no that was given stands.
		return pool.ErrMoved
	case err != nil:
		return err
	}
	a.granted, a.accepted = true, wanted
	if answer.Remember == elicitation.RememberScript { // It has been offered, so there is one.
		a.call.script().allowed.add(grant.ID)
	} else {
		s.grants.add(ctx, a.narrow.picked(answer.Extent, grant), answer.Remember)
	}
	return nil
}

// rememberOffer is what the person can have remembered.
type rememberOffer struct {
	whole  []elicitation.Remember
	narrow []elicitation.ExtentOffer
}

func (a *approval) offer(need clearance, server *Server) (offer rememberOffer) {
	if need != needsGrantOrYes {
		return offer
	}
	lasting := func(kept bool) []elicitation.Remember {
		// A Transport with no Identity has no address that a lasting approval could be bound to.
		if kept && (server == nil || server.Transport == nil || server.Identity != "") {
			return []elicitation.Remember{elicitation.RememberSession, elicitation.RememberAlways}
		}
		return []elicitation.Remember{elicitation.RememberSession}
	}
	if offer.whole = lasting(a.s.opts.Approvals != nil); a.call.script() != nil {
		offer.whole = slices.Insert(offer.whole, 0, elicitation.RememberScript)
	}
	_, keepsNarrow := a.s.opts.Approvals.(NarrowApprovalStore)
	for _, grant := range a.narrow.offers {
		offer.narrow = append(offer.narrow, elicitation.ExtentOffer{Extent: grant.Extent, Label: grant.Label, Remember: lasting(keepsNarrow)})
	}
	return offer
}

// ask asks the permission hook, the automatic reviewer and the person, in that
// order, until one answers. It returns the answer only if it is the person's,
// since nobody else can have it remembered.
func (a *approval) ask(ctx context.Context, server *Server, e *entry, policy Policy, offer rememberOffer) (persons elicitation.Response, _ error) {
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
			return persons, a.verdict(answer, err, DeniedByHook)
		}
	}
	if policy.NeverAsk {
		return persons, &DeniedError{Denial: DeniedByPolicy}
	}
	if s.opts.Reviewer != nil && server != nil && valueOr(e.rule.autoReview, server.AutoReview) {
		limited, cancel := context.WithTimeout(ctx, s.opts.ReviewTimeout)
		defer cancel()
		answer, err = elicitation.Ask(limited, q.via(s.opts.Reviewer, true), req)
		if errors.Is(err, context.DeadlineExceeded) {
			return persons, &DeniedError{Denial: DeniedReviewTimeout}
		}
		if err != nil || answer.Action != "" {
			return persons, a.verdict(answer, err, DeniedByReviewer)
		}
	}

	if prompter != nil {
		if ctx, a.endTurn, err = s.prompts.wait(ctx, s.events); err != nil {
			return persons, a.verdict(answer, err, DeniedDeclined)
		}
		if s.prompts.queueing() && offer.whole != nil && a.remembered(ctx, newGrant(s.tenant, server, e), server, e) {
			answer.Action = elicitation.Accept // The answer to an earlier call covers this one.
			return persons, nil
		}
	}
	forPerson := *req
	forPerson.Remember, forPerson.Extents = offer.whole, offer.narrow
	answer, err = elicitation.Ask(ctx, q.via(prompter, false), &forPerson)
	return answer, a.verdict(answer, err, DeniedDeclined)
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
		Annotations: slices.Clone(e.def.Annotations), Rule: a.askedBy().Rule, Reason: a.askedBy().Reason,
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
	if asks := a.askedBy().String(); asks != "" {
		message += " (" + asks + ")"
	}
	return &elicitation.Request{
		Kind: elicitation.KindApproval, Message: message, Server: t.Server,
		CallID: a.call.ID, ParentCallID: a.call.run.info.ParentID, TurnID: a.call.TurnID, Approval: approval,
	}
}

// explain decides as obtain does, and asks nobody.
func (a *approval) explain(ctx context.Context, v *view, server *Server, e *entry) *Explanation {
	opts, mode, policy := a.s.opts, a.mode(server, e), a.s.policyFor(server)
	a.ruling = a.judgeByName(v, &e.tool)
	need := clearanceOf(a.ruling.Decision, mode, e.def.Hints, policy)
	x := &Explanation{Decision: DecisionAllow, Why: need.why(a.ruling, mode, policy), Ruling: a.ruling}
	if need == needsGrantOrYes && a.remembered(ctx, newGrant(a.s.tenant, server, e), server, e) {
		x.Why = "an approval that covers it is remembered"
		return x
	}
	reviewed := opts.Reviewer != nil && server != nil && valueOr(e.rule.autoReview, server.AutoReview)
	switch {
	case need == cleared || need == clearedByRule:
	case need == neverCleared:
		x.Decision = DecisionDeny
	case opts.Permission == nil && policy.NeverAsk:
		x.Decision, x.Why = DecisionDeny, x.Why+", and policy does not allow asking"
	case opts.Permission == nil && !reviewed && opts.Prompter == nil:
		x.Decision, x.Why = DecisionDeny, x.Why+", and there is nobody to ask"
	default:
		x.Decision = DecisionAsk
	}
	return x
}

// An Explanation says what would happen to a call, and why.
type Explanation struct {
	// Decision is DecisionAllow if the call would run unasked, DecisionAsk if it
	// would wait for approval, and DecisionDeny if it would be refused.
	Decision Decision
	// Why says so in words.
	Why string
	// Ruling is the strictest rule that matches, even if policy overrides it. It is
	// zero if none does.
	Ruling Ruling
	// Target is the tool, and Arguments what it would be sent, unless a hook changed
	// them. Arguments is nil for a tool that is withheld.
	Target    Target
	Arguments json.RawMessage
}

// explainCall takes a call through the pipeline as far as approval, without its
// hooks, events and history.
func explainCall(ctx context.Context, s *Session, call *Call) (*Explanation, error) {
	r := &run{s: s, call: *call, info: &CallInfo{}, byModel: call.Name != ""}
	ctx, err := s.life.begin(ctx, &r.activity, newWork)
	if err != nil {
		return nil, err
	}
	defer r.activity.end()
	if err = r.resolve(ctx); err == nil {
		err = r.restoreArguments()
	}
	x := &Explanation{Target: Target{Name: call.Name, Server: call.Server, Tool: call.Tool}}
	weigh := func(server *Server, v *view, e *entry) error {
		if err := e.validate(r.call.Arguments); err != nil {
			return invalidArguments(e, err)
		}
		a := approval{s: s, call: &r.call}
		x = a.explain(ctx, v, server, e)
		x.Target, x.Arguments = r.info.Target, slices.Clone(r.call.Arguments)
		return nil
	}
	if err == nil && r.call.Server == "" {
		err = weigh(nil, s.catalog.snapshot().view, r.entry)
	} else if err == nil {
		err = withLease(ctx, s, r.call.Server, func(l lease) error {
			v, e, err := r.liveEntry(l)
			if err != nil {
				return err
			}
			return weigh(l.binding.server, v, e)
		})
	}
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		x.Decision, x.Why, x.Ruling = DecisionDeny, denied.Error(), denied.Ruling
	} else if err != nil {
		return nil, cmp.Or(stopReason(ctx), err)
	}
	return x, nil
}
